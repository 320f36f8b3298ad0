"""Plots as PNG files."""

import io
from contextlib import suppress
from pathlib import Path

from matplotlib.figure import Figure

from kanedge.errors import InputError
from kanedge.files import write_whole
from kanedge.io.photos import OWN_MARK, is_our_output


def check_figure_destination(path: Path) -> None:
    """A plot may replace an earlier plot, and nothing else."""
    if path.suffix != ".png":
        raise InputError(f"{path}: a plot's name must end in .png")
    with suppress(InputError):
        if not path.exists() or is_our_output(path, kind="plot"):
            return
    raise InputError(
        f"{path} exists, and is not one of kanedge's plots. Move it, or choose another name."
    )


def write_figure(figure: Figure, path: Path) -> None:
    check_figure_destination(path)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=105, metadata={"comment": f"{OWN_MARK} plot"})
    write_whole(path, png.getvalue())
