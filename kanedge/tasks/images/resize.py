"""Bringing a frame to the network's size: the same for calibration, scoring and the device."""

import cv2

from kanedge.arrays import Rgb
from kanedge.io.resize import Resizer, squash, supersample
from kanedge.tasks.images.spec import ImageSpec

_RESIZERS: dict[str, Resizer] = {"area": squash, "supersample": supersample, "linear": cv2.resize}


def resizer(spec: ImageSpec) -> Resizer:
    return _RESIZERS[spec.resize]


def as_grey(rgb: Rgb) -> Rgb:
    return cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def network_input(rgb: Rgb, spec: ImageSpec) -> Rgb:
    resize = resizer(spec)
    if rgb.strides[2] < 0:  # A view of BGR: turn the channels once the image is small.
        pixels = cv2.cvtColor(resize(rgb[..., ::-1], spec.size), cv2.COLOR_BGR2RGB)
    else:
        pixels = resize(rgb, spec.size)
    return as_grey(pixels) if spec.grey else pixels
