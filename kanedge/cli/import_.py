from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options
from kanedge.errors import InputError, require_extra


def import_(
    file: Annotated[Path, typer.Argument(help="A state dict that U-KAN's own code saved.")],
    out: Annotated[Path, typer.Option(help="The checkpoint to write (.safetensors).")],
    model: Annotated[str, typer.Option(help="Its architecture.")] = "ukan",
    size: Annotated[
        str, typer.Option(metavar="WxH", help="The size it was trained at.")
    ] = "256x256",
    classes: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES", help="With background among the outputs, the mask is their argmax."
        ),
    ] = None,
    mean: Annotated[
        str | None, typer.Option(metavar="R,G,B", help="With --std: (RGB / 255 - mean) / std.")
    ] = None,
    std: Annotated[str | None, typer.Option(metavar="R,G,B", help="See --mean.")] = None,
    host: options.Host = None,
    lesion: options.Lesion = None,
) -> None:
    """Read a published U-KAN checkpoint."""
    require_extra("train", "Importing")
    from kanedge.models.checkpoint import check_destination, keep_earlier, save_checkpoint
    from kanedge.models.published_ukan import import_ukan

    if model != "ukan":
        raise InputError(f"cannot import '{model}'. Choose from: ukan")
    check_destination(out, [file] if file.exists() else [])
    checkpoint = import_ukan(
        file,
        options.size(size) or (256, 256),
        options.names(classes),
        options.three_numbers(mean, "--mean"),
        options.three_numbers(std, "--std"),
        host=options.names(host),
        lesion=options.names(lesion),
    )
    keep_earlier(out)
    save_checkpoint(checkpoint, out)
    print(f"Wrote {out}, with the classes {', '.join(checkpoint.spec.classes)}")
