"""Synthetic ultrasound: speckled layers of tissue around a dark lesion. It is never a real scan."""

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Mask, Rgb, Size
from kanedge.data.synthetic.texture import clouds, developed, noise


def _lesion(size: Size, rng: Generator) -> Array:
    """(H, W): distance from its centre, where 1 is its outline."""
    centre = rng.uniform((0.35, 0.28), (0.65, 0.45)) * size
    wide = rng.uniform(0.1, 0.18) * size[0]
    tall = min(wide * rng.uniform(0.55, 0.8), 0.2 * size[1])
    x, y = np.meshgrid(
        (np.arange(size[0]) - centre[0]) / wide, (np.arange(size[1]) - centre[1]) / tall
    )
    y = y + rng.uniform(-0.25, 0.25) * x
    lobes = sum(
        rng.normal(0, 0.1 / n) * np.cos(n * np.arctan2(y, x) + rng.uniform(0, 7)) for n in (2, 3, 5)
    )
    return (np.hypot(x, y) / (1 + lobes)).astype(np.float32)


def _layers(size: Size, rng: Generator) -> Array:
    """Flat, rippled streaks."""
    flat = cv2.resize(
        clouds((max(4, size[0] // 5), size[1]), 0.9, rng), size, interpolation=cv2.INTER_CUBIC
    )
    x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size))
    ripple = 0.012 * size[1] * noise(size, size[0] / 5, rng)
    return cv2.remap(flat, x, y + ripple, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def draw_scan(size: Size, rng: Generator) -> tuple[Rgb, Mask]:
    """A scan and its lesion's mask."""
    distance, depth = _lesion(size, rng), np.linspace(0, 1, size[1], dtype=np.float32)[:, None]
    inside = ((1 - distance) * 14 + 0.5).clip(0, 1)
    tissue = 0.27 * _layers(size, rng) + 0.1 * clouds(size, 0.8, rng)
    behind = np.cumsum(inside, 0) / size[1]  # Sound crosses a cyst easily, and comes back brighter.
    echo = np.exp(tissue - 1.5 * depth**2 + 0.7 * np.exp(-depth / 0.025) + 1.3 * behind)
    echo = echo * (1 - inside) + inside * rng.uniform(0.12, 0.25) * np.exp(0.5 * tissue)
    grain = (max(4, min(size[0] // 2, 150)), min(size[1], 260))
    speckle = cv2.resize(noise(grain, 1.1, rng), size, interpolation=cv2.INTER_CUBIC)
    grey = developed(rng.uniform(105, 125) * echo * np.exp(0.13 * speckle))
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), (distance <= 1).view(np.uint8)
