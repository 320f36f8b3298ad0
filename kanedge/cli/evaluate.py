from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options, tables
from kanedge.errors import InputError


def evaluate(
    model: options.Model,
    data: Annotated[
        Path | None,
        typer.Argument(help="A labelled set. Its val split, or else its test split or all."),
    ] = None,
    healthy: options.Healthy = None,
    diseased: options.Diseased = None,
    background: options.Background = None,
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
    lead: options.Lead = None,
    json: options.Json = False,
    threads: options.Threads = None,
    backend: options.Backend = None,
) -> None:
    """Score a model on a labelled set or on folders of photos, as it would run on a device."""
    from kanedge import tasks
    from kanedge.data.folders import PhotoFolders
    from kanedge.loading import load
    from kanedge.reports import page_path
    from kanedge.tasks.interface import EvalRequest

    folders = PhotoFolders(healthy or (), diseased or (), background or ())
    if not data and not folders:
        raise InputError("give a labelled set, or folders with --healthy and --diseased")
    page = page_path(out, "eval") if out else None
    predictor = load(model, threads, backend, brief=True)
    task = tasks.of(predictor.spec)
    if folders and not task.has("folder_report"):
        raise InputError(f"{model} is scored only on a labelled set")
    if data:
        request = EvalRequest(data, held_out, repeats, margin, folders, lead=lead)
        summary = task.module("report").summarize(predictor, request)
    else:
        summary = task.module("folder_report").summarize(predictor, folders)
    tables.present(replace(summary, facts={"model": model} | summary.facts), json, page)
