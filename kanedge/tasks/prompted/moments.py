"""The mean and standard deviation of sigmoid(x) for a Gaussian x, with no sampling."""

from functools import cache

import cv2
import numpy as np

from kanedge.arrays import Array

_COLUMNS, _ROWS = 193, 65
_FARTHEST = 12.0
_WIDEST = 0.97  # of deviation / (1 + deviation)


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _flattening(deviation: Array) -> Array:
    """Noise widens the sigmoid about this much, so the table is smooth along both axes."""
    return np.sqrt(1 + np.float32(np.pi / 8) * deviation * deviation)


@cache
def _table() -> Array:
    """(rows, columns, 2), for logits from 0 downwards. The spread is divided by its row's place."""
    noise = np.linspace(-7, 7, 561)
    weights = np.exp(-(noise**2) / 2) / np.exp(-(noise**2) / 2).sum()
    rows = []
    for place in np.linspace(0, _WIDEST, _ROWS).clip(1e-4):
        deviation = place / (1 - place)
        logits = -np.linspace(0, _FARTHEST, _COLUMNS) * _flattening(deviation)
        chances = sigmoid(logits[:, None] + deviation * noise)
        mean = chances @ weights
        rows.append(np.stack([mean, np.sqrt((chances - mean[:, None]) ** 2 @ weights) / place], 1))
    return np.array(rows, np.float32)


def sigmoid_moments(logits: Array, deviation: Array) -> tuple[Array, Array]:
    """Both take and give float32 (H, W)."""
    place = np.minimum(deviation / (1 + deviation), _WIDEST)
    column = np.minimum(np.abs(logits) / _flattening(deviation), _FARTHEST)
    found = cv2.remap(
        _table(),
        column * ((_COLUMNS - 1) / _FARTHEST),
        place * ((_ROWS - 1) / _WIDEST),
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.where(logits > 0, 1 - found[..., 0], found[..., 0]), found[..., 1] * place
