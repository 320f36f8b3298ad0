"""Distinct patches of high values on a map, such as outbreaks."""

import math

import cv2
import numpy as np

from kanedge.arrays import Array
from kanedge.fleet.survey.grid import Grid
from kanedge.fleet.survey.neighbours import nearest

MOST_PATCHES = 8
_LEAST_POINTS = 1.0
_APART_M = 4.0  # Nearer than this, one walk inspects both.
_NOISE_MULTIPLE = 4


def _noise(cells: Array, values: Array) -> float:
    """The standard deviation by which neighbouring areas differ for no lasting reason."""
    if len(cells) < 50:
        return 0
    neighbour = nearest(cells, cells, 2)[0]
    return 1.05 * float(np.median(abs(values - values[neighbour])))


def _smoothed(values: Array, columns: Array, rows: Array, across: int) -> Array:
    """Half each area's own value, and half the mean of those around it."""
    sums = np.zeros((rows.max() + 1, columns.max() + 1, 2), np.float32)
    sums[rows, columns] = np.column_stack([values, np.ones(len(values))])
    total, count = cv2.blur(sums, (across, across), borderType=cv2.BORDER_CONSTANT)[rows, columns].T
    return (values + total / count) / 2


def _from_the_middle(members: Array, cells: Array, heights: Array) -> Array:
    """The highest area alone would be wherever one bad plant stands."""
    weights = np.square(heights[members] - heights[members].min()) + 1e-9
    middle = np.average(cells[members], axis=0, weights=weights)
    return members[np.argsort(np.linalg.norm(cells[members] - middle, axis=1), kind="stable")]


def patches(cells: Array, values: Array, votes: Array, grid: Grid) -> list[Array]:
    """The areas of each patch as indices, its middle first. The highest patch comes first.

    A patch is what joins a peak above half of its height over the field's background. One that
    runs into a higher patch is only that one's shoulder. `cells` are (n, 2) columns and rows.
    """
    if not len(cells):
        return []
    background = max(0.0, float(np.percentile(values, 25, method="lower")))
    # An area at the fringe rests on a result or two, and must not outrank a whole outbreak.
    excess = (values - background) * np.minimum(1, 2 * votes / np.median(votes))
    stands_out = excess >= max(_LEAST_POINTS, _NOISE_MULTIPLE * _noise(cells, values))
    # A field that is diseased all over has no peak, and is one patch.
    top = excess.argmax()
    stands_out[top] |= values[top] >= _LEAST_POINTS
    span, (columns, rows) = math.ceil(_APART_M / grid.side_m), (cells - cells.min(0)).T
    heights = _smoothed(excess, columns, rows, span // 2 * 2 + 1)
    order, taken = np.argsort(-heights, kind="stable"), np.zeros(len(cells), bool)
    found: list[Array] = []
    for peak in order[stands_out[order]]:
        if taken[peak] or len(found) == MOST_PATCHES:
            continue
        high = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
        high[rows, columns] = above = heights >= min(heights[peak], heights[peak] / 2)
        bridged = cv2.dilate(high, np.ones((span, span), np.uint8))
        labels = cv2.connectedComponents(bridged)[1][rows, columns]
        members = order[(above & (labels == labels[peak]))[order]]
        if not taken[members].any():
            found.append(_from_the_middle(members, cells, heights))
        taken[members] = True
    return found
