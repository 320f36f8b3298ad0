"""Small pictures that a page carries within itself."""

import base64

import cv2
import numpy as np
import simplejpeg

from kanedge.arrays import Mask, Rgb, Size
from kanedge.io.resize import squash
from kanedge.metrics.segmentation import IGNORE
from kanedge.tasks.images.overlay import overlay
from kanedge.tasks.images.spec import ImageSpec

SIDE = 360


def data_uri(rgb: Rgb) -> str:
    jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), quality=82, colorsubsampling="444")
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def fitted(width: int, height: int, side: int = SIDE) -> Size:
    scale = side / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def _resized(mask: Mask, size: Size, spec: ImageSpec) -> Mask:
    """A lesion that is smaller than a pixel of the picture still gets one."""
    small = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
    if size[0] < mask.shape[1]:
        for index in np.flatnonzero(cv2.calcHist([mask], [0], None, [IGNORE], [0, IGNORE])):
            if index and spec.classes[index] not in spec.host:
                region = (mask == index).view(np.uint8) * np.uint8(255)
                small[cv2.resize(region, size, interpolation=cv2.INTER_AREA) > 0] = index
    return small


def thumbnail(rgb: Rgb, mask: Mask, spec: ImageSpec) -> str:
    """The mask over its photo, which may be at another scale. Unlabelled pixels are grey."""
    size = fitted(*mask.shape[::-1])
    picture, small = np.array(squash(rgb, size)), _resized(mask, size, spec)
    picture[small == IGNORE] = 128
    return data_uri(overlay(picture, np.where(small == IGNORE, np.uint8(0), small), spec))
