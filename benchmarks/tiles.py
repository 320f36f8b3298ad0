"""`surface` on one core: a camera frame's time, and a huge image's memory. Prints JSON."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import typer
from frame_path import in_turn
from harness import run

import kanedge
from kanedge.data.synthetic.texture import clouds, developed


def main(quick: bool = False, model: str = "surface") -> None:
    cv2.setNumThreads(1)
    surface = kanedge.load(model, threads=1, brief=quick)
    frame = np.dstack(
        [developed(110 + 30 * clouds((1130, 460), 0.8, np.random.default_rng(0)))] * 3
    )
    calls = {
        "1130x460 to severity, ms": lambda: surface.predict(frame).severity_pct,
        "1130x460 to full-size mask, ms": lambda: surface.predict(frame).mask,
    }
    figures, size = in_turn(calls, 3 if quick else 200), (1500, 1000) if quick else (12_000, 8_400)
    with TemporaryDirectory() as folder:
        for suffix in ("jpg", "png"):
            cv2.imwrite(path := f"{folder}/huge.{suffix}", cv2.resize(frame, size))
            cost = run("run", model, path, "--json", "--out", f"{folder}/out")
            mask = cv2.imread(json.loads(cost.out)["mask"], cv2.IMREAD_GRAYSCALE)
            assert mask.shape == size[::-1]
            figures[f"{size[0]}x{size[1]} {Path(path).suffix}, peak MB"] = cost.peak_mb
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
