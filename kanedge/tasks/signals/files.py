"""A file of signals: a beat in each row, or one recording."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.progress import say
from kanedge.tasks.signals.columns import (
    is_empty,
    is_index,
    is_marker,
    is_text,
    parted,
    rises,
    unpadded,
)
from kanedge.tasks.signals.spec import SHORTEST
from kanedge.tasks.signals.text import Table, are_times, read_table

SUFFIXES = (".csv", ".tsv", ".txt", ".npy", ".wav")
MAX_SAMPLES = 1 << 26


@dataclass(frozen=True)
class Signals:
    path: Path
    samples: Array
    """float64: (beats, L), or (n,) for a recording. NaN where one is missing."""
    rows: Array | None = None
    """The number in the file of each beat, or of each sample of a recording in a column."""
    labels: list[str] | None = None
    faults: dict[int, str] = field(default_factory=dict)
    """Why each beat that could not be read could not."""
    rate_hz: int | None = None


def _beats(path: Path, table: Table, length: int | None) -> Signals:
    columns, label = parted(table, length)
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


def _refuse_jumps(path: Path, table: Table, column: int) -> None:
    steps = np.diff(times := table.values[:, column])
    if len(late := np.flatnonzero(steps > 1.75 * np.nanmedian(steps)) + 1):
        raise InputError(
            f"{path}, row {table.rows[late[0]]}: the time jumps to {times[late[0]]:g}. "
            "Give each missing sample a row, with NaN."
        )


def _starts_with_its_name(samples: Array, length: int | None) -> bool:
    """pandas calls a column with no name 0. In a recording, only a 0 that stands out is that."""
    if samples[0] != 0 or len(rest := samples[1:][np.isfinite(samples[1:])]) < 2:
        return False
    apart = not rest.min() <= 0 <= rest.max() and abs(rest[0]) > abs(np.diff(rest)).max()
    return len(samples) != length and (len(samples) - 1 == length or bool(apart))


def _mention_blank_rows(path: Path, rows: Array) -> None:
    """Alone in its row, an empty cell is saved as a blank row, so it cannot be told from one."""
    steps = np.diff(rows)
    if len(steps) and len(after := np.flatnonzero(steps > steps.min())):
        say(
            f"{path}, row {rows[after[0]] + 1}: blank rows are passed over, and the samples around "
            "them are joined. If they are missing samples, write NaN in them."
        )


def _column(path: Path, table: Table, length: int | None) -> Signals:
    """A recording that runs down the rows, perhaps beside its times and notes."""
    every = range(table.values.shape[1])
    columns = [c for c in every if not is_empty(table, c) and not is_text(table, c)]
    columns = [c for c in columns if not is_marker(table, c)] or columns
    for column in [c for c in columns if rises(table, c)]:
        columns.remove(column)
        if columns:
            _refuse_jumps(path, table, column)
    if not columns:
        raise InputError(f"{path}: it holds no signal, but only text or numbers that keep rising")
    if len(columns) != 1:
        raise InputError(
            f"{path}, row {table.rows[0]}: it has {len(columns)} columns of numbers. A recording "
            f"has one channel, and a beat has {length or f'at least {SHORTEST}'} samples in a row."
        )
    samples = table.values[:, columns[0]].copy()
    for column, words in table.words.items():  # Such as a row of totals.
        if column < table.values.shape[1] and not is_text(table, column):
            samples[list(words)] = np.nan
    if len(every) > 1:
        return Signals(path, samples, table.rows)
    first = int(not table.header and _starts_with_its_name(samples, length))
    _mention_blank_rows(path, table.rows[first:])
    return Signals(path, samples[first:], table.rows[first:])


def _from_table(path: Path, table: Table, length: int | None) -> Signals:
    count, width = table.values.shape
    if width < SHORTEST:
        return _column(path, table, length)
    if count == 1 and width > 2 * (length or 512):
        # A name or an index may come first, and a delimiter last.
        first = int(0 in table.words or is_index(table, 0))
        return Signals(path, table.values[0, first : width - is_empty(table, width - 1)])
    return _beats(path, unpadded(table, length), length)


def _check_size(path: Path, samples: int) -> None:
    if not 0 < samples <= MAX_SAMPLES:
        raise InputError(f"{path}: it has {samples} samples, and must have 1 to {MAX_SAMPLES}")


def _numpy(path: Path, length: int | None) -> Signals:
    try:
        values = np.lib.format.open_memmap(path, "r").squeeze()
    except (ValueError, EOFError):
        raise InputError(f"{path}: damaged, or not a NumPy array of numbers") from None
    if values.dtype.kind not in "iuf" or values.ndim not in (1, 2):
        raise InputError(f"{path}: {values.dtype} {values.shape} is neither beats nor a recording")
    _check_size(path, values.size)
    table = np.array(values, np.float64)
    if table.ndim == 2 or (length and len(table) == length + 1):
        table = np.atleast_2d(table)
        first = int(len(table) > 1 and are_times(table[0]))
        return _from_table(path, Table(table[first:], np.arange(first, len(table)) + 1), length)
    return Signals(path, table)


def _wav(path: Path) -> Signals:
    import soundfile

    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
            _check_size(path, file.frames * file.channels)
            channels, rate = file.read(always_2d=True), file.samplerate
    except soundfile.SoundFileError:
        raise InputError(f"{path}: damaged, or not a WAV file") from None
    live = [channel for channel in channels.T if channel.any()] or [channels[:, 0]]
    if any(not np.array_equal(live[0], other, equal_nan=True) for other in live[1:]):
        raise InputError(f"{path}: it has {len(live)} different channels. Save the one to use.")
    return Signals(path, np.ascontiguousarray(live[0]), rate_hz=rate)


def read_signals(path: Path, length: int | None = None) -> Signals:
    """`length` is a window's, where a model has fixed it. It helps to tell labels from samples."""
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
        if suffix not in SUFFIXES:
            raise InputError(f"{path}: a signal's file ends in one of {', '.join(SUFFIXES)}")
        if suffix == ".wav":
            return _wav(path)
        if suffix == ".npy":
            return _numpy(path, length)
        return _from_table(path, read_table(path, length), length)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
