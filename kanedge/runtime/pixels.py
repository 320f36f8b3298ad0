"""A network's input as its graph takes it: channels in fours, which integer kernels need."""

import cv2
import numpy as np

from kanedge.arrays import Array


def padded_channels(channels: int) -> int:
    return channels + -channels % 4


def with_alpha(pixels: Array, out: Array | None = None) -> Array:
    """uint8 (..., C), with opaque channels added. RGB becomes RGBA."""
    *sides, channels = pixels.shape
    shape = (*sides, padded_channels(channels))
    if out is None and shape == pixels.shape:
        return pixels
    out = np.empty(shape, np.uint8) if out is None else out
    if out.shape != shape or pixels.dtype != np.uint8:
        # OpenCV would write to a new array, and the last input would be run again.
        raise ValueError(f"the engine cannot take {pixels.dtype} {pixels.shape}")
    if channels == 3:
        rows = pixels.reshape(-1, sides[-1], 3)
        cv2.cvtColor(rows, cv2.COLOR_RGB2RGBA, dst=out.reshape(-1, *shape[-2:]))
    else:
        out.fill(255)
        out[..., :channels] = pixels
    return out
