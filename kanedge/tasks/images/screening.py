"""Frames that cannot be measured, whatever a network makes of them."""

import numpy as np

from kanedge.arrays import Rgb
from kanedge.tasks.images.spec import ImageSpec

_STEP = 4


def is_grey(rgb: Rgb) -> bool:
    sample = rgb[::_STEP, ::_STEP]
    red, green, blue = (sample[..., channel].astype(np.int16) for channel in range(3))
    # Codecs leave grey a few levels off, and cameras burn in coloured captions.
    coloured = np.maximum(np.abs(red - green), np.abs(blue - green)) > 4
    return np.count_nonzero(coloured) < 0.02 * coloured.size


def unmeasurable(pixels: Rgb, spec: ImageSpec) -> str | None:
    """The cause, if there is one. `pixels` is the network's input."""
    sample = np.ascontiguousarray(pixels[::_STEP, ::_STEP])
    few = sample.size // 500
    if np.count_nonzero(sample > 20) <= few:
        return "the frame is black"
    if np.count_nonzero(sample < 240) <= few:
        return "the frame is blown out"
    if spec.needs_colour and is_grey(pixels):
        return "the frame is grey, and this model needs colour"
    return None
