"""What a field camera sees when there is no plant in front of it."""

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Size
from kanedge.data.synthetic.texture import blend, clouds, colour, noise


def soil(size: Size, rng: Generator) -> Array:
    earth = colour((10, 42), (0.15, 0.7), (0.2, 0.7), rng)
    relief = clouds(size, rng.uniform(0.6, 1.2), rng)[..., None]
    picture = np.ascontiguousarray(earth * (1 + rng.uniform(0.04, 0.3) * relief), np.float32)
    scale = max(size) / 256
    for _ in range(rng.choice([0, 15, 120])):
        at = rng.integers(size).tolist()
        axes = (scale * rng.uniform(1, 3.5) * rng.uniform(1, 3, 2)).astype(int).tolist()
        stone = (0.6 * earth + colour((15, 45), (0, 0.4), (0, 0.5), rng)).tolist()
        angle = rng.uniform(0, 180)
        cv2.ellipse(picture, (at[0] + 1, at[1] + 2), axes, angle, 0, 360, (earth / 2).tolist(), -1)
        cv2.ellipse(picture, at, axes, angle, 0, 360, stone, -1)
    for _ in range(rng.choice([0, 0, 10, 150])):
        start = rng.integers(size)
        end = (start + rng.normal(0, 18 * scale, 2)).astype(int)
        straw = colour((25, 48), (0.2, 0.6), (0.3, 0.85), rng).tolist()
        cv2.line(picture, start.tolist(), end.tolist(), straw, int(scale * rng.uniform(1, 3)) + 1)
    return cv2.GaussianBlur(picture, (0, 0), 0.7) * (1 + 0.05 * noise(size, 1.5, rng))[..., None]


def sky(size: Size, rng: Generator) -> Array:
    high = colour((195, 230), (0.05, 0.8), (0.55, 1), rng)
    low = colour((190, 220) if rng.random() < 0.8 else (10, 50), (0, 0.45), (0.7, 1), rng)
    clear = blend(
        high, low, np.linspace(0, 1, size[1], dtype=np.float32)[:, None] * np.ones(size[0])
    )
    cloud = colour((200, 240), (0, 0.08), (0.65, 1), rng)
    return blend(clear, cloud, clouds(size, 0.55, rng) * rng.uniform(0, 1) - rng.uniform(0, 0.8))


def _horizon(size: Size, rng: Generator) -> Array:
    level = size[1] * (rng.uniform(0.25, 0.75) + 0.03 * noise(size, size[0] / 3, rng)[0])
    return blend(sky(size, rng), soil(size, rng), np.arange(size[1])[:, None] - level)


def _paint(rng: Generator) -> Array:
    return colour((0, 360), (0, 1) if rng.random() < 0.6 else (0, 0.2), (0.05, 1), rng)


def _wall(size: Size, rng: Generator) -> Array:
    shading = clouds(size, rng.uniform(0.2, 1), rng) * rng.uniform(0, 0.12)
    grain = rng.standard_normal((*size[::-1], rng.choice([1, 3]))) * rng.choice([0, 3, 10, 30, 70])
    return _paint(rng) * (1 + shading[..., None]) + grain


def _things(size: Size, rng: Generator) -> Array:
    """Tarpaulins, crates, pipes and tools, in any colour, green too."""
    picture = np.ascontiguousarray((soil if rng.random() < 0.5 else _wall)(size, rng), np.float32)
    for _ in range(rng.integers(1, 12)):
        a, b = rng.integers(size).tolist(), rng.integers(size).tolist()
        paint = _paint(rng).tolist()
        if rng.random() < 0.5:
            cv2.rectangle(picture, a, b, paint, -1)
        else:
            cv2.line(picture, a, b, paint, int(rng.integers(1, max(size) // 12 + 2)))
    return picture * (1 + 0.04 * clouds(size, 0.7, rng))[..., None]


def scenery(size: Size, rng: Generator) -> Array:
    kinds = (soil, sky, _horizon, _wall, _things)
    return kinds[rng.choice(5, p=[0.4, 0.12, 0.12, 0.18, 0.18])](size, rng)
