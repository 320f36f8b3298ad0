"""A video's frames in order. One that is damaged, or built on damage, has no pixels."""

import math
import threading
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction

import av
import cv2
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from kanedge.arrays import Rgb
from kanedge.errors import InputError
from kanedge.io.colours import ColourSpace, to_srgb
from kanedge.io.ffmpeg.packets import Demuxer, Packet
from kanedge.io.photos import MAX_PIXELS, Photo

_MOST_REORDERED = 16  # frames, by H.264 and HEVC
_THREADED = av.codec.Capabilities.frame_threads | av.codec.Capabilities.auto_threads
_OVERDUE = 8 * _MOST_REORDERED
_LONGEST_GAP = 100_000  # frames. A longer one is a damaged time.
_LONGEST_WAIT = 1200  # frames, for a stream's first key frame
_DAMAGED = "this frame, or one that it is decoded from, is damaged or missing"
_TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.converter = VideoReformatter()  # Setting one up takes longer than a frame does.


_own = _PerThread()


@dataclass(frozen=True)
class Picture:
    index: int
    time_s: float
    frame: av.VideoFrame | None = None
    fault: str | None = _DAMAGED
    """Why there is no `frame`."""

    def photo(self) -> Photo:
        """Upright, and in sRGB. Any thread may call this."""
        assert self.frame
        rgb: Rgb = _own.converter.reformat(self.frame, format="rgb24", threads=1).to_ndarray()
        if (turn := _TURNS.get(self.frame.rotation % 360)) is not None:
            rgb = cv2.rotate(rgb, turn)
        space = ColourSpace(self.frame.color_primaries, self.frame.color_trc)
        return Photo(to_srgb(rgb, space), (rgb.shape[1], rgb.shape[0]), space.doubt)


class Unplaced(Exception):
    """A decoder with several threads met damage, and cannot say in which packet."""


class _Timeline:
    """Gives each frame its number and time, and knows which frames a fault reaches.

    A frame may be built on any that was decoded since the last key frame to be shown.
    """

    def __init__(self, demuxer: Demuxer) -> None:
        self._interval, self._tells_losses = demuxer.interval, demuxer.tells_losses
        self._scrambled = not demuxer.timed and demuxer.stream.codec_context.has_b_frames
        self._faults: list[float] = []
        self._unshown: list[Packet] = []
        self._key = -1
        self._lost_at = -math.inf
        self._index, self._time = 0, -self._interval
        self.start = Fraction(0)

    def expect(self, packet: Packet) -> None:
        if packet.after_loss:
            self.fault(packet.order - 0.5)
            self._lost_at = packet.order
        if not packet.data.is_discard:  # A trimmed file has frames that are only built on.
            self._unshown.append(packet)

    def fault(self, order: float) -> None:
        insort(self._faults, order)
        if not self._tells_losses:
            self._lost_at = max(self._lost_at, order)

    def _reaches(self, order: float) -> bool:
        first = bisect_left(self._faults, self._key)
        return first < len(self._faults) and self._faults[first] <= order

    def _numbered(self, time: Fraction, frame: av.VideoFrame | None) -> Iterator[Picture]:
        time -= self.start
        steps = round((time - self._time) / self._interval) if self._lost_at >= self._key else 1
        for step in range(1, steps if steps < _LONGEST_GAP else 0):
            yield Picture(self._index, float(self._time + step * self._interval))
            self._index += 1
        yield Picture(self._index, float(time), frame, None if frame else _DAMAGED)
        self._index, self._time = self._index + 1, time

    def _give_up(self, packets: list[Packet]) -> Iterator[Picture]:
        """Some packets hold no frame of their own, such as second fields, and are no loss."""
        gone = set(packets)
        self._unshown = [packet for packet in self._unshown if packet not in gone]
        for packet in sorted(packets, key=lambda packet: packet.time):
            if self._reaches(packet.order + self._scrambled * _MOST_REORDERED):
                yield from self._numbered(packet.time, None)

    def show(self, packet: Packet, frame: av.VideoFrame) -> Iterator[Picture]:
        whole = frame.pict_type not in (PictureType.P, PictureType.B)
        key = whole and (frame.key_frame or packet.data.is_keyframe)
        # With no times, a frame's place depends on the frames that are decoded after it.
        reach = packet.order + self._scrambled * _MOST_REORDERED
        if packet.order in self._faults if key else self._reaches(reach):
            return
        if packet not in self._unshown:
            return
        if self._scrambled and not key:
            first = min(self._unshown, key=lambda other: other.time)
            first.time, packet.time = packet.time, first.time
        self._unshown.remove(packet)
        stale = packet.order - (0 if key else 2 * _MOST_REORDERED)
        yield from self._give_up(
            [
                other
                for other in self._unshown
                if other.order < stale or (other.time < packet.time and self._reaches(other.order))
            ]
        )
        yield from self._numbered(packet.time, frame)
        if key:
            self._key = packet.order

    def overdue(self, packet: Packet) -> Iterator[Picture]:
        """Damage is told as it goes on, since a stream may never send another key frame."""
        if self._unshown and (oldest := self._unshown[0]).order < packet.order - _OVERDUE:
            old = (p for p in self._unshown if p.order < packet.order - _OVERDUE // 2)
            yield from self._give_up([p for p in old if p.time <= oldest.time])

    def finish(self) -> Iterator[Picture]:
        return self._give_up(self._unshown)

    def lose_end(self) -> None:
        self._lost_at = math.inf


class Decoder:
    """Iterate once. With several `threads` it raises `Unplaced` at damage, unless it is `live`."""

    def __init__(self, demuxer: Demuxer, threads: int, live: bool = False) -> None:
        self._demuxer, self._timeline, self._live = demuxer, _Timeline(demuxer), live
        self._codec = codec = demuxer.stream.codec_context
        threaded = codec.codec.capabilities & _THREADED
        self._threads = codec.thread_count = threads if threaded else 1
        codec.thread_type = "FRAME"
        # H.264 marks what it conceals, and would explode at the odd notes that cameras add.
        checks = "crccheck" if codec.name == "h264" else "crccheck+bitstream+explode"
        codec.options = {"err_detect": checks, "max_pixels": str(MAX_PIXELS)}
        self._fed: dict[int, Packet] = {}
        self._held: deque[tuple[Packet, av.VideoFrame]] = deque()
        self._key: Packet | None = None
        self._last: Packet | None = None

    def __iter__(self) -> Generator[Picture, None, None]:
        first = None
        for packet in self._demuxer:
            if packet.data.is_keyframe:
                self._key = packet
            if not first and (self._key or packet.after_loss or packet.damaged):
                first = packet
                if packet.order and packet is self._key and not packet.after_loss:
                    self._timeline.start = packet.time
            if self._live and not first and packet.order > _LONGEST_WAIT:
                raise InputError("it has sent no key frame to start from")
            # A video that was cut from a longer one starts with frames that it cannot build.
            if first and not (first is self._key and self._leads(packet)):
                self._feed(packet)
                yield from self._release(_MOST_REORDERED)
                yield from self._timeline.overdue(packet)
        if self._demuxer.ends_in_loss:
            self._blame_last()
        if self._demuxer.cut:
            self._timeline.lose_end()
        self._decode(None)
        yield from self._release(0)
        yield from self._timeline.finish()

    def _leads(self, packet: Packet) -> bool:
        """It is shown before the key frame that it follows, and only such frames build on it."""
        return bool(self._key and packet.order > self._key.order and packet.time < self._key.time)

    def _blame(self, packet: Packet) -> None:
        self._fed.pop(packet.order, None)
        leads = self._key and self._leads(packet)
        self._timeline.fault(self._key.order - 0.5 if self._key and leads else packet.order)

    def _blame_last(self) -> None:
        """Damage that took a packet's start began in the one before, where it may not show."""
        if self._last and self._codec.name != "mjpeg":
            self._blame(self._last)

    def _feed(self, packet: Packet) -> None:
        self._timeline.expect(packet)
        if packet.after_loss:
            self._blame_last()
        if packet.damaged:
            self._blame(packet)
        else:
            if not packet.data.is_discard:
                self._fed[packet.order] = packet
            self._fed.pop(packet.order - 4 * _MOST_REORDERED, None)
            packet.data.pts = packet.order  # Its frame comes back with this.
            self._decode(packet)
        self._last = packet

    def _decode(self, packet: Packet | None) -> None:
        try:
            frames = self._codec.decode(packet.data if packet else None)
        except av.FFmpegError:
            if self._threads > 1 and not self._live:
                raise Unplaced from None
            for suspect in [packet] if packet and self._threads == 1 else list(self._fed.values()):
                self._blame(suspect)
            self._blame_last()
            return
        for frame in frames:
            if source := self._fed.pop(frame.pts, None):
                self._held.append((source, frame))
                if frame.is_corrupt:
                    self._blame(source)

    def _release(self, most_held: int) -> Iterator[Picture]:
        """A frame waits for those that it may be built on, which can be shown after it."""
        while self._held:
            if most_held and not self._live and self._held[0][0] is self._last:
                return
            if min(self._fed, default=math.inf) < self._held[0][0].order:
                if len(self._held) <= most_held:
                    return
                del self._fed[min(self._fed)]
            else:
                yield from self._timeline.show(*self._held.popleft())
