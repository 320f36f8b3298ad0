from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kanedge.cli import options, tables
from kanedge.errors import InputError
from kanedge.tasks.signals import commands
from kanedge.tasks.volumes import commands as volumes

if TYPE_CHECKING:
    from kanedge.tasks.images.evaluation.assessment import Assessment


def _show(scores: "Assessment") -> None:
    from kanedge.tasks.images.evaluation.tables import score_tables

    for table in score_tables(scores.study, scores.prompted):
        print(table.title)
        tables.show(table.headings, table.rows)
        print()
    result, split = scores.study.overall, scores.dataset.scored_split
    listed = f" ({split})" if split and scores.folder == scores.dataset.folder else ""
    print(f"{result.images} images of {scores.folder}{listed}")
    if result.severity_error is not None:
        print(f"Severity error: {result.severity_error:.2f} points")
    if result.severity_missed:
        print(f"{result.severity_missed} with a true severity got none, and count as 0%")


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
    from kanedge.loading import load
    from kanedge.progress import say
    from kanedge.reports import page_path
    from kanedge.tasks.images.evaluation.assessment import assess
    from kanedge.tasks.images.report import write_scores

    page = page_path(out, "eval") if out else None
    predictor = load(model, threads, backend, brief=True)
    if kind := {"volumes": volumes, "signals": commands}.get(predictor.spec.takes):
        if repeats:
            raise InputError("--repeats is for models of images")
        raise typer.Exit(bool(kind.evaluate(predictor, model, data, page, json, held_out)))
    scores = assess(predictor, data, held_out, repeats, margin)
    if json:
        print(dumps({"model": model} | scores.facts()))
    else:
        _show(scores)
    if scores.caution:
        say(scores.caution)
    if page:
        say(f"Wrote {write_scores(predictor, scores, page)}")
    raise typer.Exit(int(scores.dataset.left_out > 0))
