"""Cropping frames, and resizing them without aliasing."""

import cv2
import numpy as np

from kanedge.arrays import Array, Box, Rgb, Size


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


def copy_of(rgb: Rgb) -> Rgb:
    """NumPy would copy a view of BGR a byte at a time."""
    if rgb.strides[2] < 0:
        return cv2.cvtColor(rgb[..., ::-1], cv2.COLOR_BGR2RGB)
    return np.array(rgb, order="C")


def part(image: Array, box: Box) -> Array:
    return image[box[1] : box[3], box[0] : box[2]]
