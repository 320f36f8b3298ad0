"""Deploying models to robots, over a real Mosquitto."""

import hashlib
import io
import json
import shutil
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kanedge import shipped
from kanedge.errors import CheckFailed
from kanedge.fleet.broker import broker_at
from kanedge.fleet.inspector import WARN, Inspector, Settings
from kanedge.fleet.rollout import jobs, operator
from kanedge.fleet.rollout.archive import Archive, pack
from kanedge.io.frames import Frame
from kanedge.io.photos import Photo
from kanedge.runtime import bundle
from tests.samples import leaf_photo
from tests.waiting import until

FRAME = Frame("camera", "camera", Photo(leaf_photo()[0], (384, 320)))
SMALL = Path(__file__).parents[1] / "stored/0.1.0/upkan/bundle"


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(operator, "_QUIET_SECONDS", 0.3)
    monkeypatch.setattr("kanedge.loading.fastest_first", lambda *_, **__: ["onnxruntime"])
    shutil.copytree(SMALL, "autumn")


@pytest.fixture
def start(mosquitto):
    seen = mosquitto.watch()

    @contextmanager
    def robot(name="r1", remote_control=True, **more):
        seen.catch_up()
        before = len(seen(f"kanedge/{name}/state"))
        settings = Settings(name, mosquitto.url, threads=1, remote_control=remote_control, **more)
        with closing(Inspector(settings)) as inspector:
            until(lambda: seen(f"kanedge/{name}/state")[before:])
            yield inspector

    robot.seen = seen
    return robot


@pytest.fixture
def deploy(cli, mosquitto):
    return lambda *arguments: cli("deploy", *arguments, "--mqtt", mosquitto.url)


def runs(robot):
    assert robot.inspect(FRAME).severity_pct is not None
    return robot.model.label.partition("@")[0]


def test_a_model_reaches_all_who_accept_it_outlasts_a_restart_and_is_rolled_back(start, deploy):
    with start("r1") as first, start("r2") as second, start("shut", False) as shut:
        done = deploy("autumn")
        assert done.status == 0 and "shut: skipped" in done.out and "r2: runs autumn@" in done.out
        assert [runs(robot) for robot in (first, second, shut)] == ["autumn", "autumn", "leaf"]
        assert "already runs" in deploy("autumn", "--robot", "r1").out
        assert deploy("autumn", "--robot", "shut").status == 1
        assert deploy("--rollback", "--robot", "r2").status == 0 and runs(second) == "leaf"
        assert "no earlier model" in deploy("--rollback", "--robot", "r2").out
    start.seen.catch_up()
    activities = [state["activity"] for state in start.seen("kanedge/r1/state")]
    assert "receiving a model" in activities and activities[-1] is None
    shutil.rmtree("autumn")
    with start("r1", model="surface") as reconfigured:
        assert runs(reconfigured) == "surface"
    with start("r1") as first:
        assert runs(first) == "autumn"
        done = deploy("--rollback")
        assert done.status == 1 and "r2: failed: it is offline" in done.out
    with start("r1") as first:
        log = (first.controls.folder / "changes.log").read_text()
        assert runs(first) == "leaf" and "changed from leaf@" in log and "rolled back from" in log
        assert not list(first.controls.folder.rglob("*.onnx"))


def test_a_change_by_the_set_topic_outlasts_a_restart_while_remote_control_is_on(start, mosquitto):
    with start() as robot:
        mosquitto.publish("kanedge/r1/set", b'{"enabled": false, "model": "autumn"}')
        until(lambda: not robot.enabled)
    with start() as robot:
        assert (runs(robot), robot.enabled) == ("autumn", False)
    Path("autumn/model.onnx").write_bytes(b"worn out")
    with start(remote_control=False) as robot:
        assert (runs(robot), robot.enabled, robot.health().level) == ("leaf", True, WARN)
        assert "damaged" in start.seen("kanedge/r1/state")[-1]["error"]


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return Archive("autumn", file.getvalue())


def failing_its_self_test():
    opened = bundle.open_bundle(Path("autumn"))
    files, (pixels, expected) = {n: opened.read(n) for n in opened.manifest.sha256}, opened.probe()
    files[bundle.PROBE] = bundle.pack_probe(pixels, np.flip(expected.logits, 0), {})
    bundle.write_bundle(Path("wrong"), opened.manifest, files, lambda _: None)
    return pack("wrong")


def test_a_damaged_or_failing_bundle_leaves_the_old_model_running(start, mosquitto):
    good, files = pack("autumn"), {p.name: p.read_bytes() for p in Path("autumn").iterdir()}
    garbled = replace(good, content=good.content[:-1] + b"!")
    vars(garbled)["digest"] = hashlib.sha256(good.content).hexdigest()
    prompted = shipped.locate("ultrasound") / "manifest.json"
    cases = (
        (garbled, "does not match its digest"),
        (zipped(files | {"model.onnx": b"cut"}), "model.onnx has changed"),
        (zipped({"manifest.json": prompted.read_bytes()}), "is damaged"),
        (zipped(files | {"../stray": b""}), "not a bundle"),
        (replace(good, name=".."), "cannot name a model"),
        (Archive("autumn", b"not a zip"), "not a readable ZIP"),
        (failing_its_self_test(), "fails its self-check.* It still runs leaf@"),
    )
    with start() as robot, closing(operator.Operator(broker_at(mosquitto.url))) as office:
        office._learn_robots()
        for archive, cause in cases:
            with pytest.raises(CheckFailed, match=cause):
                jobs.deploy(office, archive, "r1")
            assert runs(robot) == "leaf"
        assert "self-check" in robot.health().summary
        assert [path.name for path in robot.controls.folder.iterdir()] == ["changes.log"]
    with start() as robot:
        assert runs(robot) == "leaf"


_DIES_WHILE_TESTING = """
import os, sys
import kanedge.loading
kanedge.loading.fastest_first = lambda *_, **__: ["onnxruntime"]
from kanedge.fleet.inspector import Controls, Inspector, Settings
Controls.choose_model = lambda *_: os.kill(os.getpid(), 9)
robot = Inspector(Settings("r1", sys.argv[1], threads=1, remote_control=True))
input()
"""


def test_a_deploy_that_is_killed_at_either_end_changes_nothing_and_resumes(
    start, deploy, mosquitto
):
    archive = pack("autumn")
    with start() as robot, closing(operator.Operator(broker_at(mosquitto.url))) as office:
        office._learn_robots()
        piece = {"action": "upload", "digest": archive.digest, "name": "autumn"}
        for _ in range(2):
            assert office.ask("r1", data=archive.content[:5000], **piece).received == 5000
        assert runs(robot) == "leaf"
    start.seen.catch_up()
    states = len(start.seen("kanedge/r1/state"))
    command = [sys.executable, "-c", _DIES_WHILE_TESTING, mosquitto.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as doomed, ThreadPoolExecutor() as pool:
        until(lambda: start.seen("kanedge/r1/state")[states:])
        deploying = pool.submit(deploy, "autumn")
        assert doomed.wait(60) == -9
        with start() as robot:
            assert "restarted while it tested" in deploying.result().out and runs(robot) == "leaf"
            assert deploy("autumn").status == 0 and runs(robot) == "autumn"
    offsets = [r["offset"] for r in start.seen("kanedge/r1/request") if r["data"]]
    assert list(dict.fromkeys(offsets))[:2] == [0, 5000]


def test_a_robot_that_does_not_answer_is_given_up_on(deploy, mosquitto):
    mosquitto.publish("kanedge/r1/status", b'{"online": true, "session": ""}', "-r")
    mosquitto.publish("kanedge/r1/state", b'{"remote_control": true}', "-r")
    assert "r1: failed: no answer for 1 s" in deploy("autumn", "--timeout", 1).out


def test_robots_that_are_slow_to_be_heard_of_are_not_missed(deploy, mosquitto, monkeypatch):
    for name in ("r1", "r2"):
        mosquitto.publish(f"kanedge/{name}/state", b'{"remote_control": true}', "-r")
    read, pause = operator.Operator._read, 2 * operator._QUIET_SECONDS
    monkeypatch.setattr(operator.Operator, "_read", lambda *args: time.sleep(pause) or read(*args))
    assert "not done on r1, r2" in deploy("autumn", "--timeout", 1).err


def test_a_rollback_that_is_repeated_across_a_restart_is_made_once(start, deploy, mosquitto):
    shutil.copytree("autumn", "winter")
    request = json.dumps({"id": "once", "action": "rollback"}).encode()
    for first_start in (True, False):
        with start() as robot:
            if first_start:
                assert [deploy(name).status for name in ("autumn", "winter")] == [0, 0]
            before = len(start.seen("kanedge/r1/reply"))
            mosquitto.publish("kanedge/r1/request", request)
            until(
                lambda n=before: any(r["id"] == "once" for r in start.seen("kanedge/r1/reply")[n:])
            )
            assert runs(robot) == "autumn"


def test_frames_are_fetched_from_a_robot_within_its_budget(start, cli, mosquitto):
    fetch = "fetch", "--mqtt", mosquitto.url, "--out", "hard"
    with start(budget_mb_per_hour=0.5) as robot:
        robot._recorder.hard_frames.offer(FRAME, 0.5, "m")
        until(robot._recorder.hard_frames.names)
        assert "budget is spent" in cli(*fetch).out
    with start():
        assert "r1: 1 new frames" in cli(*fetch).out
    assert cli("run", "leaf", "hard", "--json").lines[0]["width"] == 384


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ((), 2, "either a BUNDLE or --rollback"),
        (("ultrasound",), 2, "needs a box"),
        ((SMALL.parent / "model.safetensors",), 2, "is not a bundle"),
        (("autumn",), 1, "has remote control on"),
        (("autumn", "--robot", "r9"), 1, "not done on r9"),
    ],
)
def test_a_deploy_that_cannot_work_says_why(deploy, arguments, status, cause):
    done = deploy(*arguments)
    assert done.status == status and cause in done.err
