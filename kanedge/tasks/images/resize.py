"""Bringing a frame to the network's size: the same for training, calibration and the device."""

import cv2

from kanedge.arrays import Rgb
from kanedge.io.resize import squash
from kanedge.tasks.images.spec import ImageSpec


def network_input(rgb: Rgb, spec: ImageSpec) -> Rgb:
    if spec.resize == "linear":
        return cv2.resize(rgb, spec.size, interpolation=cv2.INTER_LINEAR)
    return squash(rgb, spec.size)
