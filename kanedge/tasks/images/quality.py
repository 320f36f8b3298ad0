"""Marks on a frame whose severity should be kept out of averages. They judge what was found."""

from collections.abc import Sequence

import cv2
import numpy as np

from kanedge.arrays import Array, Mask, Rgb
from kanedge.tasks.images import texture
from kanedge.tasks.images.spec import LEAST_SHARPNESS, Familiar, Features, ImageSpec

_STEP = 4
_FEWEST_TO_LEARN = 40
# For other light, and for even, healthy leaves, which sets of disease lack; and for other scanners.
_LEEWAY = {"colour": (25, 6, 6, 0.5, 0.5, 0.5), "texture": texture.LEEWAY}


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

    centre, directions = 2 * at(0, 0), ((0, 1), (1, 0), (1, 1), (1, -1))
    fine = min(curvature(*direction) for direction in directions)
    return fine / max(curvature(3 * down, 3 * across) for down, across in directions[:2])


def sharpness(pixels: Rgb, mask: Mask, spec: ImageSpec) -> float:
    region = _region(mask, spec)
    # Under heavy blur, noise is all the fine detail that is left. Halving averages it away.
    half = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return min(_sharpness(pixels, region), _sharpness(half, region[::2, ::2]))


def appearance(pixels: Rgb, mask: Mask, spec: ImageSpec) -> Array:
    """The mean and spread of the region's colours, in CIELAB."""
    lab = cv2.cvtColor(cv2.resize(pixels, mask[::_STEP, ::_STEP].shape[::-1]), cv2.COLOR_RGB2LAB)
    mean, spread = cv2.meanStdDev(lab, mask=_region(mask, spec).view(np.uint8))
    return np.concatenate([mean.ravel(), np.log(spread.ravel() + 2)])


def _distance(features: Array, mean: Sequence[float], whitener: Sequence[Sequence[float]]) -> Array:
    return np.linalg.norm((features - mean) @ np.array(whitener), axis=-1)


def learn_familiar(
    appearances: Array, features: Features = "colour", sharpnesses: Sequence[float] = ()
) -> Familiar | None:
    """From (images, features). None where there are too few to say what is usual."""
    if len(appearances) < _FEWEST_TO_LEARN:
        return None
    floor = np.diag(_LEEWAY[features]) ** 2
    whitener = np.linalg.cholesky(np.linalg.inv(np.cov(appearances.T) + floor)).tolist()
    mean = appearances.mean(0).tolist()
    limit = max(4.0, 1.1 * float(np.percentile(_distance(appearances, mean, whitener), 99)))
    soft = sharpnesses and np.percentile(sharpnesses, 25) < LEAST_SHARPNESS
    least = 0.7 * float(np.percentile(sharpnesses, 2)) if soft else LEAST_SHARPNESS
    return Familiar(
        features=features, mean=mean, whitener=whitener, limit=limit, least_sharpness=least
    )


def _unfamiliar(pixels: Rgb, mask: Mask, spec: ImageSpec) -> tuple[str, ...]:
    if not (usual := spec.familiar):
        return ()
    seen = appearance(pixels, mask, spec) if usual.features == "colour" else texture.texture(pixels)
    return ("unfamiliar",) if _distance(seen, usual.mean, usual.whitener) > usual.limit else ()


def marks(pixels: Rgb, mask: Mask, spec: ImageSpec) -> tuple[str, ...]:
    if not spec.lesion:  # The rest are faults of a camera, as they bear on severity.
        return _unfamiliar(pixels, mask, spec)
    region, found = _region(mask, spec), []
    brightest = np.maximum.reduce([pixels[::_STEP, ::_STEP, c][region] for c in range(3)])
    least = spec.familiar.least_sharpness if spec.familiar else LEAST_SHARPNESS
    if sharpness(pixels, mask, spec) < least:
        found.append("blurred")
    if np.mean(brightest < 30) > 0.5:
        found.append("underexposed")
    if np.mean(brightest > 252) > 0.3:
        found.append("overexposed")
    return (*found, *_unfamiliar(pixels, mask, spec))
