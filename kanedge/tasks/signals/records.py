"""Recordings in binary files, each read by its format's library: WFDB, EDF, BDF and WAV."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError, require_extra
from kanedge.io.text_files import read_text
from kanedge.progress import say
from kanedge.tasks.signals.leads import LeadChoice
from kanedge.tasks.signals.samples import BLOCK_SAMPLES, Samples, lazily

WFDB_PARTS = (".dat", ".mat", ".atr", ".qrs", ".xws")
"""Of the files that go with a record's .hea."""
_BEAT_SYMBOLS = list("NLRBAaJSVrFejnE/fQ?")  # Other annotations mark rhythms, noise and notes.
_EDF_RECORDS = slice(236, 244)  # Where the header counts its data records: -1 while recording.
_SHORT_DATA = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)  # In libsndfile's log.
_UNKNOWN_BYTES = 0x7FFF0000  # A WAV file that was written to a pipe states more.
_STATED_BYTES = re.compile(r"^RIFF : (\d+)", re.MULTILINE)
_LONGEST_TAG = 256  # bytes, which a music player may add after a WAV file's end


@dataclass(frozen=True)
class Lead:
    samples: Samples
    rate_hz: int | None = None
    name: str | None = None


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    """These libraries raise whatever a bad field happens to cause."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError("a data file or segment that its header names is missing") from None
    except Exception as error:
        raise InputError(f"truncated, damaged or not {kind} ({error})") from None


def _record_name(header: Path) -> str:
    """Absolute, so that the library cannot take it for a URL."""
    return str(header.absolute().with_suffix(""))


def read_wfdb(header: Path, choice: LeadChoice) -> Lead:
    require_extra("ecg", "Reading WFDB")
    import wfdb

    with _reading("a WFDB record"):
        about = wfdb.rdheader(_record_name(header), rd_segments=True)
        names = [name or "" for name in about.sig_name or ()]
    index = choice.among(names)

    def frames(start: int, end: int | None) -> Array:
        with _reading("a WFDB record"):
            found = wfdb.rdrecord(_record_name(header), start, end, [index], smooth_frames=False)
            return found.e_p_signal[0]

    if not about.sig_len:  # A header need not state it.
        return Lead(frames(0, None), round(about.fs * about.samps_per_frame[index]), names[index])
    each = len(frames(about.sig_len - 1, about.sig_len))  # This also shows a truncated file.

    def read(start: int, end: int) -> Array:
        return frames(start // each, -(-end // each))[start % each :][: end - start]

    return Lead(lazily(about.sig_len * each, read), round(about.fs * each), names[index])


def wfdb_beats(header: Path) -> tuple[Array, Array] | None:
    """The time in seconds of each beat that its .atr file marks, and whether it is abnormal."""
    if not (path := header.with_suffix(".atr")).is_file():
        return None
    import wfdb

    with _reading(f"WFDB annotations in {path.name}"):
        marks = wfdb.rdann(_record_name(header), "atr")
        symbols = np.array(marks.symbol)
        beats = np.isin(symbols, _BEAT_SYMBOLS)
        return (marks.sample[beats] / marks.fs, symbols[beats] != "N") if beats.any() else None


def wfdb_segments(header: Path) -> list[Path]:
    """The headers that a record of several segments is made of."""
    lines = map(str.split, read_text(header, "replace").splitlines())
    names = [words[0] for words in lines if words and not words[0].startswith("#")]
    return [header.parent / f"{name}.hea" for name in names[1:] if "/" in names[0]]


def read_edf(path: Path, choice: LeadChoice) -> Lead:
    require_extra("ecg", "Reading EDF")
    import edfio

    with path.open("rb") as file:
        start = file.read(256)
    is_bdf = start.startswith(b"\xffBIOSEMI")

    def opened() -> Any:
        return (edfio.read_bdf if is_bdf else edfio.read_edf)(path, header_encoding="latin-1")

    with _reading("EDF"):
        edf, stated = opened(), int(start[_EDF_RECORDS])
        if stated > edf.num_data_records:
            raise InputError(f"truncated: it holds {edf.num_data_records} of {stated} data records")
        if edf.reserved.startswith(("EDF+D", "BDF+D")) and not edf.is_continuous:
            raise InputError("its recording was interrupted (EDF+D). Export each part on its own.")
        index = choice.among(edf.labels)
        signal = edf.signals[index]
        rate, count = signal.sampling_frequency, signal.samples_per_data_record
        count *= edf.num_data_records

    def read(start: int, end: int) -> Array:
        # The library maps an EDF file, and what was read stays in memory until that is dropped.
        with _reading("EDF"):
            own = signal if is_bdf else opened().signals[index]
            return own.get_data_slice(start / rate, end / rate)

    return Lead(lazily(count, read), round(rate), signal.label)


def _wav_channel(path: Path, channels: int, choice: LeadChoice) -> tuple[int, str | None]:
    """A silent channel, or a copy of another, is no lead."""
    import soundfile

    if channels > 1 and not choice.given:
        live, alike = np.zeros(channels, bool), np.ones((channels, channels), bool)
        with path.open("rb") as raw:
            for block in soundfile.blocks(raw, BLOCK_SAMPLES // channels):
                block = np.nan_to_num(block)
                live |= block.any(0)
                for first in np.flatnonzero(alike.sum(1) > 1):
                    alike[first] &= (block == block[:, [first]]).all(0)
        if alike[live.argmax(), live].all():
            return int(live.argmax()), None
    index = choice.among([""] * channels)
    return index, str(index + 1) if channels > 1 else None


def read_wav(path: Path, choice: LeadChoice) -> Lead:
    import soundfile

    with _reading("a WAV file"), path.open("rb") as raw:
        about = soundfile.info(raw)
        index, name = _wav_channel(path, about.channels, choice)
    if (short := _SHORT_DATA.search(about.extra_info)) and int(short[1]) < _UNKNOWN_BYTES:
        raise InputError(f"truncated: it holds {short[2]} of {short[1]} bytes of samples")
    # A recorder that loses power has written more than its header last counted.
    stated = _STATED_BYTES.search(about.extra_info)
    if stated and (spare := path.stat().st_size - 8 - int(stated[1])) > _LONGEST_TAG:
        say(f"{path}: its header leaves out its last {spare} bytes, so they were not read.")

    def read(start: int, end: int) -> Array:
        with _reading("a WAV file"), path.open("rb") as raw:
            return soundfile.read(raw, end - start, start, always_2d=True)[0][:, index].copy()

    return Lead(lazily(about.frames, read), about.samplerate, name)
