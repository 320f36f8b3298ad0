"""What every kind of storage file is read as."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol


class Topic(NamedTuple):
    name: str
    type: str


class Message(NamedTuple):
    topic: Topic
    recorded_ns: int
    content: bytes | None
    """None where an index lists a message that cannot be read."""


class Storage(Protocol):
    counts: Counter[Topic]
    start_ns: int
    faults: list[str]
    """What is cut off or damaged, beyond the messages with no content. It grows with reading."""

    def messages(self, topics: Collection[Topic]) -> Iterator[Message]:
        """In the order of recording."""
