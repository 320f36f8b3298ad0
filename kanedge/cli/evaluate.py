from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options, signals, tables, volumes
from kanedge.errors import InputError


def evaluate(
    model: options.Model,
    data: Annotated[
        Path, typer.Argument(help="Labelled images. Its val split, or else its test split or all.")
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
    """Score a model on labelled images, at each image's own size."""
    from kanedge.data.dataset import open_held_out, open_scored
    from kanedge.evaluation.prompted import evaluate_prompted
    from kanedge.evaluation.study import study
    from kanedge.loading import load
    from kanedge.pages import page_path
    from kanedge.pages.eval import write_scores
    from kanedge.pages.score_tables import score_tables
    from kanedge.progress import say

    page = page_path(out, "eval") if out else None
    predictor = load(model, threads, backend, brief=True)
    if kind := {"volumes": volumes, "signals": signals}.get(predictor.spec.takes):
        if repeats:
            raise InputError("--repeats is for models of images")
        raise typer.Exit(bool(kind.evaluate(predictor, model, data, page, json, held_out)))
    dataset = (open_held_out if held_out else open_scored)(data)
    found, prompted = study(predictor, dataset, repeats, margin), None
    if predictor.spec.prompted:
        prompted = evaluate_prompted(predictor, dataset, dataset.examples, margin)
    result, shown, split = found.overall, score_tables(found, prompted), dataset.scored_split
    part = data / split if split and (data / split).is_dir() else data
    if json:
        scores = {"model": model, "data": str(part), "split": split, "left_out": dataset.left_out}
        more = {
            "boundaries": {name: asdict(score) for name, score in found.boundaries.items()},
            "robustness": found.robustness and asdict(found.robustness),
            "prompted": prompted and asdict(prompted),
            "worst": [{"source": str(i.example.source), "dice": i.dice} for i in found.worst],
        }
        print(dumps(scores | asdict(result) | more))
    else:
        for table in shown:
            print(table.title)
            tables.show(table.headings, table.rows)
            print()
        print(
            f"{result.images} images of {part}" + (f" ({split})" if split and part == data else "")
        )
        if result.severity_error is not None:
            print(f"Severity error: {result.severity_error:.2f} points")
        if result.severity_missed:
            print(f"{result.severity_missed} with a true severity got none, and count as 0%")
    if not split:
        say("Every image was scored. If the model was trained on this folder, use --held-out.")
    if page:
        say(f"Wrote {write_scores(predictor, dataset, found, shown, page)}")
    if dataset.left_out:
        raise typer.Exit(1)
