"""Video files and network streams as pictures."""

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
_OWN_CERTIFICATE = {"tls_verify": "0"}  # Cameras sign their own.
_OVER_TCP = {"rtsp_flags": "prefer_tcp"}
_BY_SCHEME = {
    "http": {},
    "https": _OWN_CERTIFICATE,
    "rtsp": _OVER_TCP,
    "rtsps": _OVER_TCP | _OWN_CERTIFICATE,
}
# Before 19, PyAV refuses a video whose title is not UTF-8.
_LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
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


def stream_pictures(url: str) -> Iterator[Picture]:
    """No error of FFmpeg's is passed on, since they hold the URL and its password."""
    options = _AT_ONCE | _BY_SCHEME[url.partition(":")[0]]
    try:
        container = av.open(url, container_options=options, timeout=_TIMEOUT_S, **_LENIENT)
    except (av.FFmpegError, ValueError):
        raise InputError(
            "the stream cannot be opened. Check the address, the user and the password, "
            "in which / ? # and % are written %2F %3F %23 and %25."
        ) from None
    with closing(container):
        # Each thread holds a frame back.
        yield from Decoder(Demuxer(container, None), min(cores(), 4), live=True)
