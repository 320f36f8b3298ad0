"""From a scanner's values, whose range may be anything, to a network's 256 levels."""

from dataclasses import dataclass

import cv2
import numpy as np

from kanedge.arrays import Array
from kanedge.tasks.volumes.spec import LEVELS_PER_DEVIATION, MIDDLE

_SAMPLED, _LONGEST_STEP = 2500, 6
_TAIL = 0.005  # of the voxels at each end, which count only as far as the rest reach
_LEAST_BLANK = 0.05  # of the voxels
_SLAB = 1 << 22  # voxels


@dataclass(frozen=True)
class IntensityStats:
    mean: float
    deviation: float
    blank: float | None
    """The one value that fills the space around the body, if there is one."""


def _spread(values: Array) -> IntensityStats:
    values = np.sort(values.astype(np.float32).ravel())
    blank = None
    for candidate in (np.float32(0), values[0]):
        first, last = values.searchsorted(candidate), values.searchsorted(candidate, "right")
        if last - first >= _LEAST_BLANK * len(values):
            blank, values = float(candidate), np.concatenate([values[:first], values[last:]])
            break
    if not len(values):
        return IntensityStats(blank or 0, 0, blank)
    tail = int(_TAIL * len(values))
    values[:tail], values[len(values) - tail :] = values[tail], values[-1 - tail]
    mean, deviation = (part.item() for part in cv2.meanStdDev(values))
    if values[0] == values[-1]:  # A phantom of one material.
        deviation = 0 if blank is None else abs(mean - blank) / 2
    return IntensityStats(mean, deviation, blank)


def intensity_stats(channel: Array) -> IntensityStats:
    """Of an upright channel, without its blank or its outliers. A deviation of 0 is no picture."""
    step = min(_LONGEST_STEP, max(1, round((channel.size / _SAMPLED) ** (1 / 3))))
    found = _spread(channel[::step, ::step, ::step])
    return found if found.deviation else _spread(channel)


def to_levels(channel: Array, mean: float, deviation: float) -> Array:
    """uint8, of the same shape."""
    gain, levels = LEVELS_PER_DEVIATION / deviation, np.empty(channel.shape, np.uint8)
    depth = max(1, _SLAB // channel[0].size)
    for top in range(0, len(channel), depth):
        slab = np.array(channel[top : top + depth], np.float32, order="C")
        # OpenCV's cast wraps past 2**31, which a hot voxel can reach.
        rows = slab.clip(mean - 5 * deviation, mean + 5 * deviation, slab).reshape(len(slab), -1)
        out = levels[top : top + depth].reshape(rows.shape)
        cv2.addWeighted(rows, gain, rows, 0, MIDDLE - gain * mean, out, cv2.CV_8U)
    return levels
