"""ROS image messages as photos. Needs no ROS: rclpy's messages and rosbags' both do."""

from typing import Any

import cv2
import numpy as np

from kanedge.arrays import Array, Size
from kanedge.errors import InputError
from kanedge.io.photos import MAX_PIXELS, Photo, read_photo, to_8_bits
from kanedge.io.raw import MOSAICS, unpacked

_BAYER = {f"bayer_{pattern}": pattern for pattern in MOSAICS}
# Channels per pixel; and OpenCV's conversion to RGB, or the name of a raw packing.
_LAYOUTS: dict[str, tuple[int, int | str | None]] = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{name: (1, pattern) for name, pattern in _BAYER.items()},
}
_ENCODINGS = {
    **{f"{name}{bits}": layout for name, layout in _LAYOUTS.items() for bits in (8, 16)},
    **dict.fromkeys(("yuv422", "uyvy"), (2, "uyvy")),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, "yuyv")),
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

    `at_least` and `bit_depth` are as for `read_photo`. Bayer and YUV frames too may come small.
    """
    if hasattr(message, "encoding"):
        return _from_raw(message, at_least, bit_depth)
    # image_transport compresses a mosaic as a grey picture: "bayer_rggb8; png compressed ...".
    mosaic = _BAYER.get(message.format.lower().partition(";")[0].rstrip("0123456789"))
    photo = read_photo(bytes(message.data), None if mosaic else at_least, bit_depth)
    if mosaic is None or "compressed bgr" in message.format:
        return photo
    samples = np.ascontiguousarray(photo.rgb[..., :1])
    return Photo(unpacked(samples, mosaic, at_least), photo.size, photo.doubt)


def _from_raw(message: Any, at_least: Size | None, bit_depth: int | None) -> Photo:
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
    if isinstance(conversion, str):
        return Photo(unpacked(np.atleast_3d(pixels), conversion, at_least), size, doubt)
    return Photo(pixels if conversion is None else cv2.cvtColor(pixels, conversion), size, doubt)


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
