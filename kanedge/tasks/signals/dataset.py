"""A folder of signals: its splits, and which of its windows are normal."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kanedge.arrays import Array
from kanedge.data.class_list import read_entries
from kanedge.data.layout import split_mentioned, split_named
from kanedge.errors import InputError
from kanedge.tasks.signals.beats import around_peaks, cut_for
from kanedge.tasks.signals.cutting import Cutter, at_rate, require_rhythm
from kanedge.tasks.signals.encoding import standardised
from kanedge.tasks.signals.files import SUFFIXES, read_signals, signal_files
from kanedge.tasks.signals.leads import LeadChoice
from kanedge.tasks.signals.peaks import Rhythm, find_peaks, find_rhythm
from kanedge.tasks.signals.predictor import SignalPredictor
from kanedge.tasks.signals.records import wfdb_beats
from kanedge.tasks.signals.spec import SignalSpec
from kanedge.tasks.signals.tables import Signals
from kanedge.tasks.signals.windows import Span, sliding, window_at

DEFAULT_WINDOW, DEFAULT_BEAT, FEWEST_NORMAL = 256, 128, 50
_LONGEST_BEAT, _FEWEST_FILES = 1024, 16  # for short files of one length to be a beat each
_SAME_BEAT_SECONDS = 0.15  # between a peak and its annotation
KINDS = {False: "normal", True: "abnormal", None: "unlabelled"}
_CLASSES = "classes.txt"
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
    """Its samples as read, and for a sliding window those up to the end of the next."""
    interval: float | None = None
    """For a beat of a recording, as in `Span`."""

    def is_early(self, spec: SignalSpec) -> bool:
        return self.interval is not None and self.interval < spec.earliest

    @property
    def key(self) -> bytes:
        """The same for copies."""
        return (self.z.round(3) + 0.0).tobytes()


@dataclass
class SignalSet:
    folder: Path
    spec: SignalSpec
    """How its windows were cut."""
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


class _Filing(NamedTuple):
    """What the names of a file and its folders say of all that it holds."""

    abnormal: bool | None
    split: str | None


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


def _annotated(signals: Signals, spans: list[Span]) -> tuple[list[bool | None], int]:
    """Whether a WFDB record's annotations call each beat abnormal, and how many lie in no span."""
    marks = wfdb_beats(signals.path) if signals.path.suffix == ".hea" else None
    if marks is None or not signals.rate_hz or not spans:
        return [None] * len(spans), 0
    places, reach = marks[0] * signals.rate_hz, _SAME_BEAT_SECONDS * signals.rate_hz
    found, used = [], (places < spans[0].start + reach) | (places > spans[-1].end - reach)
    for span in spans:
        ends = (span.peak - reach, span.peak + reach) if span.peak else (span.start, span.end)
        used[inside := slice(*places.searchsorted(ends))] = True
        found.append(bool(marks[1][inside].any()) if inside.stop > inside.start else None)
    return found, int((~used).sum())


def _spans(signals: Signals, spec: SignalSpec, model: SignalPredictor | None) -> Iterator[Span]:
    samples, count = signals.samples, len(signals.samples)
    if model:
        return Cutter(model, samples, signals.rate_hz).spans()
    if spec.cut and count > spec.length:
        cut, period = at_rate(spec, spec.cut, signals.rate_hz), require_rhythm(samples).period
        return around_peaks(find_peaks(samples, Rhythm(period, cut.polarity)), cut, count, period)
    if count < spec.length or (spec.aligned and count > spec.length):
        wanted = "beat" if spec.aligned else "window"
        raise InputError(f"it has {count} samples, and a {wanted} has {spec.length}")
    return sliding(count, spec.length)


def _add_recording(
    found: SignalSet, signals: Signals, like: _Filing, model: SignalPredictor | None
) -> None:
    path, samples, spec = signals.path, signals.samples, found.spec
    # No model fits a recording that is abnormal throughout, and yet its beats are to be scored.
    spans = list(_spans(signals, spec, None if like.abnormal and spec.cut else model))
    labels, missed = _annotated(signals, spans)
    if missed:
        found.left_out.append(f"{path}: {missed} of its annotated beats were not found")
    for span, label in zip(spans, labels, strict=True):
        where = f"{path}, samples {span.start} to {span.end}"
        try:
            z = standardised(window_at(samples, span, spec))[0]
        except InputError as error:
            found.left_out.append(f"{where}: {error}")
            continue
        onward = z if spec.aligned else samples[span.start : span.end + spec.length // 2]
        abnormal = like.abnormal if label is None else label
        found.examples.append(SignalWindow(where, z, abnormal, like.split, onward, span.interval))


def _add_beats(found: SignalSet, signals: Signals, like: _Filing, normal: set[str]) -> None:
    labels, length = [label.casefold() for label in signals.labels or ()], found.spec.length
    if len(labels) > 2 and labels in ([str(n + i) for i in range(len(labels))] for n in (0, 1)):
        raise InputError("its labels count up, as an index does. Head that column label or index.")
    for index, (row, beat, fault) in enumerate(signals.beats()):
        where = f"{signals.path}, row {row}"
        try:
            if fault or len(beat) != length:
                raise InputError(fault or f"it has {len(beat)} samples, and not {length}")
            if labels and labels[index] == "nan":
                raise InputError("its label is missing")
            abnormal = labels[index] not in normal if labels else like.abnormal
            z = standardised(beat)[0]
            found.examples.append(SignalWindow(where, z, abnormal, like.split, beat))
        except InputError as error:
            found.left_out.append(f"{where}: {error}")


def _suggested(read: list[Signals], length: int | None, slide: bool) -> dict[str, object]:
    """How to cut these files for a new model, as fields of its spec."""
    tables = [np.asarray(signals.samples) for signals in read if signals.samples.ndim == 2]
    if tables:
        return {"size": (length or max(tables, key=len).shape[1], 1)}
    ((usual, files),) = Counter(len(signals.samples) for signals in read).most_common(1)
    if usual == length or (not length and usual <= _LONGEST_BEAT and files >= _FEWEST_FILES):
        return {"size": (usual, 1)}
    first = max(read, key=lambda signals: len(signals.samples))
    values: dict[str, object] = {"lead": first.lead}
    if not slide and (rhythm := find_rhythm(first.samples)):
        size = length or DEFAULT_BEAT, 1
        return values | {"size": size, "cut": cut_for(rhythm), "rate_hz": first.rate_hz}
    rate = next((signals.rate_hz for signals in read if signals.rate_hz), None)
    return values | {"size": (length or DEFAULT_WINDOW, 1), "aligned": False, "rate_hz": rate}


def _read_all(
    path: Path, length: int | None, choice: LeadChoice
) -> tuple[list[Signals], list[str]]:
    read, left_out = [], []
    for file in signal_files(path):
        try:
            read.append(read_signals(file, length, choice))
        except InputError as error:
            left_out.append(str(error))
    if not read:
        raise InputError(left_out[0] if left_out else f"{path}: no signals ({', '.join(SUFFIXES)})")
    return read, left_out


def open_signals(
    path: Path,
    model: SignalPredictor | SignalSpec | int | None = None,
    lead: str | None = None,
    slide: bool = False,
) -> SignalSet:
    """A folder or one file, cut for a model, or to a length, or as its files suggest.

    With `slide`, a new model's recordings get sliding windows even if they have beats.
    """
    predictor = model if isinstance(model, SignalPredictor) else None
    given = model.spec if isinstance(model, SignalPredictor) else model
    if isinstance(given, SignalSpec):
        spec, (read, left_out) = given, _read_all(path, given.length, LeadChoice(lead, given.lead))
    else:
        read, left_out = _read_all(path, given, LeadChoice(lead))
        spec = SignalSpec.checked(str(path), _suggested(read, given, slide))
    rates = sorted(filter(None, {spec.rate_hz, *(signals.rate_hz for signals in read)}))
    if not spec.aligned and len(rates) > 1:
        raise InputError(
            f"{path}: {rates[0]} Hz and {rates[1]} Hz do not mix. Resample to one rate."
        )
    folder = path if path.is_dir() else path.parent
    found = SignalSet(path, spec, [signals.path for signals in read], [], left_out)
    labels = {label.casefold() for signals in read for label in signals.labels or ()}
    normal = _normal_labels(folder, labels) if labels else set()
    for signals in read:
        folders = {part.casefold() for part in signals.path.relative_to(folder).parts[:-1]}
        filed = True if folders & _ABNORMAL else False if folders & _NORMAL else None
        split = _split(signals.path, folder) if path.is_dir() else None
        like = _Filing(filed, split)
        try:
            if signals.samples.ndim == 2:
                _add_beats(found, signals, like, normal)
            else:
                _add_recording(found, signals, like, predictor)
        except InputError as error:
            left_out.append(f"{signals.path}: {error}")
    if not found.examples:
        raise InputError(f"none of its windows can be used. The first is {left_out[0]}")
    return found


def stacked(examples: list[SignalWindow]) -> Array:
    return np.array([example.z for example in examples])
