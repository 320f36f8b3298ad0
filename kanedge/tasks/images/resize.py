"""Bringing a frame to the network's size: the same for calibration, scoring and the device."""

from collections.abc import Callable

import cv2

from kanedge.arrays import Rgb, Size
from kanedge.io.resize import squash
from kanedge.tasks.images.spec import ImageSpec


def supersample(rgb: Rgb, size: Size) -> Rgb:
    """Average 2x2 linear samples for each pixel. Its cost hardly grows with the frame."""
    sides = zip(rgb.shape[1::-1], size, strict=True)
    width, height = (2 * to if side > 1.5 * to else to for side, to in sides)
    return cv2.resize(cv2.resize(rgb, (width, height)), size)


def as_grey(rgb: Rgb) -> Rgb:
    return cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


_RESIZES: dict[str, Callable[[Rgb, Size], Rgb]] = {
    "area": squash,
    "supersample": supersample,
    "linear": cv2.resize,
}


def network_input(rgb: Rgb, spec: ImageSpec) -> Rgb:
    resize = _RESIZES[spec.resize]
    if rgb.strides[2] < 0:  # A view of BGR: turn the channels once the image is small.
        pixels = cv2.cvtColor(resize(rgb[..., ::-1], spec.size), cv2.COLOR_BGR2RGB)
    else:
        pixels = resize(rgb, spec.size)
    return as_grey(pixels) if spec.grey else pixels
