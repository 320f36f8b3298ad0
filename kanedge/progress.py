"""Progress bars and messages. They go to standard error, so that results can be piped."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")

# File and class names are users' text, so nothing printed is read as markup.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def working(label: str) -> AbstractContextManager[object]:
    """A spinner, for a step whose length is unknown."""
    return console.status(label) if console.is_terminal else nullcontext()


def tracked(items: Sequence[T], label: str) -> Iterable[T]:
    return track(items, label, console=console, transient=True, disable=not console.is_terminal)
