"""Drawn heartbeats as files. They are no evidence of accuracy."""

import numpy as np

from kanedge.data.synthetic.beats import draw_beat


def drawn_beats(count, length=64, seed=0, every=4):
    """Labels as UCR has them, where 1 is normal, and beats. Each `every`th is abnormal."""
    rng = np.random.default_rng(seed)
    labels = 1 + (np.arange(1, count + 1) % every == 0)
    return labels, np.array([draw_beat(length, rng, label == 2) for label in labels])


def write_beats(path, count=8, length=64, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = np.column_stack(drawn_beats(count, length, seed))
    np.savetxt(path, table, "%.6g", "," if path.suffix == ".csv" else "  ")
    return path


def write_signals(folder, train=96, val=32, length=64):
    write_beats(folder / "train/beats.txt", train, length, 1)
    write_beats(folder / "val/beats.txt", val, length, 2)
    return folder


def joined(beats, sizes):
    """One recording, in which each beat is stretched to its size."""
    along = np.linspace(0, 1, beats.shape[1])
    return np.concatenate(
        [np.interp(np.linspace(0, 1, n), along, beat) for beat, n in zip(beats, sizes, strict=True)]
    )


def write_recording(path, beats=20, rate=250):
    import soundfile

    soundfile.write(path, joined(drawn_beats(beats, 200, 3)[1], [200] * beats) / 2, rate)
    return path


def drawn_recording(count, rate=250, seed=0, early=(), wide=()):
    """Samples on a wandering baseline, and their R peaks. `early` beats have a normal shape."""
    rng, size = np.random.default_rng(seed), round(0.7 * rate)
    intervals = 0.8 * rate * rng.normal(1, 0.02, count)
    intervals[list(early)] *= 0.72
    starts = intervals.cumsum().round().astype(int) - rate // 2
    samples = 0.2 * np.sin(np.arange(starts[-1] + size + rate // 10) / rate)
    for index, start in enumerate(starts):
        samples[start : start + size] += draw_beat(size, rng, index in wide)
    return samples, starts + round(0.3 * size)


def write_wfdb(path, leads, rate, fmt="16", peaks=None, symbols=None):
    """`leads` maps names to millivolts."""
    import wfdb

    path.parent.mkdir(parents=True, exist_ok=True)
    count, place = len(leads), {"write_dir": str(path.parent)}
    scale = {"fmt": [fmt] * count, "adc_gain": [200] * count, "baseline": [0] * count}
    samples = np.column_stack(list(leads.values()))
    wfdb.wrsamp(path.stem, rate, ["mV"] * count, list(leads), samples, **scale, **place)
    if symbols:
        wfdb.wrann(path.stem, "atr", np.asarray(peaks), symbols, **place)
    return path.with_suffix(".hea")


def write_edf(path, leads, rate):
    """Whole seconds of them."""
    import edfio

    whole, signal = (
        (edfio.Bdf, edfio.BdfSignal) if path.suffix == ".bdf" else (edfio.Edf, edfio.EdfSignal)
    )
    signals = [signal(v[: len(v) // rate * rate], rate, label=name) for name, v in leads.items()]
    whole(signals, annotations=[edfio.EdfAnnotation(0, None, "start")]).write(path)
    return path
