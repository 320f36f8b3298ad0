"""Leaves with lesions, and the mask of exactly what was drawn."""

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Mask, Rgb, Size
from kanedge.data.synthetic.scenery import soil
from kanedge.data.synthetic.texture import blend, clouds, colour, developed, noise

LEAF, LESION = 1, 2


def _blade(size: Size, centre: Array, length: float, rng: Generator) -> tuple[Array, Array]:
    """A leaf's picture, and each pixel's depth inside its outline, in pixels."""
    angle = rng.uniform(0, 2 * np.pi)
    y, x = np.indices(size[::-1], np.float32) - centre[::-1, None, None].astype(np.float32)
    along = (x * np.cos(angle) + y * np.sin(angle)) / length + 0.5
    across = (y * np.cos(angle) - x * np.sin(angle)) / length
    across -= rng.normal(0, 0.15) * (along - 0.5) ** 2
    outline = np.sin(np.pi * along.clip(0, 1) ** rng.uniform(0.7, 1)).clip(0) ** rng.uniform(
        0.7, 1.1
    )
    ripple = 1 + rng.uniform(0, 0.03) * np.sin(along * rng.uniform(30, 70))
    depth = (rng.uniform(0.2, 0.33) * outline * ripple - np.abs(across)) * length - 0.5

    ribs = (along - rng.uniform(0.5, 1) * np.abs(across)) * rng.uniform(7, 11) + 0.3 * (across > 0)
    quilt = np.abs(ribs % 1 - 0.5)
    shade = (
        1 + 0.07 * clouds(size, 0.7, rng) - 0.45 * quilt**2 + rng.uniform(0, 0.1) * np.sign(across)
    )
    green = colour((75, 125), (0.45, 0.85), (0.3, 0.62), rng)
    veins = np.maximum(
        np.exp(-((across / 0.006) ** 2)), 0.55 * np.exp(-(((0.5 - quilt) / 0.04) ** 2))
    )
    picture = blend(
        green * shade[..., None], green * 1.2 + (35, 30, 15), veins * rng.uniform(0.4, 1)
    )
    return picture, depth


def _infect(
    picture: Array, inside: Array, length: float, severity: float, rng: Generator
) -> tuple[Array, Array]:
    """Add spots until they cover `severity` percent of `inside`. Gives picture and spots."""
    size = inside.shape[1], inside.shape[0]
    axes = np.indices(inside.shape, np.float32)[::-1]
    x, y = (axis + 0.006 * length * noise(size, length / 22, rng) for axis in axes)
    places = np.argwhere(inside)
    reach = np.full(inside.shape, 9.0, np.float32)  # distance from the nearest spot, in its radii
    while np.count_nonzero(inside & (reach < 1)) < severity / 100 * len(places):
        row, column = places[rng.integers(len(places))]
        radius = length * rng.uniform(0.014, 0.025 + 0.009 * severity**0.5)
        np.minimum(reach, np.hypot(x - column, y - row) / radius, out=reach)
    rim = colour((28, 50), (0.7, 0.95), (0.55, 0.85), rng)
    core = colour((12, 32), (0.45, 0.85), (0.2, 0.55), rng)
    spot = blend(rim, core, (rng.uniform(0.8, 1.3) - reach) * 4)
    spot *= (1 + 0.07 * np.sin(reach * 14) + 0.07 * noise(size, 2, rng))[..., None]
    return blend(picture, spot, (1 - reach) * 7 + 0.5), inside & (reach < 1)


def draw_leaves(
    size: Size, severities: list[float], rng: Generator, ground: Array | None = None
) -> tuple[Rgb, Mask]:
    """A row of leaves, each about as diseased as asked, in percent. The mask has the truth."""
    picture = soil(size, rng) if ground is None else ground
    mask = np.zeros(size[::-1], np.uint8)
    room = size[0] / max(1, len(severities))
    for place, severity in enumerate(severities):
        length = min(room, size[1]) * rng.uniform(0.8, 0.95)
        centre = np.array([(place + 0.5) * room, size[1] / 2]) + rng.normal(0, 0.01 * length, 2)
        blade, depth = _blade(size, centre, length, rng)
        blade, spots = _infect(blade, depth > 0, length, severity, rng)
        shadow = cv2.GaussianBlur((depth > 0).astype(np.float32), (0, 0), length / 60)
        shadow = np.roll(shadow, int(length / 60), (0, 1)) * rng.uniform(0, 0.6)
        picture = blend(picture * (1 - shadow[..., None]), blade, depth + 0.5)
        mask[depth > 0] = LEAF
        mask[spots] = LESION
    return developed(picture), mask
