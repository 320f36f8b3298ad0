"""A grey image's texture in a few numbers, which tell one kind of scan from another."""

import cv2
import numpy as np

from kanedge.arrays import Array, Rgb
from kanedge.io.resize import squash

_SIDE = 128
_OCTAVES = 4
LEEWAY = (0.1, 0.1, 0.04, 0.1) + (0.1, 0.06, 0.05) * _OCTAVES
"""How far each number may move on another scanner, beyond what training showed."""


def thumbnail(rgb: Rgb) -> Rgb:
    return squash(rgb, (_SIDE, _SIDE)).copy()


def texture(rgb: Rgb) -> Array:
    """Brightness, its fall with depth, blackness and colour. Then for each octave: how strong
    the detail is, how much more of it lies in layers than in columns, and how evenly it is spread.
    """
    small = thumbnail(rgb).astype(np.float32)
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
