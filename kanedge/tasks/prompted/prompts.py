"""Boxes and clicks, and the view of a frame that a prompted network takes.

The prompt is drawn into the view's planes. So a prompted network has one uint8 image as its
input, like any other, and goes through the same compiler, gate and back ends.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from kanedge.arrays import Array, Box, Boxes, Click, Rgb, Size
from kanedge.errors import InputError
from kanedge.io.resize import part, squash
from kanedge.tasks.prompted.spec import PromptedSpec

MAX_BOXES, MAX_CLICKS = 64, 64
NO_CLICK = 128
_BOX_EDGE = 64
_SLACK = 0.06  # of the scan's longer side: the box plane rises over this distance
_CLICK_REACH = 0.06  # of the view


@dataclass(frozen=True)
class Prompt:
    box: Box
    clicks: tuple[Click, ...] = ()
    pane: Box | None = None
    """The scan that holds the box, where the frame is a scanner's whole screen."""


def _rows(values: Any, width: int, most: int, form: str) -> Array:
    try:
        rows = np.atleast_2d(np.asarray(values, float))
    except (TypeError, ValueError):
        raise InputError(form) from None
    if rows.shape[1:] != (width,) or not np.isfinite(rows).all():
        raise InputError(form)
    if len(rows) > most:
        raise InputError(f"{len(rows)} is more than the limit of {most}: {form}")
    return rows


def _corrected(corners: Array, size: Size) -> Box:
    shown = ",".join(f"{value:g}" for value in corners)
    low, high = np.sort(corners.reshape(2, 2), axis=0)
    if (high - low < 1).any():
        raise InputError(f"the box {shown} is empty. Give X0,Y0,X1,Y1 in pixels.")
    low, high = (np.floor(corner + 0.5).clip(0, size).astype(int) for corner in (low, high))
    if (high <= low).any():
        raise InputError(f"the box {shown} is outside the {size[0]}x{size[1]} image")
    return int(low[0]), int(low[1]), int(high[0]), int(high[1])


def _distance(box: Box, x: float, y: float) -> tuple[float, float]:
    """From the box, and then from its centre."""
    x0, y0, x1, y1 = box
    outside = np.hypot(max(x0 - x, 0, x - x1 + 1), max(y0 - y, 0, y - y1 + 1))
    return outside, np.hypot(x - (x0 + x1) / 2, y - (y0 + y1) / 2)


def _pane(box: Box, panes: Sequence[Box], size: Size) -> Box | None:
    """The first that holds the box's centre, stretched to hold all of it."""
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    for x0, y0, x1, y1 in (np.clip(pane, 0, size * 2).tolist() for pane in panes):
        if x0 <= x <= x1 and y0 <= y <= y1:
            return min(x0, box[0]), min(y0, box[1]), max(x1, box[2]), max(y1, box[3])
    return None


def prompts(
    size: Size, box: Boxes, clicks: Sequence[Click] | None = None, panes: Sequence[Box] = ()
) -> list[Prompt]:
    """One for each box, corrected. A click in a lesion joins the nearest box and stretches it."""
    if box is None or (isinstance(box, list | tuple) and not box):
        raise InputError("this model needs a box around the lesion: X0,Y0,X1,Y1 in pixels")
    corners = _rows(box, 4, MAX_BOXES, "a box is four numbers: X0,Y0,X1,Y1")
    boxes = [_corrected(row, size) for row in corners]
    own: list[list[Click]] = [[] for _ in boxes]
    form = "a click is X, Y and whether it is inside the lesion"
    given = (
        _rows(clicks, 3, MAX_CLICKS, form).tolist() if clicks is not None and len(clicks) else []
    )
    for x, y, inside in given:
        if not (0 <= x < size[0] and 0 <= y < size[1]):
            raise InputError(f"the click {x:g},{y:g} is outside the {size[0]}x{size[1]} image")
        x, y = int(x), int(y)
        nearest = min(range(len(boxes)), key=lambda index: _distance(boxes[index], x, y))
        for chosen in [own[nearest]] if inside else own:
            chosen.append((x, y, bool(inside)))
        if inside:
            x0, y0, x1, y1 = boxes[nearest]
            boxes[nearest] = min(x0, x), min(y0, y), max(x1, x + 1), max(y1, y + 1)
    return [
        Prompt(box, tuple(clicks), _pane(box, panes, size))
        for box, clicks in zip(boxes, own, strict=True)
    ]


def window(prompt: Prompt, size: Size, spec: PromptedSpec) -> Box:
    """The part of the frame that the network sees."""
    left, top, right, bottom = scan = prompt.pane or (0, 0, *size)
    if spec.prompting.context is None:
        return scan
    x0, y0, x1, y1 = prompt.box
    across, down = (round(spec.prompting.context * side) + 1 for side in (x1 - x0, y1 - y0))
    return (
        max(x0 - across, left),
        max(y0 - down, top),
        min(x1 + across, right),
        min(y1 + down, bottom),
    )


def view(rgb: Rgb, prompt: Prompt, spec: PromptedSpec) -> Rgb:
    """Three planes at the network's size: the window in grey, the box, and the clicks.

    The box plane is 0 outside, and rises inwards at a rate set by the scan's size. That tells
    the network how large a hand's usual slack is beside this box.
    """
    size = rgb.shape[1], rgb.shape[0]
    left, top, right, bottom = seen = window(prompt, size, spec)
    crop = part(rgb, seen)
    grey = crop if crop.ndim == 2 else cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    grey = squash(grey, (min(spec.size[0], grey.shape[1]), min(spec.size[1], grey.shape[0])))

    xs, ys = (
        start + (np.arange(count, dtype=np.float32) + 0.5) * ((end - start) / count)
        for start, end, count in ((left, right, spec.size[0]), (top, bottom, spec.size[1]))
    )
    ramps, slack = [], _SLACK * max(part(rgb, prompt.pane or (0, 0, *size)).shape[:2])
    for along, start, end in ((xs, *prompt.box[::2]), (ys, *prompt.box[1::2])):
        depth = np.minimum(along - start, end - along)
        rise = _BOX_EDGE + (255 - _BOX_EDGE) * (depth / slack).clip(0, 1)
        ramps.append(np.where(depth >= min(0, depth.max()), rise, 0).astype(np.uint8))

    clicks = np.zeros(spec.size[::-1], np.float32)
    for x, y, inside in prompt.clicks:
        away = np.hypot((xs - x - 0.5) / (right - left), (ys[:, None] - y - 0.5) / (bottom - top))
        cone = 127 * (1 - away / _CLICK_REACH)
        clicks = np.where(cone >= np.abs(clicks), cone if inside else -cone, clicks)
    planes = (
        cv2.resize(grey, spec.size),
        np.minimum(ramps[0], ramps[1][:, None]),
        (clicks + NO_CLICK).astype(np.uint8),
    )
    return cv2.merge(planes)
