"""A Jetson's CSI cameras, through GStreamer: csi://0, or csi://0?size=1920x1080&fps=30&flip=2."""

import re
import threading
from urllib.parse import parse_qsl

import cv2

from kanedge.errors import InputError, how_to_repair_jetson

_SOURCE = re.compile(r"csi://(\d{1,2})/?(?:\?(.*))?", re.IGNORECASE | re.ASCII)
_SETTINGS = {"size": r"[1-9]\d{1,3}x[1-9]\d{1,3}", "fps": r"[1-9]\d{0,2}", "flip": r"[0-7]"}
_DEFAULTS = {"size": "1280x720", "fps": "30", "flip": "0"}
OPEN_SECONDS = 15
NO_GSTREAMER = (
    "this OpenCV has no GStreamer, which CSI cameras need, and JetPack's has. "
    + how_to_repair_jetson()
)


def is_csi(source: str) -> bool:
    return source.lower().startswith("csi://")


def has_gstreamer() -> bool:
    return bool(cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER))


def pipeline(source: str) -> str:
    """Only checked numbers reach it, since a pipeline can read and write any file."""
    match = _SOURCE.fullmatch(source)
    given = _DEFAULTS | dict(parse_qsl(match[2] or "", keep_blank_values=True) if match else ())
    if not match or not all(
        key in _SETTINGS and re.fullmatch(_SETTINGS[key], value, re.ASCII)
        for key, value in given.items()
    ):
        raise InputError(
            "a CSI camera is csi://NUMBER, with size=WxH, fps=N or flip=0 to 7 as its query"
        )
    width, height = given["size"].split("x")
    stages = [
        f"nvarguscamerasrc sensor-id={int(match[1])}",
        f"video/x-raw(memory:NVMM),width={width},height={height},framerate={given['fps']}/1",
        f"nvvidconv flip-method={given['flip']}",
        "video/x-raw,format=BGRx",  # The Jetson's converter makes nothing of three bytes.
        "videoconvert",
        "video/x-raw,format=BGR",
        "appsink drop=true max-buffers=1 sync=false",
    ]
    return " ! ".join(stages)


def open_camera(source: str) -> cv2.VideoCapture:
    stages = pipeline(source)
    if not has_gstreamer():
        raise InputError(NO_GSTREAMER)
    # OpenCV 4.6 waits for ever on a pipeline that cannot start, and takes no timeout.
    opened: list[cv2.VideoCapture] = []
    opening = threading.Thread(
        target=lambda: opened.append(cv2.VideoCapture(stages, cv2.CAP_GSTREAMER)), daemon=True
    )
    opening.start()
    opening.join(OPEN_SECONDS)
    if not opened or not opened[0].isOpened():
        raise InputError(
            "no such CSI camera, or it is in use, or it has no such size and rate. "
            "If it is plugged in, run: sudo systemctl restart nvargus-daemon"
        )
    return opened[0]
