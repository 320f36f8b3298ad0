"""Commands and calls that need no torch, and end by themselves."""

import json
import math
from contextlib import closing
from pathlib import Path

import numpy as np

from harness.jobs import frame, job, leaves, photos, scans
from harness.processes import Cost, python, run
from harness.results import result
from kanedge.fleet.survey.store import open_survey, store
from tests import scanner
from tests.io.test_bags import Bag
from tests.mjpeg import NetworkCamera
from tests.samples import write_video

_PREDICT = """
import sys, kanedge, numpy as np
model, rgb = kanedge.load(sys.argv[1], threads=1, brief=True), np.load(sys.argv[2])
box = [tuple(map(int, sys.argv[3:]))] if sys.argv[3:] else []
for _ in range(10):
    found = model.predict(rgb, *box)
    assert found.mask.shape == rgb.shape[:2] and (not box or found.uncertainty.any())
"""


def _size(kilopixels: int) -> tuple[int, int]:
    height = round(math.sqrt(750 * kilopixels))
    return 4 * height // 3, height


def _measured(count: int, *arguments: object, key: str = "severity_pct") -> Cost:
    cost = run("run", *arguments, "--json")
    lines = [json.loads(line) for line in cost.out.splitlines()]
    assert len(lines) == count and all(line[key] > 0 for line in lines), cost.out[-1000:]
    return cost


@job("--help")
def _() -> Cost:
    return run("--help")


@job("doctor")
def _() -> Cost:
    return run("doctor")


@job("load")
def _() -> Cost:
    return python("import kanedge; kanedge.load('leaf', threads=1)")


@job("predict leaf, ten times", 1200, "kilopixels")
def _(kilopixels: int) -> Cost:
    np.save("frame.npy", frame(_size(kilopixels)))
    return python(_PREDICT, "leaf", "frame.npy")


@job("predict surface, ten times", 500, "kilopixels")
def _(kilopixels: int) -> Cost:
    np.save("frame.npy", frame(_size(kilopixels)))
    return python(_PREDICT, "surface", "frame.npy")


@job("predict ultrasound, ten times", 500, "kilopixels")
def _(kilopixels: int) -> Cost:
    rgb, _, box = scanner.drawn_scan(size=_size(kilopixels))
    np.save("frame.npy", rgb)
    return python(_PREDICT, "ultrasound", "frame.npy", *box)


@job("run photos", 20, "photos")
def _(count: int) -> Cost:
    return _measured(count, "leaf", photos(count))


@job("run photos --out", 10, "photos")
def _(count: int) -> Cost:
    return _measured(count, "leaf", photos(count), "--out", f"masks-{count}")


@job("run one photo --out", 10_000, "kilopixels")
def _(kilopixels: int) -> Cost:
    return _measured(1, "leaf", photos(1, _size(kilopixels)), "--out", f"mask-{kilopixels}")


@job("run video", 50, "frames")
def _(count: int) -> Cost:
    return _measured(count, "leaf", write_video(Path("row.avi"), [frame((1280, 720))] * count))


@job("run stream", 30, "frames")
def _(count: int) -> Cost:
    with NetworkCamera(frame((1280, 720)), rate=60) as camera:
        return _measured(count, "leaf", camera.url, "--max-frames", count)


@job("run bag", 50, "frames", needs="bags")
def _(count: int) -> Cost:
    with Bag(Path(f"bag-{count}")) as bag:
        for index in range(count):
            bag.fix(index / 10, 45 + index * 1e-6)
            bag.image(index / 10)
    return _measured(count, "leaf", bag.path)


@job("run DICOM files", 20, "files", needs="cart")
def _(count: int) -> Cost:
    for index in range(count):
        scanner.written(scanner.image(), f"dicom-{count}/{index}.dcm")
    return _measured(count, "ultrasound", f"dicom-{count}", "--auto-box", key="area_mm2")


@job("run DICOM loop", 50, "frames", needs="cart")
def _(count: int) -> Cost:
    path = scanner.written(scanner.jpeg_loop(count, (800, 600)), "loop.dcm")
    box = ",".join(map(str, scanner.drawn_scan(size=(800, 600))[2]))
    return _measured(count, "ultrasound", path, "--box", box, key="area_mm2")


@job("check", 40, "images")
def _(count: int) -> Cost:
    cost = run("check", leaves(count), "--json", "--out", "check.html")
    assert json.loads(cost.out)["images"] == count
    return cost


@job("eval leaf", 40, "images")
def _(count: int) -> Cost:
    cost = run("eval", "leaf", leaves(count) / "train", "--json", "--out", "eval.html")
    assert json.loads(cost.out)["classes"]["leaf"]["iou"] > 50
    return cost


@job("eval ultrasound", 12, "scans")
def _(count: int) -> Cost:
    cost = run("eval", "ultrasound", scans(count), "--json")
    assert json.loads(cost.out)["images"] == count
    return cost


@job("report", 20_000, "results")
def _(count: int) -> Cost:
    with closing(open_survey(survey := Path(f"report-{count}.db"), create=True)) as db:
        store(db, [*map(result, range(count))])
    cost = run("report", survey, "--out", "map")
    assert Path("map/results.csv").read_text().count("\n") == count + 1
    return cost
