from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options
from kanedge.errors import InputError, require_extra


def explain(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A shipped model (leaf) or a checkpoint.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    image: Annotated[
        Path | None, typer.Argument(help="A photo or a folder of them. By default, synthetic ones.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="Labelled images, to measure what the splines are worth.")
    ] = None,
    box: Annotated[
        str | None, typer.Option(metavar="X0,Y0,X1,Y1", help="For a prompted model and one photo.")
    ] = None,
    curves: Annotated[int, typer.Option(min=1, max=64, help="Curves shown for each layer.")] = 8,
    threads: options.Threads = None,
) -> None:
    """Show what a model's KAN layers learned, as one offline page."""
    require_extra("train", "Explaining")
    import torch

    from kanedge import shipped, tasks
    from kanedge.explain.page import explain
    from kanedge.models.checkpoint import load_checkpoint
    from kanedge.reports import page_path, write_page
    from kanedge.tasks.images.dataset import open_scored
    from kanedge.tasks.images.provenance import unseen

    if box and (not image or image.is_dir()):
        raise InputError("--box is for one photo. Give it after the model.")
    if threads:
        torch.set_num_threads(threads)
    page = page_path(out, "explain")
    checkpoint = load_checkpoint(shipped.locate(model, want_checkpoint=True))
    dataset = unseen(open_scored(data), checkpoint.spec.trained_on) if data else None
    kind = tasks.of(checkpoint.spec).module("samples").Samples
    samples = kind(checkpoint.spec, image, dataset, box.split(",") if box else None)
    found = explain(checkpoint, samples, curves)
    print("Wrote", write_page(page, "explain", name=Path(model).name, found=found, samples=samples))
    raise typer.Exit(1 if samples.left_out or (dataset and dataset.left_out) else 0)
