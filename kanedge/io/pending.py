"""What a file yields besides a `Frame`: one that is yet to be decoded, and one that cannot be."""

from collections.abc import Callable
from dataclasses import dataclass

from kanedge.errors import Failure
from kanedge.io.frames import Frame

Pending = Callable[[], Frame | Failure | None]
"""The part of reading a frame that any thread can do. None is a file to pass over."""


@dataclass(frozen=True)
class BadFrame(Failure):
    """It keeps its number, so that the frames after it keep theirs."""

    frame: int
    time_s: float
