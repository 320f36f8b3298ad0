"""A file of signals: a beat in each row, or one recording."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kanedge.arrays import Array
from kanedge.data.signal_text import MOST_OTHER_COLUMNS, Table, read_table
from kanedge.errors import InputError
from kanedge.runtime.signals.spec import SHORTEST

SUFFIXES = (".csv", ".tsv", ".txt", ".npy", ".wav")
MAX_SAMPLES = 1 << 26
_MOST_LABELS = 16
_LABEL = re.compile(r"labels?|class|target|category|annotation|diagnosis|y")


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


def _name(table: Table, column: int) -> str:
    return table.header[column] if table.header else "?"


def _numbers_in(table: Table, column: int) -> Array:
    values = table.values[:, column]
    return values[np.isfinite(values)]


def _is_text(table: Table, column: int) -> bool:
    return len(table.words.get(column, ())) > len(_numbers_in(table, column))


def _is_empty(table: Table, column: int) -> bool:
    return column not in table.words and not len(_numbers_in(table, column))


def _rises(table: Table, column: int) -> bool:
    steps = np.diff(_numbers_in(table, column))
    return len(steps) > 1 and bool((steps >= 0).all() and np.mean(steps > 0) > 0.9)


def _holds_codes(table: Table, column: int) -> bool:
    codes = np.unique(_numbers_in(table, column))
    return 0 < len(codes) <= _MOST_LABELS and not (codes % 1).any() and abs(codes).max() < 100


def _role(table: Table, column: int, inner: int, spare: int | None) -> str | None:
    """What a column at one end is, if not samples. There are `spare` more than a beat has."""
    if _LABEL.fullmatch(_name(table, column)):
        return "label"
    if _name(table, column) in ("", "id", "index", "unnamed: 0"):
        return "other"
    if spare != 0 and _is_empty(table, column):
        return "other"
    if _is_text(table, column):
        few = len(set(table.words[column].values())) <= _MOST_LABELS
        return None if spare == 0 else "label" if few else "other"
    values = _numbers_in(table, column)
    if (len(values) > _MOST_LABELS or (spare or 0) > 1) and _rises(table, column):
        return "other" if spare != 0 and not (values % 1).any() else None
    # Samples may be whole numbers too, or zeros that pad. Then their neighbours are alike.
    unlike = not _holds_codes(table, inner) and (spare is None or values.any())
    return "label" if _holds_codes(table, column) and ((spare or 0) > 0 or unlike) else None


def _parted(table: Table, length: int | None) -> tuple[range, int | None]:
    """The columns of samples, and that of the labels."""
    columns, label = range(table.values.shape[1]), None
    for _ in range(MOST_OTHER_COLUMNS):
        spare = None if length is None else len(columns) - length
        ends = [(columns[0], columns[1]), (columns[-1], columns[-2])]
        roles = {end: _role(table, end, inner, spare) for end, inner in ends}
        found = [end for end, role in roles.items() if role == "other"]
        if not found and label is None:
            found = [end for end, role in roles.items() if role == "label"]
            found.sort(key=lambda end: not _LABEL.fullmatch(_name(table, end)))
            label = found[0] if found else None
        elif not found and (spare is None or spare > 0):  # Notes, beside the label.
            found = [end for end in roles if _is_text(table, end)]
        if not found:
            break
        columns = columns[1:] if found[0] == columns[0] else columns[:-1]
    return columns, label


def _beats(path: Path, table: Table, length: int | None) -> Signals:
    columns, label = _parted(table, length)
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
    labels = None
    if label is not None:
        words, codes = table.words.get(label, {}), table.values[:, label].tolist()
        labels = [words.get(row, f"{code:g}").casefold() for row, code in enumerate(codes)]
    return Signals(path, samples, table.rows, labels, faults)


def _refuse_jumps(path: Path, table: Table, column: int) -> None:
    steps = np.diff(times := table.values[:, column])
    if len(late := np.flatnonzero(steps > 1.75 * np.nanmedian(steps)) + 1):
        raise InputError(
            f"{path}, row {table.rows[late[0]]}: the time jumps to {times[late[0]]:g}. "
            "Give each missing sample a row, with NaN."
        )


def _column(path: Path, table: Table, length: int | None) -> Signals:
    """A recording that runs down the rows, perhaps beside its times and notes."""
    every = range(table.values.shape[1])
    columns = [c for c in every if not _is_empty(table, c) and not _is_text(table, c)]
    for column in [c for c in columns if _rises(table, c)]:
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
        if column < table.values.shape[1] and not _is_text(table, column):
            samples[list(words)] = np.nan
    return Signals(path, samples, table.rows)


def _from_table(path: Path, table: Table, length: int | None) -> Signals:
    count, width = table.values.shape
    if width < SHORTEST:
        return _column(path, table, length)
    if count == 1 and width > 2 * (length or 512):
        return Signals(path, table.values[0])
    return _beats(path, table, length)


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
        return _from_table(path, Table(table, np.arange(len(table)) + 1), length)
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
            raise InputError(f"{path}: no such file")
        if suffix not in SUFFIXES:
            raise InputError(f"{path}: a signal's file ends in one of {', '.join(SUFFIXES)}")
        if suffix == ".wav":
            return _wav(path)
        if suffix == ".npy":
            return _numpy(path, length)
        return _from_table(path, read_table(path, length), length)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
