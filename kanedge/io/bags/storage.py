"""A bag's storage files, each opened by what it holds. Its metadata.yaml is often wrong or gone."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rosbags import rosbag1
from rosbags.rosbag2.storage_mcap import McapReader

from kanedge.errors import InputError
from kanedge.io.bags import compression, sqlite
from kanedge.io.bags.messages import Message, Storage, Topic
from kanedge.io.bags.salvage import Format, Mcap, Ros1, Salvage


class _Indexed:
    """Read by rosbags, until it meets damage."""

    def __init__(self, path: Path, kind: Format, stack: ExitStack) -> None:
        self._salvage = lambda: Salvage(path, kind, stack)
        reader: Any = rosbag1.Reader(path) if isinstance(kind, Ros1) else McapReader(path)
        reader.open()
        self._reader = stack.enter_context(closing(reader))
        self.start_ns = (reader if isinstance(kind, Ros1) else reader.metadata).start_time
        self.counts, self.faults = Counter[Topic](), list[str]()
        for connection in reader.connections:
            self.counts[_topic(connection)] += connection.msgcount

    def messages(self, topics: Collection[Topic]) -> Iterator[Message]:
        connections = [c for c in self._reader.connections if _topic(c) in topics]
        given, held = Counter[int](), list[Message]()
        try:
            for connection, ns, content in (
                self._reader.messages(connections) if connections else ()
            ):
                # A message waits for the next, as damage to that one's start began in it.
                given.update(message.recorded_ns for message in held)
                yield from held
                held = [Message(_topic(connection), ns, content)]
            if given.total() + len(held) < sum(self.counts[topic] for topic in topics):
                raise EOFError("the summary lists more")
            yield from held
        except Exception:  # It passes on the errors of each decompressor.
            salvage = self._salvage()
            self.faults = salvage.faults
            for message in salvage.messages(topics):
                given[message.recorded_ns] -= 1
                if given[message.recorded_ns] < 0:
                    yield message


def _topic(connection: Any) -> Topic:
    return Topic(connection.topic, connection.msgtype)


def open_storage(path: Path, stack: ExitStack) -> tuple[Storage, bool]:
    """The storage, and whether its messages are ROS 1's."""
    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(compression.ZSTD_MAGIC) and path.suffix != ".plain":
        plain = Path(stack.enter_context(TemporaryDirectory()), f"{path.stem}.plain")
        whole = compression.unpack(path, plain)
        storage, ros1 = open_storage(plain, stack)
        storage.faults += ["cut short or damaged"] * (not whole and not storage.faults)
        return storage, ros1
    if start.startswith(sqlite.MAGIC):
        try:
            return sqlite.Database(path, stack), False
        except sqlite3.DatabaseError as error:
            raise InputError(f"not a readable ROS bag: {error}") from None
    kinds: tuple[Format, ...] = Mcap(), Ros1()
    if not (kind := next((kind for kind in kinds if start.startswith(kind.magic)), None)):
        raise InputError("not a readable ROS bag" + ": the file is empty" * (not start))
    ros1 = isinstance(kind, Ros1) or b"ros1" in start  # An MCAP starts with its profile.
    try:
        return _Indexed(path, kind, stack), ros1
    except Exception:
        return Salvage(path, kind, stack), ros1
