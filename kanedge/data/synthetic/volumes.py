"""A synthetic head with a tumour of nested shells. It says nothing of a model's accuracy."""

import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Mask

_TISSUE, _NOISE = 400, 25


def _reach(shape: tuple[int, ...], centre: Array, radii: Array) -> Array:
    """Each voxel's squared distance from the centre, in radii. Both are shares of the shape."""
    i, j, k = (
        ((((np.arange(side) + 0.5) / side - at) / radius) ** 2).astype(np.float32)
        for side, at, radius in zip(shape, centre, radii, strict=True)
    )
    return i[:, None, None] + j[:, None] + k


def draw_head(
    shape: tuple[int, ...], modalities: int, classes: int, rng: Generator
) -> tuple[Array, Mask]:
    """int16 (i, j, k, modalities) on a background of 0, and its labels (i, j, k)."""
    head = _reach(shape, np.full(3, 0.5), rng.uniform(0.42, 0.48, 3)) < 1
    tumour = _reach(shape, rng.uniform(0.4, 0.6, 3), rng.uniform(0.18, 0.26, 3))
    # Shells of equal volume, with the last class innermost.
    labels = np.ceil((1 - tumour**1.5).clip(0) * (classes - 1)).astype(np.uint8) * head
    voxels = np.empty((*shape, modalities), np.int16, order="F")
    for index in range(modalities):
        order = np.roll(np.arange(1, classes), index)
        tones = _TISSUE * np.array([1, *(1 + order / (classes - 1))], np.float32)
        noisy = tones[labels] + _NOISE * rng.standard_normal(shape, np.float32)
        voxels[..., index] = noisy * (rng.uniform(0.5, 8) * head)
    return voxels, labels
