"""Marks on a frame whose severity should be kept out of averages. They judge what was found."""

from collections.abc import Iterator

import cv2
import numpy as np

from kanedge.arrays import Array, Mask, Rgb
from kanedge.tasks.images import statistics
from kanedge.tasks.images.screening import STEP, sampled
from kanedge.tasks.images.spec import ImageSpec

_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_REACHES = (*_DIRECTIONS, (0, 3), (3, 0))
_AROUND = [(0, 0), *((way * down, way * across) for down, across in _REACHES for way in (1, -1))]
_SHARP_EDGE = 0.555  # See `_has_sharp_edges`. A perfect step gives 0.84, and a smooth ramp 0.5.


def split_score(planes: Array, spec: ImageSpec) -> tuple[Array, float | None]:
    """A network's other planes, and its out-of-distribution score if it has one."""
    if spec.unfamiliar_above is None:
        return planes, None
    return planes[:-1], float(planes[-1].mean())


def _region(mask: Mask, spec: ImageSpec) -> Array:
    """The leaf at every fourth pixel, or the whole frame for a model with no host."""
    region = mask[::STEP, ::STEP] > 0
    return region if spec.host and region.any() else np.ones_like(region)


def _fine_detail(green: Array, region: Array) -> float:
    """The least curvature over one pixel, in any direction, beside the most over three."""
    inside = region[1:-1, 1:-1]
    height, width = inside.shape
    around = np.empty((len(_AROUND), height, width), np.uint8)
    # OpenCV deals the columns out far faster than NumPy steps over them.
    columns = cv2.split(green[:, : green.shape[1] // STEP * STEP].reshape(len(green), -1, STEP))
    for plane, (down, across) in zip(around, _AROUND, strict=True):
        first, phase = divmod(STEP + across, STEP)
        plane[:] = columns[phase][
            STEP + down : STEP * height + 1 + down : STEP, first : first + width
        ]
    centre, ahead, behind = around[0].astype(np.int16), around[1::2], around[2::2]
    bends = ((ahead - centre) + (behind - centre)) * inside
    bends = bends.reshape(len(ahead), -1).astype(np.float32)
    curvatures = [float(bend @ bend) + 1 for bend in bends]
    return min(curvatures[: len(_DIRECTIONS)]) / max(curvatures[len(_DIRECTIONS) :])


def _sharpness(green: Array, region: Array) -> float:
    # Under heavy blur, noise is all the fine detail that is left. Halving averages it away.
    half = cv2.resize(green, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return min(_fine_detail(green, region), _fine_detail(half, region[::2, ::2]))


def sharpness(pixels: Rgb, mask: Mask, spec: ImageSpec) -> float:
    return _sharpness(cv2.extractChannel(pixels, 1), _region(mask, spec))


def _has_sharp_edges(green: Array, region: Array) -> bool:
    """Whether the strongest edges in each direction rise over one pixel much as over two.

    A close-up of parallel veins has little fine detail along them, and is sharp all the same.
    """
    height, width = (2 * side for side in region.shape)
    green = cv2.resize(green, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
    near = cv2.dilate(cv2.resize(region.view(np.uint8), (width, height)), np.ones((5, 5), np.uint8))

    def rise(down: int, across: int) -> float:
        behind = green[2 - down : height - 2 - down, 2 - across : width - 2 - across]
        squares = (np.square(behind - green[2:-2, 2:-2]) * near[2:-2, 2:-2]).ravel()
        return float(squares @ squares) ** 0.25

    return all(rise(y, x) > _SHARP_EDGE * rise(2 * y, 2 * x) for y, x in _DIRECTIONS)


def _camera_faults(pixels: Rgb, region: Array, least_sharpness: float) -> Iterator[str]:
    green = cv2.extractChannel(pixels, 1)
    if _sharpness(green, region) < least_sharpness and not _has_sharp_edges(green, region):
        yield "blurred"
    brightest = sampled(pixels).max(0)[region]
    if np.count_nonzero(brightest < 30) > 0.5 * brightest.size:
        yield "underexposed"
    if np.count_nonzero(brightest > 252) > 0.3 * brightest.size:
        yield "overexposed"


def marks(
    pixels: Rgb, mask: Mask, spec: ImageSpec, ood_score: float | None = None
) -> tuple[str, ...]:
    region, stored = _region(mask, spec), spec.familiar
    # A camera's faults are judged as they bear on severity.
    found = _camera_faults(pixels, region, (stored or spec).least_sharpness) if spec.lesion else ()
    if ood_score is not None and spec.unfamiliar_above is not None:
        unfamiliar = ood_score > spec.unfamiliar_above
    else:
        unfamiliar = stored is not None and statistics.is_unfamiliar(pixels, region, stored)
    return (*found, "unfamiliar") if unfamiliar else (*found,)
