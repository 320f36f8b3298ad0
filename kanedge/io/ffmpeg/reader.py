"""Video files and network streams as pictures."""

import errno
import os
import ssl
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import av

from kanedge.errors import InputError
from kanedge.io.ffmpeg.packets import Demuxer
from kanedge.io.ffmpeg.pictures import Decoder, Picture, Unplaced
from kanedge.io.prefetch import cores

# FFmpeg would also open a playlist, and whatever that names.
_FORMATS = "mov,matroska,avi,mpeg,mpegts,mpegvideo,flv,asf,ogg,mxf,dv,dhav,ivf,yuv4mpegpipe"
_BARE = "h264,hevc,m4v,obu,mjpeg,mpjpeg,jpeg_pipe"
# FFmpeg would first study seconds of a stream, and every frame would come that late.
_AT_ONCE = {"analyzeduration": "100000", "fpsprobesize": "0"}
_RTSP = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
# Before 19, PyAV refuses a video whose title is not UTF-8.
_LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
_UNTRUSTED = (
    "the stream cannot be opened. Check the address, and that its certificate names that address "
    "and is in date. If the camera signed its own, set KANEDGE_STREAM_CA_FILE to a copy of it."
)
_TIMEOUT_S = 10
_MOST_THREADS = 8


def _open_file(path: Path) -> av.container.InputContainer:
    with path.open("rb") as file:
        start = file.read(12)
    try:
        allowed = {"format_whitelist": f"{_FORMATS},{_BARE}"}
        return av.open(str(path.resolve()), container_options=allowed, **_LENIENT)
    except av.FFmpegError:
        if start[4:8] == b"ftyp":
            cause = "the video is cut short or damaged: its index is missing, so none can be read"
        else:
            cause = "not a readable video" if start else "the file is empty"
        raise InputError(cause) from None


def _decoded(path: Path, threads: int) -> Iterator[Picture]:
    with _open_file(path) as container:
        demuxer, last = Demuxer(container, path), None
        for picture in Decoder(demuxer, threads):
            if last:
                yield last
            last = picture
    if not last:
        raise InputError("not a readable video: it has no whole frame")
    if demuxer.cut and last.fault:
        yield replace(last, fault="the video is cut short, and this frame is not whole")
        return
    yield last
    if demuxer.cut:
        raise InputError(f"the video is cut short after frame {last.index}, at {last.time_s:.2f} s")


def file_pictures(path: Path) -> Iterator[Picture]:
    """Raises `InputError` after the last one, if the file was cut short."""
    # One more than there are cores, since a frame's thread waits for the frames that it needs.
    given, threads = 0, min(cores() + 1, _MOST_THREADS) if cores() > 1 else 1
    try:
        for picture in _decoded(path, threads):
            yield picture
            given += 1
    except Unplaced:
        yield from islice(_decoded(path, 1), given, None)


def _tls_options() -> dict[str, str]:
    """For a plain stream too, which may be redirected to a secure one."""
    if os.environ.get("KANEDGE_STREAM_INSECURE") == "1":
        return {"tls_verify": "0"}
    if (given := os.environ.get("KANEDGE_STREAM_CA_FILE")) and not os.path.isfile(given):
        raise InputError(f"KANEDGE_STREAM_CA_FILE is {given}, and there is no such file")
    # PyAV's wheels look for the system's certificates only where Red Hat keeps them.
    system = ssl.get_default_verify_paths()
    files = given, system.cafile, f"{system.capath}/ca-certificates.crt"
    trusted = next((file for file in files if file and os.path.isfile(file)), None)
    return {"tls_verify": "1"} | ({"ca_file": trusted} if trusted else {})


def stream_pictures(url: str) -> Iterator[Picture]:
    """No error of FFmpeg's is passed on, since they hold the URL and its password."""
    options = _AT_ONCE | _tls_options() | (_RTSP if url.startswith("rtsp") else {})
    warnings.filterwarnings("ignore", "The demuxer did not use")  # TLS's, for a plain stream.
    try:
        container = av.open(url, container_options=options, timeout=_TIMEOUT_S, **_LENIENT)
    except (av.FFmpegError, ValueError) as error:
        # This is all that TLS ever says, and a name that cannot be looked up gives it too.
        if url.startswith(("https", "rtsps")) and getattr(error, "errno", None) == errno.EIO:
            raise InputError(_UNTRUSTED) from None
        raise InputError(
            "the stream cannot be opened. Check the address, the user and the password, "
            "in which / ? # and % are written %2F %3F %23 and %25."
        ) from None
    with closing(container):
        demuxer = Demuxer(container, None)
        # Or sound that goes on after the video has stopped would keep the timeout from ending it.
        for other in (s for s in container.streams if s.index != demuxer.stream.index):
            other.discard = av.stream.Discard.all
        # Each thread holds a frame back.
        yield from Decoder(demuxer, min(cores(), 4), live=True)
