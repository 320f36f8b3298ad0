"""The out-of-distribution test of models stored in formats 1 to 3, which have no learned score.

It is a Mahalanobis distance over a few statistics of colour or of texture.
"""

import cv2
import numpy as np

from kanedge.arrays import Array, Rgb
from kanedge.io.resize import squash
from kanedge.tasks.images.spec import FeatureStatistics

_SIDE = 128
_OCTAVES = 4


def _colour(rgb: Rgb, region: Array) -> Array:
    """The mean and spread of the region's colours, in CIELAB."""
    lab = cv2.cvtColor(cv2.resize(rgb, region.shape[::-1]), cv2.COLOR_RGB2LAB)
    mean, spread = cv2.meanStdDev(lab, mask=region.view(np.uint8))
    return np.concatenate([mean.ravel(), np.log(spread.ravel() + 2)])


def _texture(rgb: Rgb) -> Array:
    """Brightness, its fall with depth, blackness and colour. Then for each octave: how strong
    the detail is, how much more of it lies in layers than in columns, and how evenly it is spread.
    """
    small = squash(rgb, (_SIDE, _SIDE)).astype(np.float32)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    level, half = grey.mean() + 8, _SIDE // 2
    found = [
        np.log(level),
        (grey[:half].mean() - grey[half:].mean()) / level,
        np.mean(grey < 4),
        np.mean(np.abs(small[..., 0] - small[..., 2]) > 12),
    ]
    for _ in range(_OCTAVES):
        down, across = (np.abs(np.diff(grey, 2, axis)) + 0.1 for axis in (0, 1))
        strength = down.mean()
        found += np.log(
            [strength / level, strength / across.mean(), down.std() / strength + 0.1]
        ).tolist()
        grey = cv2.pyrDown(grey)
    return np.array(found)


def is_unfamiliar(rgb: Rgb, region: Array, usual: FeatureStatistics) -> bool:
    """`region` is a bool mask over the image, at any size."""
    seen = _colour(rgb, region) if usual.features == "colour" else _texture(rgb)
    return bool(np.linalg.norm((seen - usual.mean) @ np.array(usual.whitener)) > usual.limit)
