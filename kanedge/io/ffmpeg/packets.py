"""A video's packets, with what its container shows to be damaged, lost or cut off."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from kanedge.errors import InputError
from kanedge.io import jpeg
from kanedge.io.ffmpeg.last_frame import is_half_written
from kanedge.io.ffmpeg.matroska import State, elements
from kanedge.io.photos import MAX_PIXELS

# A failed disk or copy leaves zeros. These decoders take them for a picture, though their own
# coding makes no run so long.
_TRUSTING = ("h264", "hevc", "vp8", "vp9", "av1")
_START_CODE = re.compile(rb"\x00{2,3}\x01")
_TS_PACKET_SIZES = {188: 0, 192: 4, 204: 0}  # With the place in each of its sync byte.
_AVI_CHUNK_HEADER = 8


@dataclass(eq=False)
class Packet:
    data: av.Packet
    order: int
    """Of decoding, from 0."""
    time: Fraction
    """Seconds from the start. Where the container has no better, it follows `order`."""
    damaged: bool
    after_loss: bool
    """Packets may be missing just before it."""


def _is_spoilt(content: bytes, codec: str, padded: bool) -> bool:
    """`padded` says that the encoder ends its packets with zeros."""
    if codec == "mjpeg":
        return jpeg.is_damaged(content)
    if codec not in _TRUSTING or (at := content.find(jpeg.ZEROS)) < 0:
        return False
    after = content[at:].lstrip(b"\0")[:1]
    if _START_CODE.match(content):  # Any number of zeros may come before the next start code.
        return after not in (b"", b"\1")
    return bool(after) or not (padded and at)


def _ends_in_whole_packets(transport: Path) -> bool:
    with transport.open("rb") as file:
        file.seek(max(0, transport.stat().st_size - 3 * max(_TS_PACKET_SIZES)))
        end = file.read()
    return any(end[at - 3 * size :: size] == b"GGG" for size, at in _TS_PACKET_SIZES.items())


class Demuxer:
    """Iterate once. `cut` then says whether the video's end is missing."""

    def __init__(self, container: av.container.InputContainer, path: Path | None) -> None:
        covers = av.stream.Disposition.attached_pic
        videos = [s for s in container.streams.video if not s.disposition & covers]
        if not videos or not videos[0].codec_context:
            raise InputError("it holds no video that can be decoded")
        self.stream, self._container, self._path = videos[0], container, path
        codec, self._format = self.stream.codec_context, container.format.name.split(",")[0]
        if codec.width * codec.height > MAX_PIXELS:
            raise InputError(f"its frames are over the limit of {MAX_PIXELS // 10**6} megapixels")
        rates = self.stream.average_rate, self.stream.guessed_rate
        self._bare = bool(container.format.flags & av.format.Flags.no_timestamps.value)
        self.interval = 1 / _exact(next(filter(None, rates[:: -1 if self._bare else 1]), 25))
        self.timed = not self._bare and self._format not in ("avi", "asf", "mpeg")
        """Each packet says when it is shown."""
        self.tells_losses = bool(path) and self._format in ("mov", "matroska", "avi")
        """Otherwise any damage may have taken whole packets with it."""
        self.cut = False
        self.ends_in_loss = False
        """Damage follows the last packet, and may have begun in it."""

    def __iter__(self) -> Iterator[Packet]:
        codec, tick = self.stream.codec_context.codec.canonical_name, _exact(self.stream.time_base)
        origin, time = self.stream.start_time if self.timed else None, -self.interval
        padded, content, key = False, b"", b""
        for order, (data, after_loss) in enumerate(self._checked()):
            stamp = None if self._bare else data.pts if self.timed else data.dts
            if origin is None:
                origin = 0 if after_loss and self._format == "avi" else stamp
            time = time + self.interval if stamp is None else (stamp - origin) * tick
            content = bytes(data)
            padded = padded if order else content.endswith(bytes(4))
            damaged = data.is_corrupt or _is_spoilt(content, codec, padded)
            key = content if data.is_keyframe else key
            yield Packet(data, order, time, damaged, after_loss)
        unsized = self._path and (self._bare or self._format in ("mpegts", "mpeg"))
        if unsized and codec in ("h264", "hevc") and is_half_written(codec, content, key):
            self.cut = self.ends_in_loss = True
        self.ends_in_loss |= self.cut and content.endswith(jpeg.ZEROS)

    def _read(self) -> Iterator[av.Packet]:
        try:
            for data in self._container.demux(self.stream):
                if data.size:
                    self.cut = data.is_corrupt  # The last packet decides.
                    yield data
        except av.FFmpegError:
            self.cut = True

    def _checked(self) -> Iterator[tuple[av.Packet, bool]]:
        """Each packet, and whether any were lost before it."""
        if not self._path:
            return ((data, False) for data in self._read())
        checks = {"matroska": self._matroska, "avi": self._avi, "mpegts": self._transport}
        return checks.get(self._format, self._indexed)(self._path)

    def _matroska(self, path: Path) -> Iterator[tuple[av.Packet, bool]]:
        ahead = elements(path)
        at, state = next(ahead)
        for data in self._read():
            passed = [State.WHOLE]
            while at < (data.pos or 0):
                passed.append(state)
                at, state = next(ahead)
            data.is_corrupt |= passed[-1] is State.ALTERED
            yield data, State.BROKEN in passed
        rest = {state, *(state for _, state in ahead)}
        self.ends_in_loss = State.BROKEN in rest
        self.cut |= self.ends_in_loss or State.CUT in rest

    def _avi(self, _: Path) -> Iterator[tuple[av.Packet, bool]]:
        """FFmpeg times frames by counting those that it finds, and the index knows better."""
        index = {
            entry.pos: (n, entry.timestamp) for n, entry in enumerate(self.stream.index_entries)
        }
        last, stamp = -1, -1
        for data in self._read():
            number, stamp = index.get((data.pos or 0) - _AVI_CHUNK_HEADER, (last + 1, data.dts))
            data.dts = stamp
            yield data, number > last + 1
            last = number
        # Frames that were dropped at the end are counted in the header, and are not in the index.
        self.cut |= last + 1 < len(index) or (len(index) <= last and stamp + 1 < self.stream.frames)

    def _transport(self, path: Path) -> Iterator[tuple[av.Packet, bool]]:
        """A frame's length is not stated, so one that ends with the file may be half written."""
        cut, held = not _ends_in_whole_packets(path), None
        marked = False
        for data in self._read():
            # FFmpeg marks a gap on the packet before the one that has it.
            data.is_corrupt, marked = data.is_corrupt or marked, data.is_corrupt
            if held:
                yield held, False
            held = data
        if held:
            held.is_corrupt |= cut
            yield held, False
        self.cut |= cut

    def _indexed(self, path: Path) -> Iterator[tuple[av.Packet, bool]]:
        for data in self._read():
            yield data, False
        size = path.stat().st_size
        self.cut |= any(entry.pos + entry.size > size for entry in self.stream.index_entries)


def _exact(ratio: Any) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator)
