"""A cine loop whose pixel data is one MPEG-4 (H.264) stream."""

import io
import re
from bisect import bisect_right
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, islice
from typing import Any, BinaryIO

import av
from av.bitstream import BitStreamFilterContext

from kanedge.arrays import Array, Size
from kanedge.io.ffmpeg.packets import Demuxer, Packet
from kanedge.io.ffmpeg.pictures import Decoder

# A bare stream, MP4 or a transport stream. FFmpeg would also open a playlist, and what it names.
_ALLOWED = {"format_whitelist": "h264,mov,mpegts", "codec_whitelist": "h264"}
_IDR = re.compile(rb"\x00\x00\x01[\x25\x45\x65]")  # No later picture refers back past one.


class _Joined(io.BufferedIOBase):
    """The fragments of a file, read as one stream."""

    def __init__(self, file: BinaryIO, fragments: Sequence[range]) -> None:
        self._file, self._fragments, self._at = file, fragments, 0
        self._starts = [0, *accumulate(map(len, fragments))]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._starts[-1])[whence])
        return self._at

    def read(self, size: int | None = -1) -> bytes:
        end = self._starts[-1] if size is None or size < 0 else self._at + size
        parts = []
        while self._at < min(end, self._starts[-1]):
            index = bisect_right(self._starts, self._at) - 1
            wanted = self._fragments[index][self._at - self._starts[index] :][: end - self._at]
            self._file.seek(wanted.start)
            parts.append(self._file.read(len(wanted)))
            self._at += len(wanted)
        return b"".join(parts)


class _Tail(Demuxer):
    """The packets from `entry` on."""

    def __init__(self, container: av.container.InputContainer, entry: int) -> None:
        super().__init__(container, None)
        self._entry = entry

    def __iter__(self) -> Iterator[Packet]:
        return islice(super().__iter__(), self._entry, None)


@contextmanager
def _opened(file: BinaryIO, fragments: Sequence[range], entry: int) -> Iterator[Demuxer]:
    joined: Any = _Joined(file, fragments)
    try:
        with av.open(joined, "r", container_options=_ALLOWED) as container:
            yield _Tail(container, entry)
    except av.FFmpegError as error:  # Some are an OSError, which would pass for the disk's fault.
        raise ValueError(type(error).__name__) from None


def _entry(demuxer: Demuxer, first: int, frames: int) -> int:
    """The last frame up to `first` at which decoding can start.

    Seeking by time is not exact, so packets are counted. That needs each to be one frame.
    """
    delimited, entry, count = BitStreamFilterContext("h264_mp4toannexb", demuxer.stream), 0, 0
    for packet in demuxer:
        if packet.data.is_discard:
            return 0
        if packet.data.is_keyframe and packet.order <= first:
            found = any(_IDR.search(bytes(part)) for part in delimited.filter(packet.data))
            entry = packet.order if found else entry
        count += 1
    return entry if count == frames else 0


def decode(
    file: BinaryIO, fragments: Sequence[range], size: Size, frames: int, first: int
) -> Generator[Array, None, None]:
    """RGB frames from `first` on, of a stream that should have `frames` of `size`."""
    with _opened(file, fragments, 0) as demuxer:
        entry = _entry(demuxer, first, frames) if first else 0
    with _opened(file, fragments, entry) as demuxer:
        for index, picture in enumerate(Decoder(demuxer, 1), entry):
            if picture.fault:
                raise ValueError(picture.fault)
            if index >= first:
                if (photo := picture.photo()).size != size:
                    raise ValueError("the frame's size is not the header's")
                yield photo.rgb
    raise ValueError("the stream has fewer frames than the header says")
