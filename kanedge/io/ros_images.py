"""ROS image messages as photos. Needs no ROS: rclpy's messages and rosbags' both do."""

from typing import Any

import cv2
import numpy as np

from kanedge.arrays import Array, Size
from kanedge.errors import InputError
from kanedge.io.photos import MAX_PIXELS, Photo, read_photo, to_8_bits

# OpenCV names a mosaic by the start of its second row and column, and ROS by its corner.
_BAYER = {
    "bayer_rggb": cv2.COLOR_BayerBG2RGB,
    "bayer_bggr": cv2.COLOR_BayerRG2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGR2RGB,
    "bayer_grbg": cv2.COLOR_BayerGB2RGB,
}
# Channels per pixel, and the conversion to RGB.
_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{name: (1, conversion) for name, conversion in _BAYER.items()},
}
_ENCODINGS = {
    **{f"{name}{bits}": layout for name, layout in _LAYOUTS.items() for bits in (8, 16)},
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2RGB_YUYV)),
    # What cv_bridge calls OpenCV's own images when it is not told their encoding.
    "8uc1": _LAYOUTS["mono"],
    "8uc3": _LAYOUTS["bgr"],
    "8uc4": _LAYOUTS["bgra"],
}
_YEAR_2001 = 1e9


def stamp_of(message: Any, arrival_s: float) -> float:
    """The header's time in seconds, unless it is unset or counts from a sensor's own start."""
    stamp = message.header.stamp.sec + message.header.stamp.nanosec / 1e9
    return stamp if unix_time(stamp) or (stamp and not unix_time(arrival_s)) else arrival_s


def unix_time(stamp_s: float) -> float | None:
    """None for a clock that counts from the start of a simulation or of a camera."""
    return stamp_s if stamp_s > _YEAR_2001 else None


def photo_of(message: Any, at_least: Size | None = None, bit_depth: int | None = None) -> Photo:
    """Read an `Image` or a `CompressedImage`. The photo may be a view of the message's data.

    `at_least` and `bit_depth` are as for `read_photo`.
    """
    if hasattr(message, "encoding"):
        return _from_raw(message, bit_depth)
    # image_transport compresses a mosaic as a grey picture: "bayer_rggb8; png compressed ...".
    mosaic = _BAYER.get(message.format.lower().partition(";")[0].rstrip("0123456789"))
    photo = read_photo(bytes(message.data), None if mosaic else at_least, bit_depth)
    if mosaic is None or "compressed bgr" in message.format:
        return photo
    return Photo(_converted(photo.rgb[..., 0], mosaic), photo.size, photo.doubt)


def _from_raw(message: Any, bit_depth: int | None) -> Photo:
    encoding = message.encoding.lower()
    if encoding not in _ENCODINGS:
        raise InputError(
            f"cannot read the encoding {message.encoding[:40]!r}. "
            "Publish rgb8, bgr8, rgba8, bgra8, mono8, Bayer, their 16-bit forms, uyvy or yuyv."
        )
    channels, conversion = _ENCODINGS[encoding]
    pixels, doubt = _pixels(message, channels, 2 if encoding.endswith("16") else 1), None
    size = pixels.shape[1], pixels.shape[0]
    if pixels.itemsize == 2:
        # Alpha is often full scale, whatever the depth of the colours.
        pixels, doubt = to_8_bits(pixels[..., :3].astype(np.uint16), bit_depth)
        if channels == 4:
            conversion = _ENCODINGS[encoding.replace("a16", "8")][1]
    if conversion == cv2.COLOR_BGR2RGB:
        return Photo(pixels[..., ::-1], size, doubt)  # Turned once it is small, at no cost.
    if channels == 2 and size[0] % 2:
        raise InputError(f"{encoding} holds pairs of pixels, but the width is {size[0]}")
    return Photo(pixels if conversion is None else _converted(pixels, conversion), size, doubt)


def _pixels(message: Any, channels: int, sample_bytes: int) -> Array:
    """A view (H, W, channels) that steps over each row's padding."""
    width, height, step = int(message.width), int(message.height), int(message.step)
    if not width or not height:
        raise InputError(f"the image is empty: {width}x{height}")
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels")
    if step < (row := width * channels * sample_bytes):
        raise InputError(f"step is {step}, but {width} pixels of {message.encoding} take {row}")
    if len(message.data) < step * height:
        raise InputError(f"data has {len(message.data)} bytes, not {height} rows of {step}")
    return np.ndarray(
        (height, width, channels),
        f"{'>' if message.is_bigendian else '<'}u{sample_bytes}",
        message.data,
        strides=(step, channels * sample_bytes, sample_bytes),
    )


def _converted(pixels: Array, conversion: int) -> Array:
    if conversion in _BAYER.values() and min(pixels.shape[:2]) < 3:
        raise InputError("a Bayer image needs at least 3x3 pixels")
    return cv2.cvtColor(pixels, conversion)
