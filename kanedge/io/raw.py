"""A camera's own packings, Bayer and YUV 4:2:2, as RGB.

Where a small picture will do, the samples are resized as they lie, and then converted.
"""

import cv2
import numpy as np

from kanedge.arrays import Array, Rgb, Size
from kanedge.errors import InputError
from kanedge.io.resize import supersample

# OpenCV names a mosaic by the start of its second row and column, and ROS by its corner.
MOSAICS = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
PAIRS = {"uyvy": cv2.COLOR_YUV2RGB_UYVY, "yuyv": cv2.COLOR_YUV2RGB_YUYV}


def _small_from_mosaic(samples: Array, pattern: str, size: Size) -> Rgb:
    height, width = (side - side % 2 for side in samples.shape[:2])
    rows = samples[:height, :width, 0].view(np.uint16)
    cells = cv2.merge([rows[0::2], rows[1::2]]).view(np.uint8)
    planes = cv2.split(supersample(cells, size))
    greens = planes[pattern.index("g")], planes[pattern.rindex("g")]
    green = cv2.addWeighted(greens[0], 0.5, greens[1], 0.5, 0)
    return cv2.merge([planes[pattern.index("r")], green, planes[pattern.index("b")]])


def _small_from_pairs(samples: Array, packing: str, size: Size) -> Rgb:
    pairs = supersample(samples.reshape(len(samples), -1, 4), size)
    return cv2.resize(cv2.cvtColor(pairs.reshape(size[1], -1, 2), PAIRS[packing]), size)


def unpacked(samples: Array, packing: str, at_least: Size | None = None) -> Rgb:
    """uint8 (H, W, 1) in one of `MOSAICS`, or (H, W, 2) in one of `PAIRS`.

    A frame with twice the sides of `at_least`, or more, comes at that size.
    """
    height, width = samples.shape[:2]
    if packing in PAIRS and width % 2:
        raise InputError(f"{packing} holds pairs of pixels, but the width is {width}")
    if packing in MOSAICS and min(height, width) < 3:
        raise InputError("a Bayer image needs at least 3x3 pixels")
    if at_least and width >= 2 * at_least[0] and height >= 2 * at_least[1]:
        small = _small_from_pairs if packing in PAIRS else _small_from_mosaic
        return small(samples, packing, at_least)
    return cv2.cvtColor(samples, (MOSAICS | PAIRS)[packing])
