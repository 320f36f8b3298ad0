"""Which columns of a table hold samples, and which hold labels, times and notes."""

import re
from itertools import takewhile
from pathlib import Path

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.tasks.signals.leads import LeadChoice
from kanedge.tasks.signals.text import MOST_OTHER_COLUMNS, NumberTable
from kanedge.tasks.signals.times import ticks_evenly, with_clock

_MOST_LABELS = 16
_LABEL = re.compile(r"labels?|class|target|category|annotation|diagnosis|y")
_INDEX = re.compile(r"|unnamed: 0|index|(.*[ _])?id|patient|subject|record|name|date|time(stamp)?")
_MARKER = re.compile(r"labels?|class|annotations?|markers?|events?|(patient|subject)([ _]?id)?")
_TIME = re.compile(
    r"(elapsed |phone |sensor )?(t|time|timestamp|seconds|sample ?#|index)\b.*|time_.*"
)
_WHICH_LEAD = re.compile(r"(lead|channel|variable)([ _]?(name|id))?")


class Column:
    def __init__(self, table: NumberTable, index: int) -> None:
        self.index, self.title = index, table.header[index] if table.header else ""
        self.name = self.title.casefold() if table.header else "?"
        self.named_as_index = bool(_INDEX.fullmatch(self.name))
        self.values, self.words = table.values[:, index], table.words.get(index, {})
        self.numbers = self.values[np.isfinite(self.values)]
        self.is_numeric = len(self.numbers) >= max(1, len(self.words))

    def rises(self, sign: int = 1) -> bool:
        steps = sign * np.diff(self.numbers)
        return len(steps) > 1 and bool((steps >= 0).all() and np.mean(steps > 0) > 0.9)

    def holds_labels(self) -> bool:
        """Whether it has only a few different words, or small whole numbers."""
        if not self.is_numeric:
            return 0 < len(set(self.words.values())) <= _MOST_LABELS
        codes = np.unique(self.numbers)
        return len(codes) <= _MOST_LABELS and not (codes % 1).any() and abs(codes).max() < 100


def _clocks(table: NumberTable) -> list[Column]:
    texts = [index for index, words in table.words.items() if 2 * len(words) > len(table.rows)]
    return [Column(with_clock(table, index), index) for index in texts]


def _keeps_time(column: Column) -> bool:
    """A phone stamps samples as they arrive, in bursts, and that says nothing of gaps."""
    repeats = np.mean(np.diff(column.numbers) == 0) > 0.1 if len(column.numbers) > 1 else True
    return ticks_evenly(column.values, 0.01 if repeats else 0.5)  # Only rounding is so exact.


def _refuse_interleaved(table: NumberTable) -> None:
    for column in (Column(table, index) for index in range(table.values.shape[1])):
        if _WHICH_LEAD.fullmatch(column.name) and column.holds_labels():
            cells = column.numbers if column.is_numeric else np.array([*column.words.values()])
            if 2 * np.sum(cells[1:] != cells[:-1]) > len(table.rows):
                raise InputError("its leads take turns down the rows. Give each lead a column.")


def recording_columns(
    table: NumberTable, choice: LeadChoice
) -> tuple[Column, str | None, list[Column]]:
    """The column of samples, its name if it is one of several, and the columns of times.

    The rest are notes, markers and rare events.
    """
    _refuse_interleaved(table)
    columns = [c for i in range(table.values.shape[1]) if (c := Column(table, i)).is_numeric]
    columns = [c for c in columns if not _MARKER.fullmatch(c.name)] or columns
    times = [c for c in columns if c.rises()]
    leads = [c for c in columns if c not in times and 10 * len(c.numbers) > len(c.values)]
    leads = [c for c in leads if not _TIME.fullmatch(c.name)]
    if not leads:
        raise InputError("it holds no signal, but only text, times or numbers that keep rising")
    if not times:
        others = _clocks(table) + [c for c in columns if _TIME.fullmatch(c.name)]
        if any(column.rises(-1) for column in others):
            raise InputError("its times run backwards. Sort its rows with the oldest first.")
        times = list(filter(_keeps_time, others))
    index = choice.among([column.title for column in leads])
    return leads[index], leads[index].title or str(index + 1) if leads[1:] else None, times


def _is_stranger(column: Column, beside: Column, others: Array) -> bool:
    """Whether a column at the end of the samples is unlike them, as an id, a time or a label is."""
    if not len(known := others[np.isfinite(others)]) or not column.numbers.any():
        return False
    low, high = known.min(), known.max()
    far = (column.numbers < 2 * low - high) | (column.numbers > 2 * high - low)
    # Beats that were scaled to a range may all begin at its limit.
    whole = not (column.numbers % 1).any() and not np.isin(column.numbers, (0, low, high)).all()
    rises = len(column.numbers) >= 8 and column.rises() and not beside.rises()
    return bool(far.mean() > 0.5 or rises or (whole and np.mean(known % 1 != 0) > 0.9))


def _refuse_strangers(path: Path, table: NumberTable, samples: range) -> None:
    inner = table.values[:1000, samples.start + 2 : samples.stop - 2]
    for end, beside in ((samples[0], samples[1]), (samples[-1], samples[-2])):
        if _is_stranger(Column(table, end), Column(table, beside), inner):
            raise InputError(
                f"{path}: column {end + 1} is unlike the samples beside it. Add a header row that "
                "calls it label, id or time, and the samples s1, s2 and so on."
            )


def beat_columns(path: Path, table: NumberTable, length: int | None) -> tuple[range, int | None]:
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
    if not table.header and stop - start == (length or stop - start):
        _refuse_strangers(path, table, range(start, stop))
    return range(start, stop), labels[0] if labels else None
