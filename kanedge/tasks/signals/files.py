"""A file of signals, in any of the formats that we read, and the signals in a folder."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.files import list_files
from kanedge.tasks.signals import records
from kanedge.tasks.signals.leads import LeadChoice
from kanedge.tasks.signals.samples import BLOCK_SAMPLES, MAX_IN_MEMORY, lazily
from kanedge.tasks.signals.spec import SHORTEST
from kanedge.tasks.signals.tables import Signals, from_wide_table, recording, runs_along_rows
from kanedge.tasks.signals.text import NumberReader, NumberTable, are_times

_RECORDS = {
    ".wav": records.read_wav,
    ".hea": records.read_wfdb,
    ".edf": records.read_edf,
    ".bdf": records.read_edf,
}
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
SUFFIXES = (*TEXT_SUFFIXES, ".npy", *_RECORDS)
RESULTS = ".scores.csv"
_NOTES = {"classes", "readme", "license", "licence", "notes", "sha256sums"}
_ANY_LEAD = LeadChoice()


def _numpy(path: Path, length: int | None, choice: LeadChoice) -> Signals:
    def mapped() -> Array:
        """What was read stays in memory until the map is dropped, so each part has its own."""
        try:
            return np.lib.format.open_memmap(path, "r").squeeze()
        except (ValueError, EOFError):
            raise InputError("damaged, or not a NumPy array of numbers") from None

    shape, dtype = mapped().shape, mapped().dtype
    if dtype.kind not in "iuf" or len(shape) not in (1, 2) or not all(shape):
        raise InputError(f"{dtype} {shape} is neither beats nor a recording")
    if len(shape) == 1 and shape[0] - 1 != length:
        return Signals(path, lazily(shape[0], lambda a, b: np.array(mapped()[a:b], np.float64)))
    turned = len(shape) == 2 and runs_along_rows(*shape, length, choice)
    if turned or (len(shape) == 2 and shape[1] < SHORTEST):

        def part(start: int) -> NumberTable:
            values = (mapped().T if turned else mapped())[start : start + BLOCK_SAMPLES // 4]
            return NumberTable(np.array(values, np.float64), start + 1 + np.arange(len(values)))

        later = range(0, shape[turned], BLOCK_SAMPLES // 4)[1:]
        found = recording(path, part(0), length, choice, lambda *_: map(part, later))
        return Signals(path, found.samples, None if turned else found.rows, lead=found.lead)
    if mapped().size > MAX_IN_MEMORY:
        raise InputError(f"it has {mapped().size} samples, and beats may have {MAX_IN_MEMORY}")
    table = np.atleast_2d(np.array(mapped(), np.float64))
    first = int(len(table) > 1 and are_times(table[0]))
    rows = np.arange(first, len(table)) + 1
    return from_wide_table(path, NumberTable(table[first:], rows), length, choice)


def _read(path: Path, length: int | None, choice: LeadChoice) -> Signals:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError("not a file" if path.exists() else "no such file")
    if suffix in records.WFDB_PARTS:
        raise InputError(f"a WFDB record needs its header, {path.stem}.hea, beside it")
    if suffix not in SUFFIXES:
        raise InputError(f"a signal's file ends in one of {', '.join(SUFFIXES)}")
    if suffix in _RECORDS:
        lead = _RECORDS[suffix](path, choice)
        return Signals(path, lead.samples, rate_hz=lead.rate_hz, lead=lead.name or None)
    if suffix == ".npy":
        return _numpy(path, length, choice)
    reader = NumberReader(path, length)
    if reader.width < SHORTEST:
        return recording(path, reader.first(), length, choice, reader.rest)
    return from_wide_table(path, reader.whole(), length, choice)


def header_of(path: Path) -> Path:
    """A WFDB record is known by its header, by its bare name or by any of its files."""
    if path.suffix.lower() in records.WFDB_PARTS:
        header = path.with_suffix(".hea")
    else:
        header = path if path.exists() else Path(f"{path}.hea")
    return header if header.is_file() else path


def read_signals(path: Path, length: int | None = None, choice: LeadChoice = _ANY_LEAD) -> Signals:
    """`length` is a window's, where a model has fixed it. It helps to tell labels from samples."""
    try:
        return _read(path := header_of(path), length, choice)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from None


def signal_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [header_of(path)]
    files = [file for file in list_files(path, SUFFIXES) if not file.name.endswith(RESULTS)]
    segments = set[Path]()
    for header in (file for file in files if file.suffix == ".hea"):
        with suppress(InputError):
            segments.update(records.wfdb_segments(header))
    return [f for f in files if f.stem.casefold() not in _NOTES and f not in segments]
