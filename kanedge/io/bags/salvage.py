"""MCAP and ROS 1 files that rosbags refuses, read record by record without their summary.

Both formats hold messages in chunks, and follow each chunk with the times of its messages.
"""

import mmap
import re
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from kanedge.io.bags.compression import inflated
from kanedge.io.bags.messages import Message, Topic

Buffer = bytes | mmap.mmap
_BROKEN = (struct.error, ValueError, LookupError)
_BLANK = bytes(512)


@dataclass
class Chunk:
    content: bytes


@dataclass
class Index:
    channel: int
    times_ns: list[int]


@dataclass
class Channel:
    id: int
    topic: Topic


@dataclass
class Data:
    channel: int
    recorded_ns: int
    content: bytes | None


class Closing:
    """What a recorder writes when it stops in good order."""


class Gap:
    """Bytes that are no record."""


Value = Chunk | Index | Channel | Data | Closing | Gap | None


class Record(NamedTuple):
    end: int
    """Beyond the buffer, for a chunk that was cut."""
    value: Value


class Format(Protocol):
    magic: bytes
    chunk_start: re.Pattern[bytes]

    def record(self, buffer: Buffer, at: int, end: int) -> Record:
        """Raises one of `_BROKEN` where there is none, or `EOFError` for one that was cut."""


def _text(body: bytes, at: int) -> tuple[bytes, int]:
    """Both formats put 32 bits of length before text."""
    end = at + 4 + struct.unpack_from("<I", body, at)[0]
    return body[at + 4 : end], end


def _type_name(stored: bytes) -> str:
    """As ROS 2 spells it."""
    return stored.decode().replace("/msg/", "/").replace("/", "/msg/")


@dataclass
class Mcap:
    magic = b"\x89MCAP0\r\n"
    chunk_start = re.compile(
        rb"\x06.{4}\0{4}.{20}\0{4}.{4}(\0{4}[^\0]|\0{5}[^\0]|\x04\0{3}zstd|\x03\0{3}lz4)", re.DOTALL
    )
    _types: dict[int, str] = field(default_factory=dict)

    def record(self, buffer: Buffer, at: int, end: int) -> Record:
        if at + 9 > end:
            raise EOFError
        code, size = struct.unpack_from("<BQ", buffer, at)
        if not code or 0x10 <= code < 0x80 or not 0 < size < 1 << 32:
            raise ValueError
        body = buffer[at + 9 : min(at + 9 + size, end)]
        if len(body) < size and (code != 6 or len(body) < 48):
            raise EOFError
        return Record(at + 9 + size, self._value(code, body, len(body) == size))

    def _value(self, code: int, body: bytes, whole: bool) -> Value:
        (key,) = struct.unpack_from("<H", body)
        if code == 3:
            self._types[key] = _type_name(_text(body, 2)[0])
        elif code == 4:
            type_name = self._types.get(struct.unpack_from("<H", body, 2)[0], "")
            return Channel(key, Topic(_text(body, 4)[0].decode(), type_name))
        elif code == 5:
            return Data(key, struct.unpack_from("<Q", body, 6)[0], body[22:])
        elif code == 6:
            (stated,), (compression, at) = struct.unpack_from("<I", body, 24), _text(body, 28)
            content = inflated(body[at + 8 :], compression.decode())
            return Chunk(b"" if whole and stated and zlib.crc32(content) != stated else content)
        elif code == 7:
            return Index(key, [ns for ns, _ in struct.iter_unpack("<QQ", _text(body, 2)[0])])
        return Closing() if code == 2 else None


class Ros1:
    magic = b"#ROSBAG V2.0\n"
    chunk_start = re.compile(
        rb"[()]\0{3}(.\0{3}(op=\x05|compression=(none|bz2|lz4)|size=.{4})){3}", re.DOTALL
    )

    @staticmethod
    def _fields(header: bytes) -> dict[bytes, bytes]:
        fields, at = {}, 0
        while at < len(header):
            pair, at = _text(header, at)
            name, value = pair.split(b"=", 1)
            fields[name] = value
        return fields

    def record(self, buffer: Buffer, at: int, end: int) -> Record:
        if (length := int.from_bytes(buffer[at : at + 4], "little")) > 1 << 16:
            raise ValueError
        if (start := at + 8 + length) > end:
            raise EOFError
        fields = self._fields(buffer[at + 4 : start - 4])
        code, (size,) = fields[b"op"][0], struct.unpack_from("<I", buffer, start - 4)
        if code == 5:
            # A chunk's size is filled in when it is closed.
            stop = start + size if size else end + 1
            compression = fields[b"compression"].decode()
            return Record(stop, Chunk(inflated(buffer[start : min(stop, end)], compression)))
        if start + size > end:
            raise EOFError
        return Record(start + size, self._value(code, fields, buffer[start : start + size]))

    def _value(self, code: int, fields: dict[bytes, bytes], body: bytes) -> Value:
        key = int.from_bytes(fields.get(b"conn", b""), "little")
        if code == 2:
            seconds, ns = struct.unpack("<II", fields[b"time"])
            return Data(key, seconds * 10**9 + ns, body)
        if code == 4:
            return Index(key, [s * 10**9 + ns for s, ns, _ in struct.iter_unpack("<III", body)])
        if code == 7:
            type_name = _type_name(self._fields(body)[b"type"])
            return Channel(key, Topic(fields[b"topic"].decode(), type_name))
        return Closing() if code == 6 else None


def _written(file: mmap.mmap) -> int:
    """A power cut can leave zeros where the last writes should be."""
    end = len(file)
    while end >= len(_BLANK) and file[end - len(_BLANK) : end] == _BLANK:
        end -= len(_BLANK)
    start = max(0, end - len(_BLANK))
    return end if end == len(file) else start + len(file[start:end].rstrip(b"\0"))


class Salvage:
    def __init__(self, path: Path, kind: Format, stack: ExitStack) -> None:
        with path.open("rb") as file:
            self._file = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        self._kind, self.faults = kind, list[str]()
        self._topics: dict[int, Topic] = {}
        channels, times = Counter[int](), []
        for group in self._groups():
            channels.update(data.channel for data in group)
            times += [data.recorded_ns for data in group[:1]]
        self.counts, self.start_ns = Counter[Topic](), min(times, default=0)
        for key, topic in self._topics.items():
            self.counts[topic] += channels[key]

    def _note(self, fault: str) -> None:
        if fault not in self.faults:
            self.faults.append(fault)

    def _top_records(self) -> Iterator[Value]:
        at, end, closed = len(self._kind.magic), _written(self._file), False
        while at < end and not (closed and self._file[at : at + 9] == self._kind.magic):
            try:
                record = self._kind.record(self._file, at, end)
            except (EOFError, *_BROKEN) as error:
                closed = False
                if not (found := self._kind.chunk_start.search(self._file, at + 1)):
                    yield None if isinstance(error, EOFError) else Gap()
                    break
                self._note("damaged, and messages may be missing")
                yield Gap()
                at = found.start()
            else:
                yield record.value
                at, closed = record.end, isinstance(record.value, Closing)
        if not closed:
            self._note("cut short, as by a power cut, and its end is missing")

    def _unpacked(self, content: bytes) -> tuple[list[Data], bool]:
        """A chunk's messages, and whether that is all of them."""
        found, at = list[Data](), 0
        while at < len(content):
            try:
                at, value = self._kind.record(content, at, len(content))
            except EOFError:
                return found, False
            except _BROKEN:
                return found[:-1], False  # The damage began in the message before.
            if isinstance(value, Channel):
                self._topics[value.id] = value.topic
            elif isinstance(value, Data):
                found.append(value)
        return found, bool(content)

    def _groups(self) -> Iterator[list[Data]]:
        """The messages of each chunk by time, with those that only its index still knows."""
        group, accounted = list[Data](), True
        previous: Value = None
        for value in self._top_records():
            if isinstance(value, Gap) and isinstance(previous, Chunk | Data) and group:
                group[-1].content = None  # The damage may have begun in it.
            previous = value
            if isinstance(value, Channel):
                self._topics[value.id] = value.topic
            elif isinstance(value, Index):
                read = Counter(data.recorded_ns for data in group if data.channel == value.channel)
                lost = Counter(value.times_ns) - read
                group += [Data(value.channel, ns, None) for ns in lost.elements()]
                accounted = True
            elif value:
                if not accounted:
                    self._note("damaged, and messages may be missing")
                yield sorted(group, key=lambda data: data.recorded_ns)
                group, accounted = [value] if isinstance(value, Data) else [], True
                if isinstance(value, Chunk):
                    group, accounted = self._unpacked(value.content)
        yield sorted(group, key=lambda data: data.recorded_ns)

    def messages(self, topics: Collection[Topic]) -> Iterator[Message]:
        for group in self._groups():
            for data in group:
                if (topic := self._topics.get(data.channel)) and topic in topics:
                    yield Message(topic, data.recorded_ns, data.content)
