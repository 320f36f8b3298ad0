"""Marks on a frame whose severity should be kept out of averages. They judge what was found."""

import cv2
import numpy as np

from kanedge.arrays import Array, Mask, Rgb
from kanedge.tasks.images import statistics
from kanedge.tasks.images.spec import ImageSpec

_STEP = 4
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_SHARP_EDGE = 0.555  # See `_has_sharp_edges`. A perfect step gives 0.84, and a smooth ramp 0.5.


def split_score(planes: Array, spec: ImageSpec) -> tuple[Array, float | None]:
    """A network's other planes, and its out-of-distribution score if it has one."""
    if spec.unfamiliar_above is None:
        return planes, None
    return planes[:-1], float(planes[-1].mean())


def _region(mask: Mask, spec: ImageSpec) -> Array:
    """The leaf at every fourth pixel, or the whole frame for a model with no host."""
    region = mask[::_STEP, ::_STEP] > 0
    return region if spec.host and region.any() else np.ones_like(region)


def _sharpness(pixels: Rgb, region: Array) -> float:
    """The least curvature over one pixel, in any direction, beside the most over three."""
    green, edge = pixels[..., 1].astype(np.int16), _STEP
    inside = region[1:-1, 1:-1]

    def at(down: int, across: int) -> Array:
        shifted = green[edge + down :: _STEP, edge + across :: _STEP]
        return shifted[: inside.shape[0], : inside.shape[1]][inside].astype(np.float32)

    def curvature(down: int, across: int) -> float:
        bend = at(down, across) + at(-down, -across) - centre
        return float(bend @ bend) + 1

    centre = 2 * at(0, 0)
    fine = min(curvature(*direction) for direction in _DIRECTIONS)
    return fine / max(curvature(3 * down, 3 * across) for down, across in _DIRECTIONS[:2])


def sharpness(pixels: Rgb, mask: Mask, spec: ImageSpec) -> float:
    region = _region(mask, spec)
    # Under heavy blur, noise is all the fine detail that is left. Halving averages it away.
    half = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return min(_sharpness(pixels, region), _sharpness(half, region[::2, ::2]))


def _has_sharp_edges(pixels: Rgb, region: Array) -> bool:
    """Whether the strongest edges in each direction rise over one pixel much as over two.

    A close-up of parallel veins has little fine detail along them, and is sharp all the same.
    """
    height, width = (2 * side for side in region.shape)
    green = cv2.resize(pixels[..., 1], (width, height), interpolation=cv2.INTER_AREA)
    green = green.astype(np.float32)
    near = cv2.dilate(cv2.resize(region.view(np.uint8), (width, height)), np.ones((5, 5), np.uint8))

    def rise(down: int, across: int) -> float:
        step = np.roll(green, (down, across), (0, 1)) - green
        return float(np.sum(step[2:-2, 2:-2][near[2:-2, 2:-2] > 0] ** 4)) ** 0.25

    return all(rise(y, x) > _SHARP_EDGE * rise(2 * y, 2 * x) for y, x in _DIRECTIONS)


def marks(
    pixels: Rgb, mask: Mask, spec: ImageSpec, ood_score: float | None = None
) -> tuple[str, ...]:
    found, region, stored = [], _region(mask, spec), spec.familiar
    if spec.lesion:  # These are faults of a camera, as they bear on severity.
        brightest = np.maximum.reduce([pixels[::_STEP, ::_STEP, c][region] for c in range(3)])
        soft = sharpness(pixels, mask, spec) < (stored or spec).least_sharpness
        if soft and not _has_sharp_edges(pixels, region):
            found.append("blurred")
        if np.mean(brightest < 30) > 0.5:
            found.append("underexposed")
        if np.mean(brightest > 252) > 0.3:
            found.append("overexposed")
    if ood_score is not None and spec.unfamiliar_above is not None:
        unfamiliar = ood_score > spec.unfamiliar_above
    else:
        unfamiliar = stored is not None and statistics.is_unfamiliar(pixels, region, stored)
    return (*found, "unfamiliar") if unfamiliar else (*found,)
