"""A mask as polygons that a person can correct: few corners, and no specks."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from kanedge.arrays import Array, Box, Mask
from kanedge.io.resize import part

_TOLERANCE_PX = 1.5
_TOLERANCE_OF_SIDE = 0.04  # A small shape would lose much of its area to a whole pixel.


def _runs(mask: Mask) -> tuple[Array, Array]:
    """Where each row's stretches of one class start, in the flat mask, and their x0, y0, x1, y1."""
    changes = np.ones(mask.shape, bool)
    np.not_equal(mask[:, 1:], mask[:, :-1], out=changes[:, 1:])
    starts = np.flatnonzero(changes)
    y, x = np.divmod(starts, mask.shape[1])
    return starts, np.stack([x, y, x + np.diff(starts, append=mask.size), y + 1], 1)


def _pieces(mask: Mask, least_px: float) -> Iterator[tuple[int, Array, Box, Array]]:
    """Each one's class, outline, box, and pixels in that box.

    Pixels join by their sides alone, so that two classes' pieces can nest but not cross.
    """
    if not mask.any():
        return
    left, top, width, height = cv2.boundingRect(mask)
    mask = np.ascontiguousarray(part(mask, (left, top, left + width, top + height)))
    starts, runs = _runs(mask)
    classes = mask.take(starts)
    for index in np.unique(classes).tolist():
        count, labels = cv2.connectedComponents((mask == index).view(np.uint8), connectivity=4)
        # Boxes come from the runs: OpenCV's own statistics take several times the rest.
        owners, own = labels.take(starts[classes == index]), runs[classes == index]
        low, high = np.full((count, 2), mask.size), np.zeros((count, 2), int)
        np.minimum.at(low, owners, own[:, :2])
        np.maximum.at(high, owners, own[:, 2:])
        for label, (x0, y0, x1, y1) in enumerate(np.hstack([low, high])[1:].tolist(), 1):
            in_hole = x0 and y0 and x1 < width and y1 < height
            if (index or in_hole) and (piece := labels[y0:y1, x0:x1] == label).sum() >= least_px:
                box = left + x0, top + y0, left + x1, top + y1
                lines, _ = cv2.findContours(
                    piece.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=box[:2]
                )
                yield index, lines[0][:, 0], box, piece


def _simplified(line: Array, area: int) -> Array:
    tolerance = min(_TOLERANCE_PX, max(0.7, _TOLERANCE_OF_SIDE * math.sqrt(area)))
    return cv2.approxPolyDP(line, tolerance, closed=True)[:, 0]


def polygons(mask: Mask, speck_px: float) -> Iterator[tuple[int, Array]]:
    """Each one's class and corners, in the order of painting. A hole is one of class 0.

    Classes that touch lie on one polygon of the largest of them, so that a leaf's outline does not
    wind around each lesion at its edge. Pieces of fewer pixels than `speck_px` are left out.
    """
    painted = np.zeros(mask.shape, np.uint8)
    wholes = [
        (int(np.bincount(part(mask, box)[piece]).argmax()), line, box, piece)
        for found, line, box, piece in _pieces((mask > 0).view(np.uint8), speck_px)
        if found
    ]
    by_size = sorted([*wholes, *_pieces(mask, speck_px)], key=lambda p: -cv2.contourArea(p[1]))
    for index, line, box, piece in by_size:
        if (part(painted, box)[piece] == index).mean() > 0.5:
            continue
        if len(corners := _simplified(line, int(piece.sum()))) >= 3:
            cv2.drawContours(painted, [line], 0, (index,), cv2.FILLED)
            yield index, corners
