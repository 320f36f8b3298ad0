"""A cine loop whose pixel data is one MPEG-4 (H.264) stream."""

import io
from bisect import bisect_right
from collections.abc import Generator, Sequence
from itertools import accumulate
from typing import Any, BinaryIO

import av
from pydicom import uid

from kanedge.arrays import Array, Size

SYNTAXES = (
    uid.MPEG4HP41,
    uid.MPEG4HP41F,
    uid.MPEG4HP41BD,
    uid.MPEG4HP41BDF,
    uid.MPEG4HP422D,
    uid.MPEG4HP422DF,
)
# A bare stream, MP4 or a transport stream. FFmpeg would also open a playlist, and what it names.
_ALLOWED = {"format_whitelist": "h264,mov,mpegts", "codec_whitelist": "h264"}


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


def decode(
    file: BinaryIO, fragments: Sequence[range], size: Size, first: int
) -> Generator[Array, None, None]:
    """RGB frames from `first` on. It decodes its way there, since seeking is not exact."""
    stream: Any = _Joined(file, fragments)
    try:
        with av.open(stream, "r", container_options=_ALLOWED) as container:
            video = container.streams.video[0]
            # FFmpeg would hide damage behind a picture that it has made up.
            video.codec_context.options = {"err_detect": "explode"}
            video.codec_context.thread_count = 1
            for index, frame in enumerate(container.decode(video)):
                if frame.is_corrupt or (frame.width, frame.height) != size:
                    raise ValueError("the frame is damaged, or its size is not the header's")
                if index >= first:
                    yield frame.to_ndarray(format="rgb24")
    except av.FFmpegError as error:  # Some are an OSError, which would pass for the disk's fault.
        raise ValueError(type(error).__name__) from None
    raise ValueError("the stream has fewer frames than the header says")
