"""The whole frame path with `leaf`: large frames, folders, start-up and memory. Prints JSON."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import psutil
import typer
from harness import KANEDGE, run
from harness.jobs import frame
from harness.timing import in_turn

import kanedge
from tests.samples import write_video


def large_frame(rounds: int) -> dict[str, float]:
    model, rgb = kanedge.load("leaf", threads=1), frame((2560, 1920))
    assert model.predict(rgb).grade == "moderate"
    calls = {
        "2560x1920 to severity, ms": lambda: model.predict(rgb).severity_pct,
        "2560x1920 to full-size mask, ms": lambda: model.predict(rgb).mask,
        "OpenCV area resize, ms": lambda: cv2.resize(rgb, (341, 256), interpolation=cv2.INTER_AREA),
    }
    return in_turn(calls, rounds)


def folder_of_jpegs(folder: Path, count: int, rounds: int, sample: Path | None) -> dict[str, float]:
    encoded = cv2.imencode(".jpg", frame((2048, 1024))[..., ::-1])[1].tobytes()
    contents = [path.read_bytes() for path in sample.glob("*.jpg")] if sample else [encoded]
    paths = [folder / f"{index}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        path.write_bytes(contents[index % len(contents)])

    def measure() -> None:
        assert (
            run("run", "leaf", str(folder), "--json", "--threads", "1").out.count('"basis": "leaf"')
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
    path = write_video(folder / "long.avi", [frame((256, 256))] * frames, rate=30)
    command = [*KANEDGE, "run", "leaf", str(path), "--json"]
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        memory = [process.memory_info().rss / 1e6 for _ in process.stdout]
    assert len(memory) == frames
    return {"video, early MB": memory[frames // 10], "video, late MB": memory[frames * 9 // 10]}


def main(quick: bool = False, photos: Path | None = None) -> None:
    """PHOTOS is a folder of JPEGs to repeat, in place of a synthetic one."""
    cv2.setNumThreads(1)
    with TemporaryDirectory() as name:
        figures = large_frame(3 if quick else 200)
        figures |= folder_of_jpegs(Path(name), 5 if quick else 500, 1 if quick else 3, photos)
        figures |= long_video(Path(name), 300 if quick else 10_000)
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
