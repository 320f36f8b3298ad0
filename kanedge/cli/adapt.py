from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options, tables
from kanedge.errors import require_extra


def adapt(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="ultrasound, a bayes-sam checkpoint, or a SAM's folder or name on Hugging Face.",
        ),
    ],
    images: Annotated[Path, typer.Argument(help="A folder of scans. They need no labels.")],
    out: Annotated[Path, typer.Option(help="The checkpoint to write (.safetensors).")],
    boxes: Annotated[
        bool,
        typer.Option("--boxes", help="Take boxes from the folder's labels, such as rectangles."),
    ] = False,
    channels: Annotated[int, typer.Option(min=2, help="Prune to so many, if the gate allows.")] = 4,
    minutes: Annotated[
        float, typer.Option(min=0, help="Look at the images for at most this long.")
    ] = 5,
    max_dice_drop: Annotated[float, typer.Option(help="Dice points that it may lose.")] = 0.5,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Adapt a SAM to your scans and prune it, without labels."""
    require_extra("train", "Adapting")
    import torch

    from kanedge.training.adaptation.folder import adapt_folder, report_path

    if threads:
        torch.set_num_threads(threads)
    report, left_out = adapt_folder(model, images, out, boxes, channels, minutes, max_dice_drop)
    if json:
        print(report.model_dump_json())
    else:
        headings = ["stage", "channels", "expected Dice drop", "agreement with the base", "kept"]
        rows = (
            (s.name, str(s.channels), s.expected_dice_drop, s.agreement, "yes" if s.kept else "no")
            for s in report.stages
        )
        tables.show(headings, rows)
        print(
            f"Learned from {report.learned_from} images, and judged on {report.judged_on} others."
        )
        print(f"Wrote {out} and {report_path(out)}")
    raise typer.Exit(int(left_out > 0))
