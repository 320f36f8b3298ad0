"""Frames from video files, cameras and network streams."""

import os
import re
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import cv2

from kanedge.arrays import Size
from kanedge.errors import InputError
from kanedge.io import csi
from kanedge.io.frames import Frame, FrameOptions
from kanedge.io.photos import MAX_PIXELS, Photo
from kanedge.redact import redact

_SUFFIX = re.compile(
    r"\.(mp4|m4v|mov|avi|mkv|webm|mpe?g|m?ts|m2ts|3gp|flv|h26[45]|hevc|mjpe?g|wmv|ogv)",
    re.IGNORECASE,
)
_STREAM = re.compile(r"(rtsps?|https?)://", re.IGNORECASE)
_CAMERA = re.compile(r"(?:/dev/video)?(\d{1,3})")
_TIMEOUT_MS = 10_000


def is_video(path: Path) -> bool:
    return bool(_SUFFIX.fullmatch(path.suffix))


def _camera_number(source: str) -> int | None:
    """Numbers change between boots, so robots name a camera by a link that udev makes."""
    match = _CAMERA.fullmatch(os.path.realpath(source) if os.path.islink(source) else source)
    return int(match[1]) if match else None


def is_live(source: str) -> bool:
    if _STREAM.match(source) or csi.is_csi(source) or source.startswith("/dev/v4l/"):
        return True
    on_disk = os.path.isdir(source) or os.path.isfile(source)
    return not on_disk and _camera_number(source) is not None


def _open(target: str | int) -> cv2.VideoCapture:
    # FFmpeg and OpenCV both log the URL, password and all.
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # Older releases have it at the top.
    if isinstance(target, int):
        return cv2.VideoCapture(target)
    waits = [
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
        _TIMEOUT_MS,
        cv2.CAP_PROP_READ_TIMEOUT_MSEC,
        _TIMEOUT_MS,
    ]
    # OpenCV crashes on a name that is not UTF-8, as old cards and archives have, but not on bytes.
    name: Any = target if target.isprintable() else os.fsencode(target)
    capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG, waits)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return capture


def _photos(capture: cv2.VideoCapture) -> Iterator[Photo]:
    try:
        if (
            capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
            > MAX_PIXELS
        ):
            raise InputError(f"its frames are over the limit of {MAX_PIXELS // 10**6} megapixels")
        while (bgr := capture.read()[1]) is not None:
            yield Photo(bgr[..., ::-1], (bgr.shape[1], bgr.shape[0]))
    finally:
        capture.release()


def file_frames(path: Path, _: FrameOptions | None = None) -> Iterator[Frame]:
    capture = _open(str(path.resolve()))
    promised, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
    read, seconds = 0, 0.0
    for index, photo in enumerate(_photos(capture)):
        read, seconds = index + 1, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        yield Frame(str(path), f"{path.stem}_{index:06d}", photo, index=index, time_s=seconds)
    if not read:
        raise InputError("not a readable video")
    # Some containers only estimate their length, so both the count and the time must fall short.
    if max(read, seconds * rate) < 0.95 * promised - 2:
        raise InputError(f"the video is cut short: {read} of {promised:.0f} frames could be read")


def _open_live(source: str, size: Size | None) -> tuple[cv2.VideoCapture, str]:
    """The capture, and the stem of its frames' names."""
    if csi.is_csi(source):
        return csi.open_camera(source), "csi"
    if stream := _STREAM.match(source):
        capture = _open(stream[0].lower() + source[stream.end() :].strip())
        if not capture.isOpened():
            raise InputError(
                "the stream cannot be opened. Check the address, the user and the password, "
                "in which / ? # and % are written %2F %3F %23 and %25."
            )
        return capture, "stream"
    number = _camera_number(source)
    if number is None or not (capture := _open(number)).isOpened():
        raise InputError("no such camera, or it is in use")
    if size:  # The driver takes the nearest size that it has.
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
    return capture, f"camera{number}"


def live_frames(source: str, size: Size | None = None) -> Iterator[Frame]:
    """Until the camera or stream stops, which is an error. `size` is asked of a USB camera."""
    (capture, stem), start = _open_live(source, size), time.monotonic()
    for index, photo in zip(count(), _photos(capture)):
        seconds = time.monotonic() - start
        yield Frame(
            redact(source), f"{stem}_{index:06d}", photo, index=index, time_s=seconds, live=True
        )
    raise InputError("it stopped sending frames")
