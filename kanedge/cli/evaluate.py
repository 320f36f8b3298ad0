from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options, tables


def evaluate(
    model: options.Model,
    data: Annotated[
        Path, typer.Argument(help="A labelled set. Its val split, or else its test split or all.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a page: worst images, and a severity plot."),
    ] = None,
    repeats: Annotated[
        int, typer.Option(min=0, max=100, help="Repeat under changed brightness and noise.")
    ] = 0,
    margin: Annotated[
        int, typer.Option(min=0, max=1000, help="For a prompted model: pixels from lesion to box.")
    ] = 10,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="With no val split: score what training held out.")
    ] = False,
    json: options.Json = False,
    threads: options.Threads = None,
    backend: options.Backend = None,
) -> None:
    """Score a model on a labelled set, as it would run on a device."""
    from kanedge import tasks
    from kanedge.loading import load
    from kanedge.reports import page_path
    from kanedge.tasks.interface import EvalRequest

    page = page_path(out, "eval") if out else None
    predictor = load(model, threads, backend, brief=True)
    request = EvalRequest(data, held_out, repeats, margin)
    summary = tasks.of(predictor.spec).module("report").summarize(predictor, request)
    tables.present(replace(summary, facts={"model": model} | summary.facts), json, page)
