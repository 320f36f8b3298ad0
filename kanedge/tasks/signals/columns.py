"""Which columns of a table hold samples, and which hold labels, times and notes."""

import re
from itertools import takewhile
from pathlib import Path

import numpy as np

from kanedge.errors import InputError
from kanedge.tasks.signals.spec import SHORTEST
from kanedge.tasks.signals.text import MOST_OTHER_COLUMNS, Table

_MOST_LABELS = 16
_LABEL = re.compile(r"labels?|class|target|category|annotation|diagnosis|y")
_INDEX = re.compile(r"|unnamed: 0|index|(.*[ _])?id|patient|subject|record|name|date|time(stamp)?")
_MARKER = re.compile(r"labels?|class|annotations?|markers?|events?|(patient|subject)([ _]?id)?")


class Column:
    def __init__(self, table: Table, index: int) -> None:
        self.index, self.name = index, table.header[index] if table.header else "?"
        self.named_as_index = bool(_INDEX.fullmatch(self.name))
        self.values, self.words = table.values[:, index], table.words.get(index, {})
        self.numbers = self.values[np.isfinite(self.values)]
        self.is_numeric = len(self.numbers) >= max(1, len(self.words))

    def rises(self) -> bool:
        steps = np.diff(self.numbers)
        return len(steps) > 1 and bool((steps >= 0).all() and np.mean(steps > 0) > 0.9)

    def holds_labels(self) -> bool:
        """Whether it has only a few different words, or small whole numbers."""
        if not self.is_numeric:
            return 0 < len(set(self.words.values())) <= _MOST_LABELS
        codes = np.unique(self.numbers)
        return len(codes) <= _MOST_LABELS and not (codes % 1).any() and abs(codes).max() < 100


def recording_columns(path: Path, table: Table) -> tuple[Column, list[Column]]:
    """The column of samples, and those of times. The rest are notes, markers and rare events."""
    columns = [c for i in range(table.values.shape[1]) if (c := Column(table, i)).is_numeric]
    columns = [c for c in columns if not _MARKER.fullmatch(c.name)] or columns
    times = [c for c in columns if c.rises()]
    leads = [c for c in columns if c not in times and 10 * len(c.numbers) > len(c.values)]
    if not leads:
        raise InputError(f"{path}: it holds no signal, but only text or numbers that keep rising")
    if len(leads) > 1:
        raise InputError(
            f"{path}, row {table.rows[0]}: it has {len(leads)} columns of numbers. Keep one for a "
            f"recording, or write a beat of at least {SHORTEST} samples in each row."
        )
    return leads[0], times


def beat_columns(path: Path, table: Table, length: int | None) -> tuple[range, int | None]:
    """The columns of samples, and that of the labels. `length` is a beat's, if it is known."""
    width = table.values.shape[1]
    middle = Column(table, width // 2).name

    def is_index(column: Column) -> bool:
        enough = len(column.numbers) > _MOST_LABELS or width > (length or width) + 1
        counts = column.index == 0 and column.rises() and not (column.numbers % 1).any()
        return column.named_as_index or (counts and enough and width != length)

    def is_other(column: Column) -> bool:
        if is_index(column) or _LABEL.fullmatch(column.name):
            return True
        if re.search(r"\d", middle) and not re.search(r"\d", column.name):  # Unlike s1, s2, s3.
            return column.name != re.sub(r"[\W\d_]", "", middle)
        return width != length and not column.is_numeric

    left = list(takewhile(is_other, (Column(table, i) for i in range(MOST_OTHER_COLUMNS))))
    last = range(width - 1, width - 1 - MOST_OTHER_COLUMNS, -1)
    right = list(takewhile(is_other, (Column(table, i) for i in last)))
    samples = range(len(left), width - len(right))
    if named := [c.index for c in left + right if _LABEL.fullmatch(c.name)]:
        return samples, named[0]
    labels = [c.index for c in left + right if c.holds_labels() and not is_index(c)]
    for end, inner in ((samples[0], samples[1]), (samples[-1], samples[-2])):
        # Samples may be whole numbers too, or zeros that pad. Then their neighbours are alike.
        column, beside = Column(table, end), Column(table, inner)
        unlike, nonzero = not beside.holds_labels(), bool(column.numbers.any())
        if length:
            unlike = len(samples) > length or (unlike and nonzero and not labels)
        elif nonzero and len(beside.numbers) > _MOST_LABELS and not beside.numbers.any():
            unlike = True
        labels += [end] if unlike and column.is_numeric and column.holds_labels() else []
    if len(table.rows) > _MOST_LABELS:  # Beside another candidate, so many zeros are padding.
        labels = [index for index in labels if table.values[:, index].any()] or labels
    if len(labels) > 1:
        raise InputError(
            f"{path}: column {min(labels) + 1} or column {max(labels) + 1} may hold the labels. "
            "Add a header row that calls one of them label."
        )
    start, stop = samples.start + (samples[0] in labels), samples.stop - (samples[-1] in labels)
    return range(start, stop), labels[0] if labels else None
