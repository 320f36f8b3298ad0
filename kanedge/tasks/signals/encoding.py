"""A window as the network takes it. Training, calibration and the device all come through here."""

import math

import numpy as np

from kanedge.arrays import Array
from kanedge.tasks.signals.errors import FlatSignal, MissingSamples, WindowError
from kanedge.tasks.signals.spec import LEVELS_PER_UNIT

_ZERO = 128
_FLAT = 1e-6  # A spread below this share of the mean is the rounding of a constant in float32.
_EDGES = (np.arange(1, 256) - _ZERO - 0.5) / LEVELS_PER_UNIT


def standardised(samples: Array) -> tuple[Array, float, float]:
    """float64 (L,) as z-scores, with the mean and the spread that were taken out."""
    mean = float(np.add.reduce(samples)) / len(samples)
    if not math.isfinite(mean):
        first = int(np.isfinite(samples).argmin())
        raise MissingSamples(f"sample {first + 1} is missing, NaN or infinite")
    centred = samples - mean
    spread = math.sqrt(centred.dot(centred) / len(samples))
    if spread <= _FLAT * abs(mean):
        raise FlatSignal("the signal is flat. Check the lead.")
    if spread == math.inf:
        raise WindowError("its values are too large to be a signal")
    centred /= spread
    return centred, mean, spread


def encoded(z: Array, gaps: Array | None = None, nudge: Array | None = None) -> Array:
    """uint8 (1, L, 4). What lies beyond 8 bits is cut off here, so scores are taken against `z`."""
    pixels = np.empty((1, len(z), 4), np.uint8)
    pixels.fill(_ZERO)
    pixels[0, :, 0] = _EDGES.searchsorted(z)
    if gaps is not None:
        pixels[0, gaps, :2] = _ZERO, _ZERO + LEVELS_PER_UNIT
    if nudge is not None:
        pixels[0, : len(nudge), 2] = _EDGES.searchsorted(nudge)
    return pixels


def blank(length: int, nudge: Array | None = None) -> Array:
    """One gap from end to end, from which the network makes a window of its own."""
    return encoded(np.zeros(length), np.ones(length, bool), nudge)


def decoded(pixels: Array) -> tuple[Array, Array]:
    """The z-scores, as rounded, and the gaps."""
    return (pixels[0, :, 0] - float(_ZERO)) / LEVELS_PER_UNIT, pixels[0, :, 1] > _ZERO
