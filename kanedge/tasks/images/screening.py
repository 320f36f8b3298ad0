"""Frames that cannot be measured, whatever a network makes of them."""

import numpy as np

from kanedge.arrays import Array, Rgb
from kanedge.tasks.images.spec import ImageSpec

STEP = 4


def sampled(rgb: Rgb) -> Array:
    """Every fourth pixel each way, as (3, h, w): NumPy is slow along an axis of three."""
    return np.ascontiguousarray(rgb[::STEP, ::STEP].transpose(2, 0, 1))


def _has_no_colour(sample: Array) -> bool:
    red, green, blue = sample.astype(np.int16)
    # Codecs leave grey a few levels off, and cameras burn in coloured captions.
    coloured = np.maximum(np.abs(red - green), np.abs(blue - green)) > 4
    return np.count_nonzero(coloured) < 0.02 * coloured.size


def is_grey(rgb: Rgb) -> bool:
    return _has_no_colour(sampled(rgb))


def unmeasurable(pixels: Rgb, spec: ImageSpec) -> str | None:
    """The cause, if there is one. `pixels` is the network's input."""
    sample = sampled(pixels)
    few = sample.size // 500
    if np.count_nonzero(sample > 20) <= few:
        return "the frame is black"
    if np.count_nonzero(sample < 240) <= few:
        return "the frame is blown out"
    if spec.needs_colour and _has_no_colour(sample):
        return "the frame is grey, and this model needs colour"
    return None
