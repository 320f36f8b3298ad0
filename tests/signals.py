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
