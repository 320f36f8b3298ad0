"""The whole frame path with `leaf`: large frames, folders, start-up and memory. Prints JSON."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import psutil
import typer

import kanedge
from kanedge.arrays import Rgb, Size
from kanedge.drawing.leaves import draw_leaves

KANEDGE = [sys.executable, "-m", "kanedge"]


def photo(size: Size) -> Rgb:
    rgb = draw_leaves((size[0] // 2, size[1] // 2), [10.0], np.random.default_rng(0))[0]
    return cv2.resize(rgb, size)


def in_turn(calls: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median milliseconds."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: float(np.median(values)) for name, values in times.items()}


def run(*arguments: str) -> str:
    return subprocess.run([*KANEDGE, *arguments], capture_output=True, check=True, text=True).stdout


def large_frame(rounds: int) -> dict[str, float]:
    model, frame = kanedge.load("leaf", threads=1), photo((2560, 1920))
    assert model.predict(frame).grade == "moderate"
    calls = {
        "2560x1920 to severity, ms": lambda: model.predict(frame).severity_pct,
        "2560x1920 to full-size mask, ms": lambda: model.predict(frame).mask,
        "OpenCV area resize, ms": lambda: cv2.resize(
            frame, (341, 256), interpolation=cv2.INTER_AREA
        ),
    }
    return in_turn(calls, rounds)


def folder_of_jpegs(folder: Path, count: int, rounds: int, sample: Path | None) -> dict[str, float]:
    encoded = cv2.imencode(".jpg", photo((2048, 1024))[..., ::-1])[1].tobytes()
    contents = [path.read_bytes() for path in sample.glob("*.jpg")] if sample else [encoded]
    paths = [folder / f"{index}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        path.write_bytes(contents[index % len(contents)])

    def measure() -> None:
        assert (
            run("run", "leaf", str(folder), "--json", "--threads", "1").count('"basis": "leaf"')
            == count
        )

    calls = {
        "run on the JPEGs, ms": measure,
        "cv2.imread alone, ms": lambda: [cv2.imread(str(path)).shape for path in paths],
        "--help, ms": lambda: run("--help"),
        "run on one photo, ms": lambda: run("run", "leaf", str(paths[0])),
    }
    return in_turn(calls, rounds)


def long_video(folder: Path, frames: int) -> dict[str, float]:
    path, bgr = folder / "long.avi", photo((256, 256))[..., ::-1].copy()
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, (256, 256))
    for _ in range(frames):
        writer.write(bgr)
    writer.release()
    command = [*KANEDGE, "run", "leaf", str(path), "--json"]
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        memory = [process.memory_info().rss / 1e6 for _ in process.stdout]
    assert len(memory) == frames
    return {"video, early MB": memory[frames // 10], "video, late MB": memory[frames * 9 // 10]}


def main(quick: bool = False, photos: Path | None = None) -> None:
    """PHOTOS is a folder of JPEGs to repeat, in place of a drawn one."""
    cv2.setNumThreads(1)
    with TemporaryDirectory() as name:
        figures = large_frame(3 if quick else 200)
        figures |= folder_of_jpegs(Path(name), 5 if quick else 500, 1 if quick else 3, photos)
        figures |= long_video(Path(name), 300 if quick else 10_000)
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
