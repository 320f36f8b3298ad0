"""The ROS node under 2560x1920 frames at 30 fps from another process, with MQTT on. Prints JSON.

Set KANEDGE_ROS to a folder made by `.ci/ros-env`.
"""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import psutil
import typer
from harness.jobs import frame

from kanedge.arrays import Rgb
from tests.mosquitto import MOSQUITTO, Mosquitto
from tests.ros.ros_process import Ros
from tests.waiting import until

FPS = 30
CANNOT_RUN = 77  # The exit status by which test harnesses know a skipped test.


def without_the_node(ros: Ros, rgb: Rgb, frames: int, reliable: bool) -> dict[str, float]:
    with ros.peer("soak_roles.py") as camera, ros.peer("soak_roles.py") as reader:
        reader.be_reader("/plain", reliable)
        camera.be_camera(["/plain"], rgb, reliable)
        until(lambda: camera.film(5, FPS) and reader.answers())
        before = reader.cpu_seconds()
        camera.film(frames, FPS)
        delays = [delay for _, delay in until(reader.answers)]
        delivery_cpu_ms = 1000 * (reader.cpu_seconds() - before) / len(delays)
        library_ms, library_cpu_ms = reader.library_ms(rgb, frames, FPS)
    return {
        "rclpy delivery, median ms": np.median(delays),
        "rclpy delivery, CPU ms": delivery_cpu_ms,
        "library call, median ms": library_ms,
        "library call, CPU ms": library_cpu_ms,
    }


class Soak(NamedTuple):
    seconds: float
    answers: Counter[str]
    """By their topics."""
    figures: dict[str, float]


def soak(pid: int, film_a_tenth: Callable[[], float], reader: Any, output: str) -> Soak:
    """Of a node that has warmed up. `reader` subscribes to its `output`."""
    time.sleep(0.5)
    reader.answers()  # Those of the warm-up.
    process, seconds, memory = psutil.Process(pid), 0.0, []
    before = sum(process.cpu_times()[:2])
    for _ in range(10):
        seconds += film_a_tenth()
        memory.append(process.memory_info().rss / 1e6)
    time.sleep(0.3)
    topics, delays = zip(*until(reader.answers), strict=True)
    figures = {
        f"frame to {output}, median ms": np.median(delays),
        f"frame to {output}, p99 ms": np.percentile(delays, 99),
        "node, CPU ms per frame": 1000 * (sum(process.cpu_times()[:2]) - before) / len(delays),
        "node, early MB": memory[1],
        "node, late MB": memory[-1],
    }
    return Soak(seconds, Counter(topics), figures)


def with_the_node(ros: Ros, rgb: Rgb, frames: int, reliable: bool) -> dict[str, float]:
    with (
        Mosquitto(ros.folder) as broker,
        ros.node(mqtt_url=broker.url, robot_id="soak") as node,
        ros.peer("soak_roles.py") as camera,
        ros.peer("soak_roles.py") as reader,
    ):
        seen = broker.watch()
        reader.be_reader("/field_inspect/mask", True)
        camera.be_camera(["/camera/image_raw"], rgb, reliable)
        until(lambda: camera.film(FPS, FPS) and reader.answers())
        camera.film(FPS, FPS)
        found = soak(node.pid, lambda: camera.film(frames // 10, FPS), reader, "mask")
        assert until(lambda: seen("kanedge/soak/severity"))[-1]["severity_pct"] > 0
    return {
        "camera, fps": frames // 10 * 10 / found.seconds,
        "segmented, fps": found.answers.total() / found.seconds,
    } | found.figures


def four_cameras(ros: Ros, seconds: float, reliable: bool) -> dict[str, float]:
    """720p at 15 fps each, on a moving robot that records, sends and keeps frames."""
    names, rgb, fps = ["a", "b", "c", "d"], frame((1280, 720)), 15
    with (
        Mosquitto(ros.folder) as broker,
        ros.node(mqtt_url=broker.url, robot_id="soak", cameras=",".join(names)) as node,
        ros.peer("soak_roles.py") as cameras,
        ros.peer("soak_roles.py") as reader,
    ):
        seen, tenth = broker.watch(), max(1, round(seconds * fps / 10))
        for name in names:
            reader.be_reader(f"/field_inspect/{name}/severity", True)
        reader.drive()
        cameras.be_camera([f"/{name}/image_raw" for name in names], rgb, reliable)
        until(lambda: cameras.film(fps, fps) and len(dict(reader.answers())) == len(names))
        found = soak(node.pid, lambda: cameras.film(tenth, fps), reader, "severity")
        until(lambda: {result["camera"] for result in seen("kanedge/soak/severity")} == set(names))
    return {"slowest camera, fps": min(found.answers.values()) / found.seconds} | found.figures


def one_camera(ros: Ros, frames: int, reliable: bool) -> dict[str, float]:
    rgb = frame((2560, 1920))
    figures = with_the_node(ros, rgb, frames, reliable)
    figures |= without_the_node(ros, rgb, min(frames // 3, 600), reliable)
    for ratio, node, kind in (
        ("node / (library + delivery), CPU", "node, CPU ms per frame", "CPU"),
        ("node / (library + delivery), delay", "frame to mask, median ms", "median"),
    ):
        parts = figures[f"library call, {kind} ms"] + figures[f"rclpy delivery, {kind} ms"]
        figures[ratio] = figures[node] / parts
    return figures


def main(
    minutes: float = 10, reliable: bool = False, four: bool = False, quick: bool = False
) -> None:
    """Cameras publish best-effort, unless RELIABLE. FOUR runs four 720p cameras instead."""
    if not (root := os.environ.get("KANEDGE_ROS")) or not MOSQUITTO:
        print("needs Mosquitto, and KANEDGE_ROS: a folder made by .ci/ros-env", file=sys.stderr)
        raise typer.Exit(CANNOT_RUN)
    seconds, figures = 0 if quick else 60 * minutes, {}
    with TemporaryDirectory() as folder:
        ros = Ros(root, Path(folder))
        if quick or not four:
            figures |= one_camera(ros, max(20, round(seconds * FPS)), reliable)
        if quick or four:
            found = four_cameras(ros, seconds, reliable)
            figures |= {f"four cameras: {name}": value for name, value in found.items()}
    print(json.dumps({name: round(float(value), 2) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
