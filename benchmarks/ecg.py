"""An autoencoder on whole ECG recordings: what it flags, and what a day of ECG costs. Prints JSON.

It trains on a WFDB record's first five minutes, without their labels, and is judged on the rest by
the record's annotations. The record is then repeated to fill a day, and saved in each format.
With --quick, the record is synthetic, and no day is run.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
import typer
from harness.processes import run

from kanedge.models.checkpoint import save_checkpoint
from kanedge.tasks.signals.leads import LeadChoice
from kanedge.tasks.signals.records import read_wfdb, wfdb_beats
from kanedge.training.job import train, training_task_for
from kanedge.training.loop import Schedule
from kanedge.training.task import ModelConfig
from tests.signals import drawn_recording, write_edf, write_wfdb

SAME_BEAT_SECONDS = 0.15


def trained(samples: np.ndarray, rate: int, name: str, epochs: int, scratch: Path) -> Path:
    config, path = ModelConfig(name), scratch / "ecg.safetensors"
    task = training_task_for(config, [write_wfdb(scratch / "first", {"ECG": samples}, rate)], 0)
    save_checkpoint(train(task, Schedule(None, epochs, config.entry.optimizer_config), path), path)
    return path


def saved(path: Path, samples: np.ndarray, rate: int) -> Path:
    if path.suffix == ".hea":
        return write_wfdb(path, {"ECG": samples}, rate)
    if path.suffix == ".edf":
        return write_edf(path, {"ECG": samples}, rate)
    if path.suffix == ".wav":
        soundfile.write(path, samples / abs(samples).max(), rate)
    elif path.suffix == ".npy":
        np.save(path, samples)
    else:
        levels, index = np.unique(samples, return_inverse=True)
        path.write_text("ecg\n" + "".join(np.array([f"{v:g}\n" for v in levels], object)[index]))
    return path


def flags(model: Path, rest: Path, rate: int, seconds: np.ndarray) -> np.ndarray:
    """For each annotated beat: 1 if it was flagged, 0 if not, and NaN if it was not scored."""
    lines = list(map(json.loads, run("run", model, rest, "--json").out.splitlines()))
    peaks, flagged = np.array([(line["peak"] / rate, line["anomaly"]) for line in lines]).T
    nearest = abs(seconds[:, None] - peaks).argmin(1)
    return np.where(abs(peaks[nearest] - seconds) < SAME_BEAT_SECONDS, flagged[nearest], np.nan)


def main(
    record: Path | None = None,
    lead: str = "1",
    epochs: int = 100,
    hours: float = 24,
    formats: str = "hea,edf,wav,npy,csv",
    quick: bool = False,
) -> None:
    with TemporaryDirectory() as folder:
        scratch, name, learned = Path(folder), "kcae", 300
        if quick or not record:
            samples, peaks = drawn_recording(200, early=(150, 170))
            symbols = ["A" if beat in (150, 170) else "N" for beat in range(200)]
            record = write_wfdb(scratch / "synthetic", {"II": samples}, 250, "16", peaks, symbols)
            name, learned, epochs, formats = "ae", 90, 30, ""
        found = read_wfdb(record, LeadChoice(lead))
        samples, rate = np.asarray(found.samples), found.rate_hz
        model = trained(samples[: learned * rate], rate, name, epochs, scratch)
        if not quick:
            run(
                "export",
                model,
                "--int8",
                "--data",
                scratch / "first.hea",
                "--out",
                scratch / "int8",
            )
            model = scratch / "int8"
        seconds, abnormal = wfdb_beats(record)
        rest = saved(scratch / "rest.hea", samples[learned * rate :], rate)
        later = seconds > learned
        flagged, abnormal = flags(model, rest, rate, seconds[later] - learned), abnormal[later]
        figures = {
            "normal beats": int((~abnormal).sum()),
            "normal beats passed": int((flagged[~abnormal] == 0).sum()),
            "other beats": int(abnormal.sum()),
            "other beats flagged": int((flagged[abnormal] == 1).sum()),
        }
        day = np.resize(samples, round(hours * 3600 * rate))
        for suffix in filter(None, formats.split(",")):
            cost = run("run", model, path := saved(scratch / f"day.{suffix}", day, rate), "--json")
            figures[f"{suffix}, peak MB"] = round(cost.peak_mb)
            figures[f"{suffix}, CPU ms a beat"] = round(
                1e3 * cost.cpu_seconds / cost.out.count("\n"), 3
            )
            path.unlink()
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    typer.run(main)
