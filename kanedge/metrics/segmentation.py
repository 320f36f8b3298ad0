"""IoU, Dice and severity error over a set of images. All are in percent or percentage points."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from kanedge.arrays import Array, Mask

IGNORE = 255
"""In a true mask: a pixel that nobody labelled."""


@dataclass(frozen=True)
class ClassScore:
    """Pooled over all pixels, and as the mean over images that hold or predict the class."""

    iou: float | None
    dice: float | None
    iou_per_image: float | None
    dice_per_image: float | None


def overlap(truth: Mask, predicted: Mask, classes: int) -> Array:
    """(classes, 2): pixels that both masks give to a class, and the sum of its two areas."""
    truth, predicted = (mask.reshape(-1, mask.shape[-1]) for mask in (truth, predicted))
    confusion = np.zeros((classes, classes), np.int64)
    # OpenCV returns counts as float32, which is exact only up to 2**24.
    rows = max(1, 2**24 // truth.shape[1])
    for top in range(0, len(truth), rows):
        pair = [np.ascontiguousarray(mask[top : top + rows]) for mask in (truth, predicted)]
        counts = cv2.calcHist(pair, [0, 1], None, [classes] * 2, [0, classes] * 2)
        confusion += counts.astype(np.int64)
    return np.stack([confusion.diagonal(), confusion.sum(0) + confusion.sum(1)], 1)


def dice(overlaps: Array) -> Array:
    """From (..., 2) as `overlap` gives. NaN where neither mask has the class."""
    with np.errstate(invalid="ignore"):
        return 200 * overlaps[..., 0] / overlaps[..., 1]


def worst_dice(overlaps: Array) -> float | None:
    """Of the classes but the background, from (classes, 2). None where neither mask has one."""
    each = dice(overlaps[1:])
    return None if np.isnan(each).all() else float(np.nanmin(each))


def mean_known(values: Iterable[float | None]) -> float | None:
    """Of those that are neither None nor NaN."""
    known = [value for value in values if value is not None and not np.isnan(value)]
    return float(np.mean(known)) if known else None


def class_score(overlaps: Array) -> ClassScore:
    """From one class's overlaps, (images, 2)."""
    pooled, each = dice(overlaps.sum(0, keepdims=True)), dice(overlaps)
    return ClassScore(
        iou=mean_known(100 * pooled / (200 - pooled)),
        dice=mean_known(pooled),
        iou_per_image=mean_known(100 * each / (200 - each)),
        dice_per_image=mean_known(each),
    )


def severity_error(pairs: list[tuple[float | None, float | None]]) -> float | None:
    """Mean absolute gap. A severity that one side lacks counts as 0, so a miss is not hidden."""
    gaps = [abs((a or 0) - (b or 0)) for a, b in pairs if a is not None or b is not None]
    return sum(gaps) / len(gaps) if gaps else None
