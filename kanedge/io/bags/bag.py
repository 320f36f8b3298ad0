"""A bag's storage files as one recording."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from kanedge.errors import InputError
from kanedge.io.bags.compression import ZSTD_MAGIC, inflated
from kanedge.io.bags.messages import Message, Storage, Topic
from kanedge.io.bags.storage import open_storage

_LISTED = re.compile(
    r"""^\s*- ["']?(?:.*/)?([^/:\n]+\.(?:mcap|db3)(?:\.zstd)?)["']?\s*$""", re.MULTILINE
)


@cache
def _deserializer(ros1: bool) -> Any:
    """Images, fixes and odometry are laid out alike in every release, so a bag need not say how."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    return store.deserialize_ros1 if ros1 else store.deserialize_cdr


def _missing(folder: Path, parts: list[Path]) -> list[str]:
    listed = _LISTED.findall((folder / "metadata.yaml").read_text(errors="replace"))
    present = {part.name.removesuffix(".zstd") for part in parts}
    return [name for name in listed if name.removesuffix(".zstd") not in present]


class Bag:
    def __init__(self, path: Path, parts: list[Path], stack: ExitStack) -> None:
        self._storages: dict[str, Storage] = {}
        self._faults = (
            [f"{name} is missing" for name in _missing(path, parts)] if path.is_dir() else []
        )
        for part in parts:
            try:
                storage, self._ros1 = open_storage(part, stack)
            except InputError as error:
                if part == path:
                    raise
                self._faults.append(f"{part.name}: {error}")
            else:
                self._storages["the bag" if len(parts) == 1 else part.name] = storage
        filled = [storage for storage in self._storages.values() if storage.counts.total()]
        self.counts = sum((storage.counts for storage in filled), Counter[Topic]())
        self.start_ns = min((storage.start_ns for storage in filled), default=0)

    def faults(self) -> list[str]:
        return self._faults + [
            f"{name} is {fault}" for name, part in self._storages.items() for fault in part.faults
        ]

    def messages(self, topics: Collection[Topic]) -> Iterator[Message]:
        for storage in self._storages.values():
            yield from storage.messages(topics)

    def parse(self, message: Message) -> Any:
        """Any thread may call this."""
        content = message.content
        if not isinstance(content, bytes | memoryview):
            raise InputError("its part of the bag is damaged")
        if not self._ros1 and content[:4] == ZSTD_MAGIC:
            content = inflated(content, "zstd")
        try:
            return _deserializer(self._ros1)(content, message.topic.type)
        except (SerdeError, ValueError, IndexError, AssertionError):
            raise InputError("the message is damaged") from None
