"""`kanedge run` on one core and on two: a 1080p video, a bag and a folder. Prints JSON.

Frames a second are of the whole command, with its start. `--inputs` keeps the inputs for next time.
"""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np
import typer
from harness import run

from tests import videos
from tests.bags import Bag
from tests.samples import leaf_photo, save


def panning(count: int, size: tuple[int, int]) -> list[np.ndarray]:
    """With a sensor's noise, which is most of what a codec has to do."""
    rgb, rng = cv2.resize(leaf_photo()[0], size), np.random.default_rng(0)
    noise = rng.integers(0, 6, rgb.shape, np.uint8)
    return [cv2.add(np.roll(rgb, 8 * n, 1), np.roll(noise, 97 * n, 0)) for n in range(count)]


def write_video(path: Path, frames: list[np.ndarray], repeats: int) -> None:
    """H.264 at a drone's or a phone's 16 Mbit/s. Repeating packets is quicker than encoding."""
    rate = {"preset": "veryfast", "b": "16M", "maxrate": "16M", "bufsize": "16M", "g": "30"}
    once = videos.write(path.with_name("once.mp4"), frames=frames, options=rate)
    with av.open(str(path), "w") as file:
        for repeat in range(repeats):
            with av.open(str(once)) as source:
                stream = source.streams.video[0]
                copy = file.streams[0] if repeat else file.add_stream_from_template(stream)
                for packet in filter(lambda packet: packet.size, source.demux()):
                    packet.pts += repeat * stream.duration
                    packet.dts += repeat * stream.duration
                    packet.stream = copy
                    file.mux(packet)


def write_inputs(folder: Path, frames: list[np.ndarray], repeats: int) -> None:
    write_video(folder / "row.mp4", frames, repeats)
    jpeg = save(folder / "photos/0.jpg", frames[0], quality=90)
    with Bag(folder) as bag:
        for number in range(len(frames) * repeats):
            bag.compressed(number / 30, "/camera", np.fromfile(jpeg, np.uint8))
            if number:
                jpeg.with_stem(str(number)).hardlink_to(jpeg)


def measure(source: Path, cores: list[int]) -> tuple[float, str]:
    os.sched_setaffinity(0, cores)
    cost = run("run", "leaf", source, "--json")
    return len(cost.out.splitlines()) / cost.seconds, cost.out


def main(quick: bool = False, inputs: Path | None = None, only: str = "", rounds: int = 3) -> None:
    cores, figures = sorted(os.sched_getaffinity(0))[:2], {}
    with TemporaryDirectory() as scratch:
        if not ((folder := inputs or Path(scratch)) / "photos").exists():
            folder.mkdir(exist_ok=True)
            frames = panning(4, (320, 180)) if quick else panning(30, (1920, 1080))
            write_inputs(folder, frames, 2 if quick else 30)
        sources = {"video": "row.mp4", "bag": "drive", "folder": "photos"}
        for name in only.split() or (["video"] if quick else sources):
            one, two = [], []
            for _ in range(1 if quick else rounds):
                one.append(measure(folder / sources[name], cores[:1]))
                two.append(measure(folder / sources[name], cores))
                assert one[-1][1].count("severity_pct") == two[-1][1].count("severity_pct") > 0
            figures[f"{name}, one core, fps"] = max(one)[0]
            figures[f"{name}, two cores, fps"] = max(two)[0]
            figures[f"{name}, two against one"] = max(two)[0] / max(one)[0]
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
