"""Volumes and signals. No model of either is shipped, so the tests' tiny ones stand in."""

import json
from pathlib import Path

import numpy as np

from harness.jobs import STORED, job
from harness.processes import Cost, run
from tests.signals import write_beats, write_recording, write_signals
from tests.volumes import heads, save, write_volumes

_VOLUMES, _SIGNALS = STORED / "0.3.0/volumes", STORED / "0.3.0/signals"


def _heads(count: int) -> Path:
    if not (folder := Path(f"heads-{count}")).exists():
        write_volumes(folder, count - count // 4, count // 4, (32, 48, 32))
    return folder


@job("run one volume --out", 1000, "kilovoxels")
def _(kilovoxels: int) -> Cost:
    ((voxels, _),) = heads(1, (round(10 * kilovoxels ** (1 / 3)),) * 3)
    path = save(Path("head.nii.gz"), voxels)
    cost = run("run", _VOLUMES / "bundle", path, "--json", "--out", f"labels-{kilovoxels}")
    assert Path(json.loads(cost.out)["mask"]).is_file()
    return cost


@job("eval volumes", 12, "volumes", needs="volumes")
def _(count: int) -> Cost:
    cost = run("eval", _VOLUMES / "bundle", _heads(count), "--json")
    assert json.loads(cost.out)["images"] == count // 4
    return cost


@job("train volumes, one epoch", 8, "volumes", needs="train")
def _(count: int) -> Cost:
    start, out = _VOLUMES / "model.safetensors", Path(f"heads-{count}.safetensors")
    cost = run("train", _heads(count), "--from", start, "--epochs", 1, "--out", out)
    assert out.is_file()
    return cost


@job("run signals", 2000, "beats")
def _(count: int) -> Cost:
    cost = run("run", _SIGNALS / "bundle", write_beats(Path("beats.txt"), count), "--json")
    assert sum(json.loads(line)["score"] > 0 for line in cost.out.splitlines()) == count
    return cost


@job("run a recording", 500, "beats")
def _(count: int) -> Cost:
    cost = run("run", _SIGNALS / "bundle", write_recording(Path("long.wav"), count), "--json")
    assert cost.out.count('"score"') > count / 2
    return cost


@job("signal denoise", 500, "beats")
def _(count: int) -> Cost:
    source, out = write_beats(Path("noisy.txt"), count), f"denoised-{count}.npy"
    cost = run("signal", "denoise", _SIGNALS / "bundle", source, "--out", out)
    assert len(np.load(out)) == count
    return cost


@job("train signals, one epoch", 1000, "beats", needs="train")
def _(count: int) -> Cost:
    data, out = write_signals(Path(f"beats-{count}"), count), Path(f"beats-{count}.safetensors")
    cost = run("train", data, "--from", _SIGNALS / "model.safetensors", "--epochs", 1, "--out", out)
    assert out.is_file()
    return cost
