"""Reconstructing, denoising, filling and generating, from a file to a file."""

import csv
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.files import write_whole
from kanedge.io.writers import inert
from kanedge.tasks.signals.files import read_signals
from kanedge.tasks.signals.leads import LeadChoice
from kanedge.tasks.signals.predictor import Restoration, SignalPredictor

_WRITTEN = (".csv", ".npy", ".wav")


@dataclass(frozen=True)
class SignalOutput:
    samples: Array
    """(beats, L), or (n,) for a recording."""
    labels: list[str] | None = None
    rate_hz: int | None = None
    faults: list[str] = field(default_factory=list)


def _beat(model: SignalPredictor, task: Restoration, beat: Array) -> Array:
    if task == "reconstruct":
        return model.predict(beat).reconstruction
    return model.fill(beat) if task == "fill" else model.denoise(beat)


def restored_file(
    model: SignalPredictor, task: Restoration, path: Path, lead: str | None = None
) -> SignalOutput:
    """A beat that fails becomes a row of NaN, so that the others keep their places."""
    signals = read_signals(path, model.spec.length, LeadChoice(lead, model.spec.lead))
    if signals.samples.ndim == 1:
        try:
            samples, failed = model.restore_recording(
                task, np.asarray(signals.samples), signals.rate_hz
            )
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        faults = [f"{path}, samples {s.start}-{s.end} are unchanged: {s.fault}" for s in failed]
        return SignalOutput(samples, None, signals.rate_hz, faults)
    beats, faults = np.full((len(signals.samples), model.spec.length), np.nan), []
    for index, (row, beat, fault) in enumerate(signals.beats()):
        try:
            if fault:
                raise InputError(fault)
            beats[index] = _beat(model, task, beat)
        except InputError as error:
            faults.append(f"{path}, row {row}: {error}")
    if len(faults) == len(beats):
        raise InputError(faults[0])
    return SignalOutput(beats, signals.labels, None, faults)


def check_destination(out: Path) -> None:
    if out.suffix.lower() not in _WRITTEN:
        raise InputError(f"{out}: the name must end in one of {', '.join(_WRITTEN)}")
    if out.exists():
        raise InputError(f"{out} exists. Choose another --out.")


def write_csv(made: SignalOutput, stream: TextIO) -> None:
    """A beat in each row, after its label if it had one, or a recording in one column."""
    writer = csv.writer(stream, lineterminator="\n")
    for index, row in enumerate(made.samples.reshape(len(made.samples), -1)):
        label = made.labels[index] if made.labels else None
        first = [] if label is None else [label if label.lstrip("-").isdigit() else inert(label)]
        writer.writerow([*first, *(f"{value:.9g}" for value in row.tolist())])


def write_output(made: SignalOutput, out: Path) -> None:
    check_destination(out)
    content = io.BytesIO()
    if out.suffix.lower() == ".npy":
        np.save(content, made.samples)
    elif out.suffix.lower() == ".csv":
        write_csv(made, text := io.TextIOWrapper(content, "utf-8"))
        text.flush()
    elif made.rate_hz:
        import soundfile

        soundfile.write(content, made.samples, made.rate_hz, "FLOAT", format="WAV")
    else:
        raise InputError(
            f"{out}: the source gives no sample rate, which a WAV file needs. Use .csv."
        )
    write_whole(out, content.getvalue())
