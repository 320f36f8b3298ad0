"""A file of signals: a beat in each row, or one recording."""

from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.progress import say
from kanedge.tasks.signals.columns import Column, beat_columns, recording_columns
from kanedge.tasks.signals.spec import SHORTEST
from kanedge.tasks.signals.text import Table, are_times, read_numbers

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


def _unpadded(table: Table, length: int | None) -> Table:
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


def _beats(path: Path, table: Table, length: int | None) -> Signals:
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


def _recording(path: Path, table: Table, length: int | None) -> Signals:
    """A recording that runs down the rows, perhaps beside its times and notes."""
    (lead, times), rows = recording_columns(path, table), table.rows
    for column in times:
        steps = np.diff(column.values)
        for late in np.flatnonzero(steps > 1.75 * np.nanmedian(steps))[:1] + 1:
            raise InputError(
                f"{path}, row {rows[late]}: the time jumps to {column.values[late]:g}. "
                "Give each missing sample a row, with NaN."
            )
    for row, word in islice(lead.words.items(), 1):
        say(f"{path}, row {rows[row]}: '{word[:20]}' is not a number, so its sample is missing.")
    if table.values.shape[1] > 1:
        return Signals(path, lead.values.copy(), rows)
    # Alone in its row, an empty cell is saved as a blank row, so it cannot be told from one.
    steps = np.diff(rows)
    for after in np.flatnonzero(steps > steps.min(initial=rows[-1]))[:1]:
        say(
            f"{path}, row {rows[after] + 1}: blank rows are passed over, and the samples around "
            "them are joined. If they are missing samples, write NaN in them."
        )
    first = int(not table.header and _starts_with_its_name(lead.values, length))
    return Signals(path, lead.values[first:], rows[first:])


def _from_table(path: Path, table: Table, length: int | None) -> Signals:
    count, width = table.values.shape
    if width < SHORTEST:
        return _recording(path, table, length)
    if count == 1 and width > 2 * (length or 512):
        # A name or pandas's index may come first, and a delimiter last.
        first = int(0 in table.words or Column(table, 0).named_as_index)
        return Signals(path, table.values[0, first : width - int(np.isnan(table.values[0, -1]))])
    return _beats(path, _unpadded(table, length), length)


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
        return _from_table(path, read_numbers(path, length), length)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
