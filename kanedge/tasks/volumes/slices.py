"""Three slices through a scan, with a mask drawn over them."""

from collections.abc import Sequence

import cv2
import numpy as np

from kanedge.arrays import Array, Mask, Rgb
from kanedge.io.volumes.scan import Volume
from kanedge.tasks.images.overlay import legend, overlay
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.volumes.intensity import intensity_stats, to_levels

_SIDE, _MARGIN, _LINE = 340, 20, 22
_INK = (225, 225, 225)
_EDGES = ("RLAP", "RLSI", "APSI")  # Left, right, top and bottom, as radiologists hang them.


def _as_image_spec(classes: Sequence[str]) -> ImageSpec:
    return ImageSpec.checked("classes", {"classes": classes})


def colours(classes: Sequence[str]) -> dict[str, str]:
    return legend(_as_image_spec(classes))


def fullest_point(scan: Volume, marked: Array) -> tuple[int, ...]:
    """Along each upright axis, the slice with most that is marked, or else the middle one."""
    upright = scan.grid.upright(marked)
    areas = (upright.sum(others) for others in ((1, 2), (0, 2), (0, 1)))
    return tuple(int(area.argmax()) if area.any() else len(area) // 2 for area in areas)


def _write(picture: Rgb, text: str, x: int, y: int, colour: Sequence[int] = _INK) -> None:
    cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)


def _framed(pane: Rgb, edges: str) -> Rgb:
    side = _SIDE + 2 * _MARGIN
    framed, (height, width) = np.zeros((side, side, 3), np.uint8), pane.shape[:2]
    top, left, middle = (side - height) // 2, (side - width) // 2, side // 2
    framed[top : top + height, left : left + width] = pane
    places = (
        (left - 15, middle),
        (left + width + 4, middle),
        (middle, top - 5),
        (middle, top + height + 15),
    )
    for letter, place in zip(edges, places, strict=True):
        _write(framed, letter, *place)
    return framed


def slices(
    scan: Volume,
    mask: Mask,
    classes: Sequence[str],
    modalities: Sequence[str],
    point: Sequence[int] | None = None,
) -> Rgb:
    """Axial, coronal and sagittal, at one scale. FLAIR shows most of a tumour, so it is chosen."""
    grid, spec, panes = scan.grid, _as_image_spec(classes), []
    channel = grid.upright(scan.channels[modalities.index("flair") if "flair" in modalities else 0])
    spread, extent = intensity_stats(channel), np.multiply(channel.shape, grid.upright_steps)
    for axis, at in enumerate(point or fullest_point(scan, mask > 0)):
        height, width = np.maximum(1, np.delete(extent, axis) * _SIDE / extent.max()).astype(int)
        grey = to_levels(
            channel.take(at, axis)[None, ::-1, ::-1], spread.mean, 0.8 * spread.deviation
        )[0]
        labels = np.ascontiguousarray(grid.upright(mask).take(at, axis)[::-1, ::-1])
        labels = cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        rgb = cv2.cvtColor(cv2.resize(grey, (width, height)), cv2.COLOR_GRAY2RGB)
        panes.append(_framed(overlay(rgb, labels, spec), _EDGES[axis]))
    return np.hstack(panes)


def with_key(picture: Rgb, classes: Sequence[str], amounts: dict[str, str]) -> Rgb:
    """Below the picture: each class's amount, in its colour."""
    key = np.zeros((_LINE * -(-len(amounts) // 3) + 8, picture.shape[1], 3), np.uint8)
    inks = colours(classes)
    for index, (name, amount) in enumerate(amounts.items()):
        x, y = _MARGIN + index % 3 * picture.shape[1] // 3, _LINE * (index // 3 + 1) - 4
        _write(key, f"{name[:28]}: {amount}", x, y, tuple(bytes.fromhex(inks[name][1:])))
    return np.vstack([picture, key])
