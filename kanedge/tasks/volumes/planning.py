"""What a set's volumes say a model of them should be: its voxel, its window and its levels."""

import math
from collections.abc import Sequence

import numpy as np

from kanedge.arrays import Array
from kanedge.metrics.segmentation import IGNORE
from kanedge.tasks.volumes.dataset import VolumeInfo, VolumeSet
from kanedge.tasks.volumes.view import resampled_shape
from kanedge.tasks.volumes.windows import starts_along

_MOST_VOXELS = 64**3  # in a window, for a step of well under a second on two cores
_LEAST_COVERED = 75  # percent of the volumes, along each axis
_MOST_FOR_LEVELS = 20


def usual_voxel(volumes: Sequence[VolumeInfo]) -> tuple[float, ...]:
    """The median, along x, y and z."""
    steps = np.median([volume.grid.upright_steps for volume in volumes], 0)
    return tuple(float(f"{step:.4g}") for step in steps[::-1])


def widest(volumes: Sequence[VolumeInfo]) -> Array:
    """In millimetres, along x, y and z."""
    voxels = [[span.stop - span.start for span in volume.body] for volume in volumes]
    return np.multiply(voxels, [v.grid.upright_steps for v in volumes]).max(0)[::-1]


def _side(lengths: Array, stride: int) -> int:
    """Among those that span most volumes, the side that makes the least work over them all."""
    least, most = (math.ceil(n / stride) for n in np.percentile(lengths, [_LEAST_COVERED, 100]))
    return min(
        range(max(2, least) * stride, max(2, most) * stride + 1, stride),
        key=lambda side: side * sum(len(starts_along(n, side)) for n in lengths.tolist()),
    )


def window_for(
    volumes: Sequence[VolumeInfo], voxel_mm: Sequence[float], stride: int
) -> tuple[int, ...]:
    """Along x, y and z. Small volumes fit in it whole, and large ones are cut into near cubes."""
    stride = math.lcm(stride, 8)
    shapes = np.array([resampled_shape(v.body, v.grid, voxel_mm)[::-1] for v in volumes])
    sides = [_side(lengths, stride) for lengths in shapes.T]
    while math.prod(sides) > _MOST_VOXELS and max(sides) > 2 * stride:
        longest = max(range(3), key=lambda a: (sides[a] > 2 * stride, sides[a] * voxel_mm[a]))
        sides[longest] -= stride
    return tuple(sides)


def fixed_levels(dataset: VolumeSet) -> tuple[tuple[float, float] | None, ...]:
    """CT's values are absolute, so its levels are spent on the range of the labelled tissue."""
    if "ct" not in dataset.modalities:
        return ()
    index, inside = dataset.modalities.index("ct"), []
    for volume in [v for v in dataset.train if v.counts][:_MOST_FOR_LEVELS]:
        scan, labels = dataset.read(volume, dataset.modalities)
        values = scan.channels[index][(labels > 0) & (labels != IGNORE)]
        inside.append(values[:: len(values) // 10_000 + 1])
    if not inside:
        return ()
    low, high = np.percentile(np.concatenate(inside), [0.5, 99.5]).tolist()
    levels = (low + high) / 2, max((high - low) / 4, 1)
    return tuple(levels if name == "ct" else None for name in dataset.modalities)
