"""How large a set's lesions are, and whether squashing frames to an input size loses them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from kanedge.arrays import Array, Size
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.spec import spec_for

_MOST_IMAGES = 100
_SPECK_PX = 9  # Smaller pieces are slips of the pen, which no input size would make clear.
# Logits come at half size, so these are six cells and two cells across.
SMALL_PX, LOST_PX = 12.0, 4.0
_SPARSE_PCT, _LEAST_SHRINK = 0.75, 2.0


@dataclass(frozen=True)
class LesionSizes:
    """A lesion's width is that of the circle of its area."""

    classes: tuple[str, ...]
    images: int
    lesions: int
    frame: Size
    """The median frame, by area."""
    input_size: Size
    source_px: tuple[float, ...]
    """The 5th, 25th, 50th, 75th and 95th percentile of width. Empty with no lesions."""
    input_px: tuple[float, ...]
    """The same, once each frame is squashed to the input size."""
    cover_pct: float
    """The share of a frame that is lesion, on average."""
    too_small: bool


def _percentiles(areas: Array) -> tuple[float, ...]:
    widths = 2 * np.sqrt(areas / np.pi)
    return tuple(np.percentile(widths, [5, 25, 50, 75, 95]).tolist()) if len(areas) else ()


def lesion_sizes(
    dataset: Dataset, input_size: Size, lesion: Sequence[str] | None = None
) -> LesionSizes:
    """From the labels of at most 100 images. No photo is decoded.

    `lesion` names the classes to measure: by default, all but the background and a leaf. They are
    too small where squashing at least halves a frame's pixels, and then either half of them are
    under 4 pixels wide, or a quarter are under 12 and lesions cover under 0.75% of the frame.
    """
    own = [name for name in lesion or () if name in dataset.classes[1:]]
    host = spec_for(dataset.classes).host
    names = tuple(own or [name for name in dataset.classes[1:] if name not in host])
    is_lesion = np.zeros(256, np.uint8)
    is_lesion[[dataset.classes.index(name) for name in names]] = 1
    frames, source, shrunk, cover = [], [], [], []
    for example in dataset.examples[:: math.ceil(len(dataset.examples) / _MOST_IMAGES)]:
        region = cv2.LUT(dataset.read_mask(example), is_lesion)
        size = region.shape[1], region.shape[0]
        areas = np.bincount(cv2.connectedComponents(region)[1][region.view(bool)])[1:]
        frames.append(size)
        cover.append(100 * areas.sum() / region.size)
        source.append(areas[areas >= _SPECK_PX])
        shrunk.append(source[-1] * np.minimum(1, np.divide(input_size, size)).prod())
    frame = sorted(frames, key=lambda size: size[0] * size[1])[len(frames) // 2]
    seen, cover_pct = _percentiles(np.concatenate(shrunk)), float(np.mean(cover))
    too_small = (
        bool(seen)
        and frame[0] * frame[1] >= _LEAST_SHRINK * input_size[0] * input_size[1]
        and (seen[2] < LOST_PX or (seen[1] < SMALL_PX and cover_pct < _SPARSE_PCT))
    )
    areas = np.concatenate(source)
    return LesionSizes(
        names,
        len(frames),
        len(areas),
        frame,
        input_size,
        _percentiles(areas),
        seen,
        cover_pct,
        too_small,
    )
