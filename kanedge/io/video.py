"""Frames from video files, cameras and network streams."""

import logging
import os
import re
import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from kanedge.arrays import Size
from kanedge.errors import InputError
from kanedge.io import csi
from kanedge.io.frames import Frame, FrameOptions
from kanedge.io.pending import BadFrame, Pending
from kanedge.io.photos import Photo
from kanedge.redact import redact

if TYPE_CHECKING:
    from kanedge.io.ffmpeg.pictures import Picture

_SUFFIX = re.compile(
    r"\.(mp4|m4v|mov|avi|mkv|webm|mpe?g|m?ts|m2ts|3gp|flv|h26[45]|hevc|mjpe?g|wmv|ogv"
    r"|asf|vob|mxf|dv|dav|ivf|y4m|m2v|26[45])",
    re.IGNORECASE,
)
_STREAM = re.compile(r"(rtsps?|https?)://", re.IGNORECASE)
_MOST_DAMAGED = 600  # frames in a row
_CAMERA = re.compile(r"(?:/dev/video)?(\d{1,3})")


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


def _file_frame(path: Path, picture: "Picture") -> Frame:
    stem = f"{path.stem}_{picture.index:06d}"
    return Frame(str(path), stem, picture.photo(), index=picture.index, time_s=picture.time_s)


def pending_frames(path: Path, _: FrameOptions) -> Iterator[Pending | BadFrame]:
    from kanedge.io.ffmpeg.reader import file_pictures  # PyAV is slow to import.

    for picture in file_pictures(path):
        if picture.fault:
            yield BadFrame(str(path), picture.fault, picture.index, picture.time_s)
        else:
            yield partial(_file_frame, path, picture)


def file_frames(path: Path) -> Iterator[Frame]:
    """Those that are sound."""
    from kanedge.io.ffmpeg.reader import file_pictures

    return (_file_frame(path, picture) for picture in file_pictures(path) if not picture.fault)


def _stream_photos(url: str) -> Iterator[Photo]:
    """Damaged frames are dropped, as late ones are."""
    from kanedge.io.ffmpeg.reader import stream_pictures

    damaged = 0
    for picture in stream_pictures(url):
        if not (damaged := damaged + 1 if picture.fault else 0):
            yield picture.photo()
        elif damaged == 1:
            logging.getLogger("kanedge").warning("Dropping a stream's damaged frames")
        elif damaged > _MOST_DAMAGED:
            raise InputError("it was damaged, and has sent no key frame to recover from")


def _camera_photos(capture: cv2.VideoCapture) -> Iterator[Photo]:
    try:
        while (bgr := capture.read()[1]) is not None:
            yield Photo(bgr[..., ::-1], (bgr.shape[1], bgr.shape[0]))
    finally:
        capture.release()


def _open_live(source: str, size: Size | None) -> tuple[Iterator[Photo], str]:
    """Its photos, and the stem of their names."""
    if csi.is_csi(source):
        return _camera_photos(csi.open_camera(source)), "csi"
    if stream := _STREAM.match(source):
        return _stream_photos(stream[0].lower() + source[stream.end() :].strip()), "stream"
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # Older releases have it at the top.
    number = _camera_number(source)
    if number is None or not (capture := cv2.VideoCapture(number)).isOpened():
        raise InputError("no such camera, or it is in use")
    if size:  # The driver takes the nearest size that it has.
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
    return _camera_photos(capture), f"camera{number}"


def live_frames(source: str, size: Size | None = None) -> Iterator[Frame]:
    """Until the camera or stream stops, which is an error. `size` is asked of a USB camera."""
    (photos, stem), start = _open_live(source, size), time.monotonic()
    for index, photo in zip(count(), photos):
        seconds = time.monotonic() - start
        yield Frame(
            redact(source), f"{stem}_{index:06d}", photo, index=index, time_s=seconds, live=True
        )
    raise InputError("it stopped sending frames")
