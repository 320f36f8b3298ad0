"""`kanedge run` for signals: a reading for each window, as lines, files and messages.

A file's name may be a patient's. Off the terminal, a source is known only by a random alias.
"""

import secrets
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kanedge.errors import InputError
from kanedge.fleet.messages import SignalMessage
from kanedge.fleet.outbox import Kind
from kanedge.io.outputs import OutputFolder
from kanedge.io.passed_over import OWN_RESULT, PassedOver
from kanedge.io.queue import Item
from kanedge.io.writers import Layout, csv_writer
from kanedge.progress import say
from kanedge.tasks.interface import Failures, RunRequest
from kanedge.tasks.signals.errors import WindowError
from kanedge.tasks.signals.files import RESULTS, SUFFIXES, header_of, read_signals, signal_files
from kanedge.tasks.signals.leads import LeadChoice
from kanedge.tasks.signals.predictor import SignalPredictor
from kanedge.tasks.signals.records import WFDB_PARTS
from kanedge.tasks.signals.samples import first_missing
from kanedge.tasks.signals.tables import Signals

if TYPE_CHECKING:
    from kanedge.fleet.recorder import Recorder

_COLUMNS = ["row", "start", "end", "score", "threshold", "anomaly", "error"]
_TIMING = ["peak", "interval"]
_BATCH = 500  # messages that go to disk in one step


@dataclass(frozen=True)
class SignalReading:
    source: str
    alias: str
    row: int | None = None
    """In the file, from 1: a beat's, or that of a window's first sample or first missing one."""
    start: int | None = None
    end: int | None = None
    """Samples of a recording, from 0, the end excluded."""
    score: float | None = None
    threshold: float | None = None
    anomaly: bool | None = None
    peak: int | None = None
    interval: float | None = None
    """As in `Span`."""
    fault: str | None = None
    public_fault: str | None = None
    """The cause may quote the file, so off the terminal only its kind is told."""

    @property
    def where(self) -> str:
        row = "" if self.row is None else f", row {self.row}"
        return (
            self.source + row + ("" if self.end is None else f", samples {self.start}-{self.end}")
        )


def _beats(
    model: SignalPredictor, signals: Signals, base: SignalReading
) -> Iterator[SignalReading]:
    for row, beat, fault in signals.beats():
        try:
            if fault:
                raise WindowError(fault)
            result = model.predict(beat)
        except WindowError as error:
            yield replace(base, row=row, fault=str(error), public_fault=error.kind)
        else:
            figures = round(result.score, 6), round(model.normal.threshold, 6), result.anomaly
            yield SignalReading(base.source, base.alias, row, None, None, *figures)


def _windows(
    model: SignalPredictor, signals: Signals, base: SignalReading
) -> Iterator[SignalReading]:
    first, last, threshold = None, 0, round(model.normal.threshold, 6)

    def row_of(sample: int) -> int | None:
        return None if signals.rows is None else int(signals.rows[sample : sample + 1][0])

    for span, result in model.predict_recording(signals.samples, signals.rate_hz):
        first, last = span.start if first is None else first, span.end
        if span.error:
            missing = first_missing(signals.samples, span.start, span.end)
            place = row_of(missing or span.start), span.start, span.end
            failed = SignalReading(base.source, base.alias, *place)
            yield replace(failed, fault=span.fault, public_fault=span.error.kind)
        elif result:
            place = row_of(span.start), span.start, span.end
            figures = round(result.score, 6), threshold, result.anomaly
            timing = span.peak, span.interval and round(span.interval, 3)
            yield SignalReading(base.source, base.alias, *place, *figures, *timing)
    if (left := (first or 0) + len(signals.samples) - last) > len(signals.samples) / 1000 + 4:
        say(f"{signals.path}: {left} samples at its ends hold no whole beat, and were not scored.")


def readings(
    model: SignalPredictor, paths: list[Path], lead: str | None = None
) -> Iterator[SignalReading]:
    choice = LeadChoice(lead, model.spec.lead)
    for path in paths:
        base = SignalReading(str(path), f"signal-{secrets.token_hex(6)}")
        try:
            signals = read_signals(path, model.spec.length, choice)
            if signals.lead and not lead:
                say(f"{path}: reading lead {signals.lead[:20]!r}")
            yield from (_beats if signals.samples.ndim == 2 else _windows)(model, signals, base)
        except InputError as error:
            fault = str(error).removeprefix(str(path)).lstrip(":, ")
            yield replace(base, fault=fault, public_fault="unusable file")


def _note_unused(passed: PassedOver, folder: Path, used: set[Path]) -> None:
    for path in passed.files_in(folder):
        if path in used or (path.suffix in WFDB_PARTS and header_of(path) in used):
            continue
        if path.name.endswith(RESULTS):
            passed.add(path, OWN_RESULT)
        elif path.suffix.lower() in SUFFIXES or header_of(path) != path:
            passed.add(path, "of notes, or segments of another record")
        else:
            passed.add(path, f"not ending in {', '.join(SUFFIXES)}")


def _paths(sources: list[str]) -> list[Path]:
    """A shell's 100.* names one WFDB record three times, so that counts once."""
    paths, passed = list[Path](), PassedOver()
    for source in (header_of(Path(source)) for source in sources):
        if not source.exists():
            raise InputError(f"{source}: no such file or folder")
        if not (found := signal_files(source)):
            raise InputError(f"{source}: no signals ({', '.join(SUFFIXES)})")
        if source.is_dir():
            _note_unused(passed, source, set(found))
        paths += [] if source.suffix == ".hea" and source in paths else found
    if summary := passed.summary():
        say(summary)
    return paths


class Readings(Layout):
    columns = ("source", "alias", *_COLUMNS, *_TIMING)
    heading = f"{'score':>9}  {'verdict':<8} source"
    flushed = False  # A window takes little longer than a write.

    def fields(self, item: SignalReading) -> dict[str, Any]:
        error = item.fault and f"{item.where}: {item.fault}"
        found = vars(item) | {"fault": None, "public_fault": None, "error": error}
        return {key: value for key, value in found.items() if value is not None}

    def line(self, row: SignalReading) -> str:
        if row.fault:
            return f"{'-':>9}  {'failed':<8} {row.where}: {row.fault}"
        timed = row.anomaly and row.interval is not None
        timing = f", at {row.interval:.0%} of the usual interval" if timed else ""
        return f"{row.score:9.4f}  {'ANOMALY' if row.anomaly else 'normal':<8} {row.where}{timing}"


class _Files:
    """A CSV file for each source, named by its alias."""

    _columns = (*_COLUMNS, *_TIMING)

    def __init__(self, folder: Path) -> None:
        self._folder, self._alias, self._stack = OutputFolder(folder).path, "", ExitStack()

    def write(self, reading: SignalReading) -> None:
        if reading.alias != self._alias:
            self.close()
            self._alias, path = reading.alias, self._folder / (reading.alias + RESULTS)
            self._writer = csv_writer(self._stack.enter_context(path.open("x")), self._columns)
            say(f"Writing the results of {reading.source} to {path}")
        self._writer.writerow(
            map((vars(reading) | {"error": reading.public_fault}).get, self._columns)
        )

    def close(self) -> None:
        self._stack.close()


class _Messages:
    def __init__(self, recorder: "Recorder", model: str) -> None:
        # The model's name may be a patient's too, as one is often trained for each.
        self._recorder, self._model = recorder, model.rpartition("@")[2]
        self._waiting: list[Item] = []
        self._alias = ""

    def write(self, reading: SignalReading) -> None:
        if reading.alias != self._alias:
            self._alias = reading.alias
            say(f"Publishing the results of {reading.source} as {reading.alias}")
        message = SignalMessage(
            id=uuid.uuid4().hex,
            robot=self._recorder.robot,
            time=datetime.now(timezone.utc),
            model=self._model,
            source=reading.alias,
            error=reading.public_fault,
            **{key: getattr(reading, key) for key in _COLUMNS[:-1]},
        )
        self._waiting.append(Item(message.robot, message.id, Kind.signal, message.encoded()))
        if len(self._waiting) >= _BATCH:
            self.close()

    def close(self) -> None:
        waiting, self._waiting = self._waiting, []
        self._recorder.store_patiently(waiting)


def run(request: RunRequest) -> Failures:
    model, out, link = request.load(request.few_files), request.out, request.link
    paths, failures, recorder = _paths(request.sources), 0, None
    with ExitStack() as stack:
        if link:
            from kanedge.fleet.recorder import Recorder

            recorder = stack.enter_context(closing(Recorder(link)))
        with ExitStack() as sinks:
            writers = [sinks.enter_context(closing(_Files(out))).write] if out else []
            if recorder:
                writers.append(sinks.enter_context(closing(_Messages(recorder, model.label))).write)
            show = Readings().writer(request.form, sys.stdout)
            for reading in islice(readings(model, paths, request.lead), request.max_frames):
                failures += reading.fault is not None
                for write in (*writers, show):
                    write(reading)
        if recorder and (left := recorder.finish()):
            say(left)
    return Failures(failures)
