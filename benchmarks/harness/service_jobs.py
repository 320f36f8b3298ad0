"""Commands that talk to other programs. A service is timed from its start to its last answer."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np

from harness.jobs import frame, job, photos
from harness.processes import Cost, cost_so_far, run, serving
from harness.results import result
from kanedge.fleet.broker import broker_at
from kanedge.fleet.hard_frames import HardFrames
from kanedge.fleet.inspector import Inspector, Settings
from kanedge.fleet.outbox import Kind, Outbox
from kanedge.fleet.survey.store import open_survey
from kanedge.io.frames import Frame
from kanedge.io.photos import Photo
from kanedge.io.queue import Item
from tests import dcmtk, scanner
from tests.http_client import ask
from tests.mosquitto import Mosquitto
from tests.ports import free_port
from tests.ros.ros_process import Ros
from tests.waiting import until

_PATIENCE_SECONDS = 300


def _stored(survey: Path) -> int:
    with closing(sqlite3.connect(survey)) as db:
        return db.execute("SELECT count(*) FROM results").fetchone()[0]


def _backlog(folder: str, broker: Mosquitto, count: int) -> None:
    items = (Item("r", r.id, Kind.severity, r.encoded()) for r in map(result, range(count)))
    with closing(Outbox(Path(folder))) as outbox:
        outbox.put(broker_at(broker.url).destination, items)


@job("run photos --mqtt", 20, "photos", needs="mosquitto")
def _(count: int) -> Cost:
    with Mosquitto(Path.cwd()) as broker:
        seen, link = broker.watch(), ("--mqtt", broker.url, "--robot-id", "r")
        cost = run("run", "leaf", photos(count), *link, "--outbox-dir", f"recorded-{count}")
        until(lambda: len(seen("kanedge/r/severity")) >= count)
    return cost


@job("outbox", 2000, "results", needs="mosquitto")
def _(count: int) -> Cost:
    with Mosquitto(Path.cwd()) as broker:
        _backlog(folder := f"backlog-{count}", broker, count)
        cost = run("outbox", "--mqtt", broker.url, "--outbox-dir", folder)
    with closing(Outbox(Path(folder))) as outbox:
        assert [(b.unsent, b.awaiting_receipt) for b in outbox.backlogs()] == [(0, count)]
    return cost


@job("collect", 2000, "results", needs="mosquitto")
def _(count: int) -> Cost:
    open_survey(survey := Path(f"collected-{count}.db"), create=True).close()
    with Mosquitto(Path.cwd()) as broker:
        _backlog(folder := f"to-collect-{count}", broker, count)
        start = time.perf_counter()
        with serving("collect", "--mqtt", broker.url, "--out", survey) as collector:
            send = "outbox", "--mqtt", broker.url, "--outbox-dir", folder
            until(lambda: _stored(survey) == count or not run(*send), _PATIENCE_SECONDS)
            return cost_so_far(collector.pid, start)


@contextmanager
def _robot(folder: str) -> Iterator[str]:
    """One with remote control on, in this process. Gives its broker's URL."""
    with Mosquitto(Path.cwd()) as broker:
        seen, settings = broker.watch(), {"outbox_dir": folder, "remote_control": True}
        with closing(Inspector(Settings("r", broker.url, **settings))):
            until(lambda: seen("kanedge/r/state"))
            yield broker.url


@job("fetch", 20, "frames", needs="mosquitto")
def _(count: int) -> Cost:
    rng, size = np.random.default_rng(0), (1280, 720)
    with closing(HardFrames(folder := Path(f"doubtful-{count}"), count)) as kept:
        for tint in rng.integers(0, 128, (count, 8, 8, 3), np.uint8):  # Copies are not kept.
            rgb = frame(size) // 2 + cv2.resize(tint, size)
            kept.offer(Frame("f", "f", Photo(rgb, size)), 0.5, "m")
    with _robot(str(folder)) as url:
        cost = run("fetch", "--mqtt", url, "--out", f"fetched-{count}")
    assert len(list(Path(f"fetched-{count}").glob("*.jpg"))) == count
    return cost


@job("deploy", needs="mosquitto")
def _() -> Cost:
    with _robot("deployed") as url:
        cost = run("deploy", "surface", "--mqtt", url)
    assert cost.out.startswith("r: runs surface@")
    return cost


@job("studio", 10, "photos", needs="studio")
def _(count: int) -> Cost:
    paths, start = sorted(photos(count).iterdir()), time.perf_counter()
    with serving("studio", "--port", 0) as studio:
        url = studio.stdout.readline().split()[-1]
        for path in paths:
            assert ask(url, "POST /api/photos", path.read_bytes(), {"x-name": path.name}).json["id"]
        assert ask(url, "GET /api/results.csv").body.count(b"moderate") == count
        assert ask(url, "GET /api/labels.zip").body.startswith(b"PK")
        return cost_so_far(studio.pid, start)


@job("cart", 5, "images", needs="cart dcmtk")
def _(count: int) -> Cost:
    rgb, port = scanner.drawn_scan(size=(800, 600))[0], free_port()
    images = (scanner.image(rgb, "RGB", BodyPartExamined="BREAST") for _ in range(count))
    paths = [scanner.written(image, f"sent/{n}.dcm") for n, image in enumerate(images)]
    with dcmtk.Pacs(f"pacs-{count}") as pacs:
        options = "--pacs", pacs.address, "--auto-send", "--spool-dir", f"spool-{count}"
        start = time.perf_counter()
        with serving("cart", "--dicom-port", port, "--page-port", 0, *options) as cart:
            cart.stdout.readline()
            assert dcmtk.storescu(port, *paths) == [0] * count
            until(lambda: len(os.listdir(pacs.folder)) == 3 * count, _PATIENCE_SECONDS)
            return cost_so_far(cart.pid, start)


@job("node", 30, "frames", needs="ros")
def _(count: int) -> Cost:
    """A camera at 60 frames a second. Those that the node drops are made up for."""
    (folder := Path(f"ros-{count}").resolve()).mkdir()
    ros, answers = Ros(os.environ["KANEDGE_ROS"], folder), []
    with ros.peer("soak_roles.py") as camera, ros.peer("soak_roles.py") as reader:
        reader.be_reader("/field_inspect/mask", True)
        start = time.perf_counter()
        with ros.node(robot_id="r") as node:
            camera.be_camera(["/camera/image_raw"], frame((1280, 720)), True)

            def answered() -> bool:
                camera.film(10, 60)
                answers.extend(reader.answers())
                return len(answers) >= count

            until(answered, _PATIENCE_SECONDS)
            return cost_so_far(node.pid, start)
