"""Delivery under random kills, the collector's rate, and a large report. Prints JSON."""

import json
import random
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from harness import KANEDGE
from harness.results import result

from kanedge.fleet.broker import broker_at
from kanedge.fleet.outbox import Kind, Outbox
from kanedge.fleet.survey.store import open_survey, store
from kanedge.io.queue import Item
from tests.mosquitto import Mosquitto
from tests.waiting import until

# The node's own Inspector. Once a frame is on disk, it prints its number and its pictures.
ROBOT = """
import sys, time
from kanedge.data.synthetic.leaves import draw_leaves, np
from kanedge.io.frames import Frame
from kanedge.fleet import recorder
from kanedge.fleet.inspector import Inspector, Settings
from kanedge.io.photos import Photo
url, folder, first, last = sys.argv[1:]
robot = Inspector(Settings("r", url, outbox_dir=folder, threads=1))
photo = Photo(draw_leaves((256, 256), [10], np.random.default_rng(0))[0], (256, 256))
pictured, draw = [], recorder.small_picture
recorder.small_picture = lambda *arguments: pictured.append(1) or draw(*arguments)
for count, number in enumerate(range(int(first), int(last)), 1):
    pictured.clear()
    robot.inspect(Frame("synthetic", "synthetic", photo, index=number))
    while robot.health().values["recorded"] < count:
        time.sleep(0.002)
    print(f"{number},{len(pictured)}", flush=True)
time.sleep(3600)
"""


class Process:
    def __init__(self, command: Callable[[], list[object]], output: Path) -> None:
        self._command, self._output = command, output

    def start(self) -> None:
        with self._output.open("a") as file:
            self._process = subprocess.Popen(
                list(map(str, self._command())), stdout=file, stderr=subprocess.DEVNULL
            )

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def __enter__(self) -> "Process":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


def collector(broker: Mosquitto, survey: Path) -> Process:
    open_survey(survey, create=True).close()
    return Process(
        lambda: [*KANEDGE, "collect", "--mqtt", broker.url, "--out", survey],
        survey.with_suffix(".log"),
    )


def query(survey: Path, sql: str) -> list[int]:
    with closing(sqlite3.connect(survey)) as db:
        return [value for (value,) in db.execute(sql)]


def kills(folder: Path, results: int, count: int) -> dict[str, float]:
    log, survey, rng = folder / "recorded", folder / "kills.db", random.Random(0)
    log.touch()
    starts = iter(range(0, 10**9, 10**6))

    def recorded() -> dict[int, int]:
        return dict(map(int, line.split(",")) for line in log.read_text().split("\n")[:-1])

    def robot_command() -> list[object]:
        first = next(starts)
        return [
            sys.executable,
            "-c",
            ROBOT,
            broker.url,
            folder,
            first,
            first + results - len(recorded()),
        ]

    with (
        Mosquitto(folder) as broker,
        collector(broker, survey) as sink,
        Process(robot_command, log) as robot,
    ):
        for number, point in enumerate(sorted(rng.sample(range(1, results), count))):
            until(lambda: len(recorded()) >= point, 300)  # noqa: B023
            victim = (broker, robot, sink)[number if number < 3 else rng.randrange(3)]
            victim.kill()
            time.sleep(rng.uniform(0, 0.5))
            victim.start()
        until(lambda: len(recorded()) >= results and not Outbox(folder).backlogs(), 300)
    arrived = query(survey, "SELECT frame FROM results")
    assert len(arrived) == len(set(arrived)) and set(recorded()) <= set(arrived)
    assert query(survey, "SELECT count(*) FROM masks") == [len(arrived)]
    pictured = {number for number, pictures in recorded().items() if pictures}
    shown = query(survey, "SELECT frame FROM pictures LEFT JOIN results USING (id)")
    assert len(shown) == len(set(shown)) and pictured == set(shown) & set(recorded())
    return {
        "kills": count,
        "recorded": len(recorded()),
        "of those, in the survey once": len(set(recorded()) & set(arrived)),
        "with a picture": len(pictured),
        "of those pictures, in the survey once": len(pictured & set(shown)),
    }


def collector_rate(folder: Path, count: int) -> dict[str, float]:
    """From a robot's outbox to the survey and back, with the sender on the same machine."""
    survey, outbox = folder / "rate.db", Outbox(folder / "rate")
    with Mosquitto(folder) as broker, collector(broker, survey):
        items = (Item("r", r.id, Kind.severity, r.encoded()) for r in map(result, range(count)))
        outbox.put(broker_at(broker.url).destination, items)
        until(
            lambda: (
                subprocess.run(
                    [*KANEDGE, "outbox", "--mqtt", broker.url, "--outbox-dir", outbox.folder],
                    capture_output=True,
                    check=True,
                )
                and not outbox.backlogs()
            )
        )
    assert query(survey, "SELECT count(*) FROM results") == [count]
    (seconds,) = query(survey, "SELECT max(received) - min(received) FROM results")
    return {"collected per second": count / seconds}


def large_report(folder: Path, count: int) -> dict[str, float]:
    with closing(open_survey(folder / "large.db", create=True)) as db:
        for start in range(0, count, 50_000):
            store(db, [result(n) for n in range(start, min(count, start + 50_000))])
    start = time.perf_counter()
    subprocess.run(
        [*KANEDGE, "report", folder / "large.db", "--out", folder / "map"],
        check=True,
        capture_output=True,
    )
    seconds = time.perf_counter() - start
    with (folder / "map/results.csv").open() as file:
        assert sum(1 for _ in file) == count + 1
    return {"results in the report": count, "report, s": seconds}


def main(quick: bool = False, only: str = "", results: int = 10_000) -> None:
    """RESULTS is how many the robot records between the kills."""
    parts = {
        kills: (300, 3) if quick else (results, 50),
        collector_rate: (1000 if quick else 50_000,),
        large_report: (1000 if quick else 1_000_000,),
    }
    figures = {}
    with TemporaryDirectory() as name:
        for part, sizes in parts.items():
            figures |= part(Path(name), *sizes) if only in part.__name__ else {}
    print(json.dumps({name: round(value, 1) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
