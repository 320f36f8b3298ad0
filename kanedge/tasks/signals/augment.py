"""Noise and gaps: what an autoencoder learns to undo, and is calibrated on."""

import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array
from kanedge.tasks.signals.encoding import blank, encoded

_MOST_NOISE, _LONGEST_GAP = 0.6, 0.3  # of the window's spread, and of its length
_NOISY, _GAPPED, _BLANK = 0.5, 0.35, 0.01  # shares of the windows


def gap(length: int, size: int, rng: Generator) -> Array:
    """bool (length,): so many samples in a row, anywhere."""
    gaps, start = np.zeros(length, bool), rng.integers(length - size + 1)
    gaps[start : start + size] = True
    return gaps


def damaged(z: Array, rng: Generator) -> tuple[Array, Array]:
    """A network's input, and `z` in the units of that input, which only its samples can set."""
    length, (noisy, gapped, size, level) = len(z), rng.random(4)
    if gapped < _BLANK:
        return blank(length), z
    seen = z + rng.normal(0, level * _MOST_NOISE, length) if noisy < _NOISY else z
    gaps = gap(length, int(size * _LONGEST_GAP * length + 1) * (gapped < _GAPPED), rng)
    known = seen[~gaps]
    mean, spread = known.mean(), max(known.std(), 0.2)
    return encoded((seen - mean) / spread, gaps), (z - mean) / spread
