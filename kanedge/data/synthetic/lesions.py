"""Synthetic lesions, painted on any picture of healthy tissue."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Rgb
from kanedge.data.synthetic.texture import Span, blend, colour, developed, noise

_FAR = 1.6  # In a spot's radii. Its halo fades out before this.


@dataclass(frozen=True)
class _Symptom:
    odds: float
    radius: Span
    """As a share of the picture's side."""
    count: Span
    length: Span
    """Over width. All spots lie one way, as between a cereal's veins."""
    ragged: float


_SYMPTOMS = (
    _Symptom(0.33, (0.012, 0.06), (1, 30), (1, 1.5), 0.14),  # leaf spot
    _Symptom(0.25, (0.012, 0.06), (1, 16), (1.5, 7), 0.12),  # streak
    _Symptom(0.14, (0.005, 0.013), (12, 160), (1, 2), 0.1),  # rust
    _Symptom(0.22, (0.07, 0.3), (1, 4), (1, 2.5), 0.2),  # blight
    _Symptom(0.06, (0.4, 1.2), (1, 3), (1, 2), 0.1),  # a dead leaf
)
_MOTTLES = (
    ((42, 62), (0.5, 0.9), (0.6, 0.9)),  # yellow
    ((30, 120), (0.0, 0.15), (0.6, 0.9)),  # white
    ((15, 42), (0.25, 0.7), (0.3, 0.7)),  # brown
)


def _log_uniform(span: Span, rng: Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(span))))


def _reach(tissue: Array, symptom: _Symptom, angle: float, rng: Generator) -> Array:
    """Each pixel's distance from the nearest spot's centre, in that spot's radii."""
    places, reach = np.flatnonzero(tissue), np.full(tissue.shape, 2 * _FAR, np.float32)
    usual = tissue.size**0.5 * _log_uniform(symptom.radius, rng)
    stretch = _log_uniform(symptom.length, rng) ** 0.5
    for place in rng.choice(places, int(_log_uniform(symptom.count, rng))):
        row, column = divmod(int(place), tissue.shape[1])
        radius = usual * np.exp(rng.normal(0, 0.3))
        room = int(2 * _FAR * radius * stretch) + 1
        top, left = max(row - room, 0), max(column - room, 0)
        near = reach[top : row + room, left : column + room]
        y = np.arange(top - row, top - row + near.shape[0], dtype=np.float32)[:, None]
        x = np.arange(left - column, left - column + near.shape[1], dtype=np.float32)
        cos, sin = float(np.cos(angle) / radius), float(np.sin(angle) / radius)
        along, across = (x * cos + y * sin) / stretch, (y * cos - x * sin) * stretch
        np.minimum(near, cv2.magnitude(along, across), out=near)
    size = tissue.shape[1], tissue.shape[0]
    fine = noise(size, max(2, usual / 5), rng)
    return reach * (1 + symptom.ragged * (noise(size, max(3, usual), rng) + 0.5 * fine))


def _palette(rng: Generator) -> tuple[Array, Array]:
    """Colour and opacity at 256 steps from a spot's centre to `_FAR`."""
    brown = colour((5, 36), (0.3, 0.85), (0.15, 0.62), rng)
    tan = colour((22, 46), (0.12, 0.6), (0.45, 0.85), rng)
    yellow = colour((36, 58), (0.5, 0.9), (0.55, 0.9), rng)
    orange = colour((18, 40), (0.6, 0.95), (0.55, 0.9), rng)
    centre, rim = [(brown, brown), (tan, brown), (tan, tan), (brown, orange)][rng.integers(4)]
    edge = rng.uniform(0.4, 0.85) if rng.random() < 0.55 else 1.05  # Where its halo begins.
    steps, soft = np.linspace(0, _FAR, 256), rng.uniform(0.05, 0.4)
    stops = edge * np.array([rng.uniform(0.2, 0.6), 0.8, rng.uniform(0.85, 1), 1.15])
    colours = [np.interp(steps, stops, stop) for stop in np.transpose([centre, rim, rim, yellow])]
    opacity = np.interp(steps, [1 - soft, 1 + soft], [rng.uniform(0.8, 1), 0])
    return np.stack(colours, 1).astype(np.float32), opacity.astype(np.float32)


def paint_lesions(
    rgb: Rgb, tissue: Array, rng: Generator, angle: float | None = None
) -> tuple[Rgb, Array]:
    """One kind of lesion on `tissue`, bool (H, W). Gives the picture, and where the lesions are.

    Long lesions lie at `angle`, in radians.
    """
    if not tissue.any():
        return rgb, tissue
    symptom = _SYMPTOMS[rng.choice(len(_SYMPTOMS), p=[each.odds for each in _SYMPTOMS])]
    reach = _reach(tissue, symptom, rng.uniform(0, np.pi) if angle is None else angle, rng)
    steps = (reach * (255 / _FAR)).clip(0, 255).astype(np.uint8)
    colours, opacity = _palette(rng)
    # The tissue's own light and veins show through.
    light = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32) + 10
    usual, size = float(light[tissue].mean()), (tissue.shape[1], tissue.shape[0])
    grain = noise(size, rng.uniform(1.5, 4), rng) + noise(size, rng.uniform(6, 20), rng)
    shade = light * ((usual / 125) ** 0.6 / usual) * (1 + rng.uniform(0.02, 0.1) * grain)
    cover = opacity[steps] * cv2.blur(tissue.astype(np.float32), (3, 3))
    picture = blend(rgb.astype(np.float32), colours.take(steps, 0) * shade[..., None], cover)
    return developed(picture), tissue & (reach < 1)


def paint_mottling(rgb: Rgb, tissue: Array, rng: Generator) -> tuple[Rgb, Array]:
    """Mosaic, mildew or yellowing, which have no outline. Gives the picture, and their extent."""
    size, side = (tissue.shape[1], tissue.shape[0]), tissue.size**0.5
    cell = max(2, side * _log_uniform((0.008, 0.15), rng))
    extent = noise(size, side / 3, rng) + rng.uniform(-0.3, 0.8)
    pattern = noise(size, cell, rng) + 0.5 * noise(size, max(1.5, cell / 3), rng)
    cover = ((pattern + rng.uniform(-0.5, 1.5)) * _log_uniform((0.4, 3), rng)).clip(0, 1)
    cover *= rng.uniform(0.4, 1) * (3 * extent).clip(0, 1) * tissue
    light = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32) + 10
    shade = (light / light.mean()) ** 0.7 * (light.mean() / 125) ** 0.4
    tint = colour(*_MOTTLES[rng.integers(len(_MOTTLES))], rng)
    picture = blend(rgb.astype(np.float32), tint * shade[..., None], cover)
    return developed(picture), tissue & (extent > 0)
