"""Random fields and colours to draw with. Pictures are float32 (H, W, 3) RGB in 0..255."""

import colorsys

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Rgb, Size

Span = tuple[float, float]


def noise(size: Size, cell: float, rng: Generator) -> Array:
    """(H, W) of about unit spread, with features `cell` pixels across."""
    coarse = rng.standard_normal((int(size[1] / cell) + 2, int(size[0] / cell) + 2), np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def clouds(size: Size, roughness: float, rng: Generator) -> Array:
    """Noise at every scale. `roughness` is how strong each is beside the next larger."""
    cells = max(size) / 2.0 ** np.arange(1, int(np.log2(max(size))) + 1)
    field = sum(roughness**octave * noise(size, cell, rng) for octave, cell in enumerate(cells))
    return (field / np.std(field)).astype(np.float32)


def colour(hue: Span, saturation: Span, value: Span, rng: Generator) -> Array:
    """Hue is in degrees, the others in 0..1."""
    hsv = rng.uniform(*hue) / 360 % 1, rng.uniform(*saturation), rng.uniform(*value)
    return 255 * np.array(colorsys.hsv_to_rgb(*hsv), np.float32)


def blend(under: Array, over: Array, cover: Array) -> Array:
    return under + (over - under) * cover.clip(0, 1)[..., None]


def developed(picture: Array) -> Rgb:
    return picture.clip(0, 255).astype(np.uint8)
