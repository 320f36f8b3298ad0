"""What the forwarder needs of a PACS, whichever protocol reaches it."""

from contextlib import AbstractContextManager
from typing import Protocol

from kanedge.cart.outgoing import Kind
from kanedge.io.queue import Item

DUPLICATE = 0x0111


class Refused(Exception):
    """The PACS answered, and did not store the object."""


class NoAnswer(Exception):
    """The PACS took the call, and then stalled or broke off at an object."""


class Upload(Protocol):
    kinds: set[Kind]
    """Those that the PACS takes."""
    commits: bool
    """Whether it offers storage commitment."""

    def store(self, item: Item) -> None:
        """Raises `Refused`, `NoAnswer` or `Unreachable` unless the PACS has stored it."""


class Archive(Protocol):
    def connect(self) -> AbstractContextManager[Upload]:
        """Raises `Unreachable` if the PACS is down."""
