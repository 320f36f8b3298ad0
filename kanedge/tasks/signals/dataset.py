"""A folder of signals: its splits, and which of its windows are normal."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kanedge.arrays import Array
from kanedge.data.class_list import read_entries
from kanedge.data.layout import split_mentioned, split_named
from kanedge.errors import InputError
from kanedge.files import list_files
from kanedge.tasks.signals.encoding import standardised
from kanedge.tasks.signals.files import SUFFIXES, Signals, read_signals
from kanedge.tasks.signals.spec import SignalSpec
from kanedge.tasks.signals.windows import sliding

DEFAULT_WINDOW, FEWEST_NORMAL = 256, 50
_LONGEST_BEAT, _FEWEST_FILES = 1024, 16  # for short files of one length to be a beat each
RESULTS = ".scores.csv"
KINDS = {False: "normal", True: "abnormal", None: "unlabelled"}
_CLASSES = "classes.txt"
_NOTES = {"classes", "readme", "license", "licence", "notes"}
_NORMAL = {"normal", "n", "healthy"}
_ABNORMAL = {"abnormal", "anomaly", "anomalies", "anomalous"}


@dataclass(frozen=True)
class SignalWindow:
    where: str
    """Its file, and its row or samples."""
    z: Array
    abnormal: bool | None
    """None where nothing says."""
    split: str | None
    onward: Array
    """Its samples as read, and in a recording those up to the end of the next window."""

    @property
    def key(self) -> bytes:
        """The same for copies."""
        return (self.z.round(3) + 0.0).tobytes()


@dataclass
class SignalSet:
    folder: Path
    length: int
    aligned: bool
    rate_hz: int | None
    files: list[Path] = field(default_factory=list)
    examples: list[SignalWindow] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def part(self, *splits: str | None) -> list[SignalWindow]:
        return [example for example in self.examples if example.split in splits]

    @property
    def train(self) -> list[SignalWindow]:
        return self.part("train", None)

    def scored(self) -> tuple[str | None, list[SignalWindow]]:
        """Its val split, or else its test split or all of it."""
        found = ((split, part) for split in ("val", "test") if (part := self.part(split)))
        return next(found, (None, self.examples))


def signal_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = (file for file in list_files(path, SUFFIXES) if not file.name.endswith(RESULTS))
    return [file for file in files if file.stem.casefold() not in _NOTES]


def _split(path: Path, folder: Path) -> str | None:
    """UCR's files say it in their names, as in ECG5000_TRAIN.txt."""
    named = [split_named(part) for part in path.relative_to(folder).parts[:-1]]
    return next(filter(None, named), None) or split_mentioned(path.stem)


def _normal_labels(folder: Path, labels: set[str]) -> set[str]:
    places = [folder, *([folder.resolve().parent] if split_named(folder.resolve().name) else [])]
    if listed := next((p / _CLASSES for p in places if (p / _CLASSES).is_file()), None):
        entries = enumerate(read_entries(listed))
        if normal := {str(e.number or index) for index, e in entries if e.name in _NORMAL}:
            return _NORMAL | normal
        raise InputError(f"{listed}: no class is called normal")
    if "0" in labels:
        raise InputError(
            f"{folder}: some sets call a normal beat 0, and some 1. Write a {_CLASSES} there that "
            "names the labels from 0 up, one in each line, and calls the normal one normal."
        )
    return _NORMAL | {"1"}


def _windows(signals: Signals, length: int, aligned: bool) -> list[tuple[str, Array, str | None]]:
    """Each one's place, its samples and those onward, and any fault."""
    path, samples = signals.path, signals.samples
    if samples.ndim == 2:
        assert signals.rows is not None
        return [
            (f"{path}, row {row}", beat, signals.faults.get(index))
            for index, (row, beat) in enumerate(zip(signals.rows, samples, strict=True))
        ]
    if len(samples) < length or (aligned and len(samples) > length):
        wanted = "beat" if aligned else "window"
        return [(str(path), samples, f"it has {len(samples)} samples, and a {wanted} has {length}")]
    more = length // 2
    return [
        (f"{path}, samples {span.start} to {span.end}", samples[span.start : span.end + more], None)
        for span in sliding(len(samples), length)
    ]


def _layout(read: list[Signals], length: int | None) -> tuple[int, bool]:
    """A window's length, and whether the set holds whole beats."""
    if tables := [signals.samples for signals in read if signals.samples.ndim == 2]:
        return length or max(tables, key=len).shape[1], True
    ((usual, files),) = Counter(len(signals.samples) for signals in read).most_common(1)
    if usual == length or (not length and usual <= _LONGEST_BEAT and files >= _FEWEST_FILES):
        return usual, True
    return length or DEFAULT_WINDOW, False


def open_signals(path: Path, model: SignalSpec | int | None = None) -> SignalSet:
    """A folder or one file, cut for a model, or to a length, or as its files suggest."""
    if not path.exists():
        raise InputError(f"{path}: no such folder")
    length = model.length if isinstance(model, SignalSpec) else model
    folder, read, left_out = path if path.is_dir() else path.parent, [], []
    for file in signal_files(path):
        try:
            read.append(read_signals(file, length))
        except InputError as error:
            left_out.append(str(error))
    if not read:
        raise InputError(left_out[0] if left_out else f"{path}: no signals ({', '.join(SUFFIXES)})")
    length, aligned = _layout(read, length)
    rates = {signals.rate_hz for signals in read}
    if isinstance(model, SignalSpec):
        aligned, rates = model.aligned, rates | {model.rate_hz}
    if not aligned and len(known := sorted(filter(None, rates))) > 1:
        raise InputError(
            f"{path}: {known[0]} Hz and {known[1]} Hz do not mix. Resample to one rate."
        )
    rate = None if aligned else next(filter(None, rates), None)
    found = SignalSet(path, length, aligned, rate, [s.path for s in read], [], left_out)
    labels = {label.casefold() for signals in read for label in signals.labels or ()}
    normal = _normal_labels(folder, labels) if labels else set()
    for signals in read:
        folders = {part.casefold() for part in signals.path.relative_to(folder).parts[:-1]}
        filed = True if folders & _ABNORMAL else False if folders & _NORMAL else None
        split = _split(signals.path, folder) if path.is_dir() else None
        for index, (where, samples, fault) in enumerate(_windows(signals, length, aligned)):
            label = signals.labels[index].casefold() if signals.labels else None
            try:
                if fault or (signals.samples.ndim == 2 and len(samples) != length):
                    raise InputError(fault or f"it has {len(samples)} samples, and not {length}")
                if label == "nan":
                    raise InputError("its label is missing")
                abnormal = filed if label is None else label not in normal
                z = standardised(samples[:length])[0]
                found.examples.append(SignalWindow(where, z, abnormal, split, samples))
            except InputError as error:
                left_out.append(f"{where}: {error}")
    if not found.examples:
        raise InputError(f"none of its windows can be used. The first is {left_out[0]}")
    return found


def stacked(examples: list[SignalWindow]) -> Array:
    return np.array([example.z for example in examples])
