"""Heartbeats made of a few bumps, for probes and tests. They are no evidence of accuracy."""

import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array

# Each wave's place and width as shares of the beat, and its height.
_NORMAL = ((0.15, 0.035, 0.2), (0.3, 0.018, 1.2), (0.35, 0.02, -0.3), (0.65, 0.06, 0.35))
_ECTOPIC = ((0.3, 0.05, 1.2), (0.55, 0.08, -0.7))


def draw_beat(length: int, rng: Generator, abnormal: bool = False) -> Array:
    """In millivolts. An abnormal one has no P wave, a wide QRS and an inverted T."""
    along, beat = np.linspace(0, 1, length), rng.normal(0, 0.01, length)
    for place, width, height in _ECTOPIC if abnormal else _NORMAL:
        late, wider, taller = rng.normal(0, (0.15 * width, 0.08, 0.12))
        beat += (
            height * (1 + taller) * np.exp(-(((along - place - late) / width) ** 2) / (2 + wider))
        )
    return beat
