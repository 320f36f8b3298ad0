"""A table that the terminal and a page both show."""

from collections.abc import Sequence
from typing import NamedTuple


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]


def table_row(name: str, values: tuple[float | None, ...]) -> list[str | float | None]:
    """Counts are shown whole."""
    return [name, *(str(value) if isinstance(value, int) else value for value in values)]
