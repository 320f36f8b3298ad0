"""Cropping frames, and resizing them without aliasing."""

from collections.abc import Callable

import cv2
import numpy as np

from kanedge.arrays import Array, Box, Rgb, Size

Resizer = Callable[[Array, Size], Array]
_DENSE = 1.8  # Of a frame's pixels to each of the result's, along a side.
_WIDEST = 32767  # Beyond it, OpenCV 4 overflows as it picks the nearest pixels.
_BAND = 128  # Rows at a time, which stay in the cache and need no fresh pages.


def squash(rgb: Rgb, size: Size) -> Rgb:
    """Resize so that every source pixel counts, and fine texture does not alias."""
    if (
        rgb.ndim == 3 and rgb.strides[2] < 0
    ):  # A view of BGR: turn the channels once the image is small.
        return cv2.cvtColor(squash(rgb[..., ::-1], size), cv2.COLOR_BGR2RGB)
    width, height = map(float, rgb.shape[1::-1])
    # OpenCV averages 2x2 blocks about ten times faster than any other area.
    while width >= 3 * size[0] and height >= 3 * size[1]:
        rgb = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        width, height = width / 2, height / 2
    if rgb.shape[1::-1] == size:
        return rgb
    # Halving an odd side rounds it. Scaling by the true extent keeps the image in place.
    fx, fy = size[0] / width, size[1] / height
    if (
        rgb.shape[:2] != (height, width)
        and (round(rgb.shape[1] * fx), round(rgb.shape[0] * fy)) == size
    ):
        return cv2.resize(rgb, None, fx=fx, fy=fy, interpolation=cv2.INTER_AREA)
    # Where one side grows, OpenCV's area resize stops averaging along the other.
    smaller = min(size[0], rgb.shape[1]), min(size[1], rgb.shape[0])
    # Over exactly two pixels, linear is the same average, and faster.
    pairs = all(side / to in (1, 2) for side, to in zip(rgb.shape[1::-1], smaller, strict=True))
    rgb = cv2.resize(rgb, smaller, interpolation=cv2.INTER_LINEAR if pairs else cv2.INTER_AREA)
    return rgb if smaller == size else cv2.resize(rgb, size, interpolation=cv2.INTER_LINEAR)


def _from_row_pairs(rows: Array, width: int) -> Array:
    """A row of `width` pixels for each two rows, each pixel the mean of 2x2 samples."""
    size = width, len(rows) // 2
    if rows.shape[1] == 2 * width:
        return cv2.resize(rows, size)
    if rows.shape[1] == 4 * width:  # Here each sample lies midway between two columns.
        return cv2.resize(cv2.resize(rows, (2 * width, size[1])), size)
    if rows.shape[2:] == (3,):  # OpenCV picks pixels of four bytes far faster.
        rgba = cv2.cvtColor(rows, cv2.COLOR_RGB2RGBA)
        return cv2.cvtColor(_from_row_pairs(rgba, width), cv2.COLOR_RGBA2RGB)
    samples = cv2.resize(rows, (2 * width, len(rows)), interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.resize(samples, size)


def supersample(image: Array, size: Size) -> Array:
    """Average 2x2 samples for each pixel. Its cost hardly grows with the frame.

    A camera's frame has a pixel close to each sample, so the rest are never read. In a smaller
    image, samples are interpolated.
    """
    if image.ndim == 3 and image.strides[2] < 0:
        return cv2.cvtColor(supersample(image[..., ::-1], size), cv2.COLOR_BGR2RGB)
    sides = list(zip(image.shape[1::-1], size, strict=True))
    if not all(_DENSE * to <= side <= _WIDEST for side, to in sides):
        across, down = (2 * to if side > 1.5 * to else to for side, to in sides)
        # The usual linear resize rounds another way on Arm, and a severity would follow it.
        samples = cv2.resize(image, (across, down), interpolation=cv2.INTER_LINEAR_EXACT)
        return cv2.resize(samples, size)
    rows = np.arange(1, 4 * size[1], 2) * len(image) // (4 * size[1])
    bands = (image[rows[top : top + _BAND]] for top in range(0, len(rows), _BAND))
    return np.concatenate([_from_row_pairs(band, size[0]) for band in bands])


def copy_of(rgb: Rgb) -> Rgb:
    """NumPy would copy a view of BGR a byte at a time."""
    if rgb.strides[2] < 0:
        return cv2.cvtColor(rgb[..., ::-1], cv2.COLOR_BGR2RGB)
    return np.array(rgb, order="C")


def part(image: Array, box: Box) -> Array:
    return image[box[1] : box[3], box[0] : box[2]]
