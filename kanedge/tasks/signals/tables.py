"""What a table of numbers holds: a beat in each row, or a recording and its leads."""

import tempfile
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.progress import say
from kanedge.runtime.spec import MAX_SIDE
from kanedge.tasks.signals.columns import Column, beat_columns, recording_columns
from kanedge.tasks.signals.leads import LeadChoice
from kanedge.tasks.signals.samples import BLOCK_SAMPLES, Samples, lazily
from kanedge.tasks.signals.spec import SHORTEST
from kanedge.tasks.signals.text import MOST_OTHER_COLUMNS, NumberTable
from kanedge.tasks.signals.times import TimeCheck


@dataclass(frozen=True)
class Signals:
    path: Path
    samples: Samples
    """float64: (beats, L), or (n,) for a recording. NaN where one is missing."""
    rows: Samples | None = None
    """The number in the file of each beat, or of each sample of a recording in a column."""
    labels: list[str] | None = None
    faults: dict[int, str] = field(default_factory=dict)
    """Why each beat that could not be read could not."""
    rate_hz: int | None = None
    lead: str | None = None
    """The lead's name or number. Never a lone column's heading, which may be a patient's name."""

    def beats(self) -> list[tuple[int, Array, str | None]]:
        """Of a table of beats: each one's row, its samples, and any fault."""
        pairs = zip(np.asarray(self.rows).tolist(), np.asarray(self.samples), strict=True)
        return [(row, beat, self.faults.get(index)) for index, (row, beat) in enumerate(pairs)]


def _unpadded(table: NumberTable, length: int | None) -> NumberTable:
    """A spreadsheet pads every row to the longest, so one that is too long would spoil all."""
    known, width = np.isfinite(table.values), table.values.shape[1]
    while width > (length or SHORTEST) and (last := Column(table, width - 1)).name in ("", "?"):
        if 2 * (len(last.numbers) + len(last.words)) >= len(known):
            break
        width -= 1
    if not (longer := np.flatnonzero(known[:, width:].any(1)).tolist()):
        return table
    widths = table.widths | {row: int(np.flatnonzero(known[row])[-1]) + 1 for row in longer}
    return replace(table, values=table.values[:, :width], widths=widths)


def _beats(path: Path, table: NumberTable, length: int | None) -> Signals:
    columns, label = beat_columns(path, table, length)
    samples, others = table.values[:, columns], table.values.shape[1] - len(columns)
    faults = {
        row: f"'{word[:20]}' in column {column + 1} is not a number"
        for column in reversed(columns)
        for row, word in table.words.get(column, {}).items()
    }
    wanted, beside = length or len(columns), " beside its label" * (label is not None)
    for row in range(len(samples)):
        if (count := max(0, table.widths.get(row, others + len(columns)) - others)) != wanted:
            faults[row] = f"wrong length: it has {count} samples{beside}, and a beat has {wanted}"
        elif row in table.widths:
            faults[row] = f"it has {table.widths[row]} cells, and other rows have another number"
    labels = None
    if label is not None:
        words, codes = table.words.get(label, {}), table.values[:, label].tolist()
        labels = [words.get(row, f"{code:g}") for row, code in enumerate(codes)]
    return Signals(path, samples, table.rows, labels, faults)


def _starts_with_its_name(samples: Array, length: int | None) -> bool:
    """pandas calls a column with no name 0. In a recording, only a 0 that stands out is that."""
    if samples[0] != 0 or len(rest := samples[1:][np.isfinite(samples[1:])]) < 2:
        return False
    apart = not rest.min() <= 0 <= rest.max() and abs(rest[0]) > abs(np.diff(rest)).max()
    return len(samples) != length and (len(samples) - 1 == length or bool(apart))


def _refuse_leading_number(path: Path, samples: Array, row: int) -> None:
    """Loggers put a sample rate or a count on the first line, with no word to tell it by."""
    if len(rest := samples[1:][np.isfinite(samples[1:])]) < 2 or samples[0] % 1:
        return
    if np.maximum(rest.min() - samples[0], samples[0] - rest.max()) > 2 * np.ptp(rest) > 0:
        raise InputError(
            f"{path}, row {row}: {samples[0]:g} is far from the samples after it. Remove it if it "
            "is a sample rate or a count, or else put a header such as ecg above it."
        )


class _ColumnStore:
    """A column's samples as they are read. Many go to a file that has no name, to spare memory."""

    def __init__(self, path: Path, alone: bool) -> None:
        self._path, self._alone, self._count = path, alone, 0
        self._file = tempfile.SpooledTemporaryFile(8 * BLOCK_SAMPLES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._knots: list[Array] = []  # Samples and their rows, between which rows go evenly.
        self._notes: dict[str, str] = {}

    def add(self, table: NumberTable, column: int) -> None:
        rows, steps = table.rows, np.diff(table.rows)
        for row, word in islice(table.words.get(column, {}).items(), 1):
            note = f"row {rows[row]}: '{word[:20]}' is not a number, so its sample is missing."
            self._notes.setdefault("word", note)
        # Alone in its row, an empty cell is saved as a blank row, so it cannot be told from one.
        for after in np.flatnonzero(steps > steps.min(initial=rows[-1]))[: self._alone]:
            self._notes.setdefault(
                "blank",
                f"row {rows[after] + 1}: blank rows are passed over, and the samples around them "
                "are joined. If they are missing samples, write NaN in them.",
            )
        bends = np.r_[0, np.flatnonzero(np.diff(steps)) + 1, len(rows) - 1]
        self._knots.append(np.array([self._count + bends, rows[bends]], float))
        self._file.write(table.values[:, column].tobytes())
        self._count += len(rows)

    def _read(self, start: int, end: int) -> Array:
        self._file.seek(8 * start)
        return np.frombuffer(self._file.read(8 * (end - start)))

    def finish(self, lead: str | None) -> Signals:
        for note in self._notes.values():
            say(f"{self._path}, {note}")
        places, rows = np.concatenate(self._knots, axis=1)

        def rows_of(start: int, end: int) -> Array:
            return np.interp(np.arange(start, end), places, rows).round().astype(int)

        samples = lazily(self._count, self._read)
        return Signals(self._path, samples, lazily(self._count, rows_of), lead=lead)


def recording(
    path: Path,
    table: NumberTable,
    length: int | None,
    choice: LeadChoice,
    rest: Callable[[list[int], list[int]], Iterable[NumberTable]] = lambda *_: (),
) -> Signals:
    """One that runs down the rows, perhaps beside its times and notes. `rest` gives later rows."""
    lead, name, times = recording_columns(table, choice)
    alone, columns = table.values.shape[1] == 1, [column.index for column in times]
    if alone and not table.header:
        if _starts_with_its_name(lead.values, length):
            words = {row - 1: word for row, word in lead.words.items()}
            table = NumberTable(table.values[1:], table.rows[1:], words={0: words})
        else:
            _refuse_leading_number(path, lead.values, table.rows[0])
    store = _ColumnStore(path, alone)
    clocks = [column.index for column in times if 2 * len(column.words) > len(table.rows)]
    checks = [TimeCheck(path, c.index, c.numbers, c.index in clocks) for c in times]
    for part in chain([table], rest([lead.index, *columns], clocks)):
        if not len(part.rows):
            continue
        for column in checks:
            column.check(part)
        store.add(part, lead.index)
    return store.finish(name)


def runs_along_rows(count: int, width: int, length: int | None, choice: LeadChoice) -> bool:
    """Whether a table's few long rows are a recording's leads, and no beats."""
    if count == 1:
        return width > 2 * (length or 512)
    longest = 2 * length if length else 512 if choice.given else MAX_SIDE
    return count < SHORTEST and width > longest + MOST_OTHER_COLUMNS


def from_wide_table(
    path: Path, table: NumberTable, length: int | None, choice: LeadChoice
) -> Signals:
    count, width = table.values.shape
    if runs_along_rows(count, width, length, choice):
        # A name or pandas's index may come first, and a delimiter last.
        first = int(bool(table.words.get(0)) or Column(table, 0).named_as_index)
        names = [table.words.get(0, {}).get(row, "") for row in range(count)]
        index = choice.among(names) if count > 1 else 0
        samples = table.values[index, first : width - int(np.isnan(table.values[:, -1]).all())]
        return Signals(path, samples, lead=names[index] or str(index + 1) if count > 1 else None)
    if choice.given and choice.given.casefold() in map(str.casefold, table.header):
        return recording(path, table, length, choice)
    return _beats(path, _unpadded(table, length), length)
