"""The installed node against real rclpy publishers, each in a process of its own."""

import filecmp
import itertools
import json
import math
import os
import re
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

from kanedge import shipped
from tests.ros.ros_process import Ros
from tests.samples import leaf_photo, need, write_video
from tests.waiting import until

PACKAGE = Path(__file__).parents[2] / "ros_ws/src/kanedge"
SECONDS = itertools.count(1_800_000_000, 10)


@pytest.fixture(scope="module")
def root():
    root = Path(need(os.environ.get("KANEDGE_ROS"), "KANEDGE_ROS, a folder made by .ci/ros-env"))
    (installed,) = root.glob("install/lib/python*/site-packages/kanedge_ros")
    for source in PACKAGE.glob("kanedge_ros/*.py"):
        assert filecmp.cmp(source, installed / source.name, shallow=False), "run .ci/ros-env again"
    return root


@pytest.fixture
def ros(root, tmp_path):
    return Ros(root, tmp_path)


def raw(rgb, encoding="rgb8"):
    height, width = rgb.shape[:2]
    pixels = rgb[..., ::-1] if encoding == "bgr8" else rgb
    return {
        "data": pixels.tobytes(),
        "encoding": encoding,
        "height": height,
        "width": width,
        "step": 3 * width,
    }


def answer(robot, picture, topic="severity"):
    """Show a picture until it is answered, since a new subscription takes a moment to match."""
    second = next(SECONDS)
    return until(lambda: robot.seen(topic, second) or robot.show([second], **picture))[0]


class TestOneRunningNode:
    @pytest.fixture(scope="class")
    @staticmethod
    def running(root, tmp_path_factory):
        ros = Ros(root, tmp_path_factory.mktemp("ros"))
        with ros.node() as node, ros.peer("robot.py") as robot:
            robot.listen("mask", "severity")
            yield node, robot
        assert node.returncode == 0 and "Traceback" not in node.log.read_text()

    @pytest.fixture
    def robot(self, running):
        robot = running[1]
        robot.plug_in()
        answer(robot, raw(leaf_photo()[0]))
        return robot

    def test_it_gives_the_librarys_result_under_the_frames_header(self, robot, leaf):
        assert robot.state() == "active"
        until(
            lambda: (
                answer(robot, raw(leaf_photo()[0])) and "no position" in robot.health()["summary"]
            )
        )
        for size, encoding in (((998, 483), "rgb8"), ((2560, 1920), "bgr8"), ((256, 144), "rgb8")):
            rgb = cv2.resize(leaf_photo()[0], size)
            expected, mask = leaf.predict(rgb), answer(robot, raw(rgb, encoding), "mask")
            assert mask["encoding"] == "mono8" and mask["header"][1:] == (7, "lens")
            assert mask["data"].shape == (size[1], size[0], 1)
            assert np.mean(mask["data"][..., 0] == expected.mask) > 0.999
            severity = until(lambda mask=mask: robot.seen("severity", mask["header"][0]))[0]
            assert severity["header"] == mask["header"] and severity["has_severity"]
            assert severity["severity_pct"] == pytest.approx(expected.severity_pct, abs=0.1)
            assert (severity["grade"], severity["basis"]) == (expected.grade, "leaf")
            assert severity["leaf_pct"] == pytest.approx(expected.leaf_pct, abs=0.1)
            by_class = dict(zip(severity["classes"], severity["severity_by_class"], strict=True))
            assert by_class == pytest.approx(expected.severity_by_class, abs=0.1)
            assert math.isnan(severity["leaf_cm2"])

    def test_these_tests_stay_on_loopback(self, running, robot):
        sockets = psutil.Process(running[0].pid).net_connections()
        assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}

    def test_a_frame_with_nothing_to_measure_is_not_called_healthy(self, robot):
        severity = answer(robot, raw(np.zeros((64, 64, 3), np.uint8)))
        assert not severity["has_severity"] and math.isnan(severity["severity_pct"])
        assert severity["reason"] and (severity["grade"], severity["lesion_count"]) == ("", -1)

    @pytest.mark.parametrize("reliable", [False, True])
    @pytest.mark.parametrize("compressed", [True, False])
    def test_it_follows_each_kind_of_camera(self, robot, leaf, compressed, reliable):
        rgb = leaf_photo()[0]
        png = {"data": cv2.imencode(".png", rgb[..., ::-1])[1].tobytes(), "format": "png"}
        reader = (
            "CompressedImage" if compressed else "Image",
            "RELIABLE" if reliable else "BEST_EFFORT",
        )
        robot.plug_in(compressed, reliable)
        until(
            lambda: answer(robot, png if compressed else raw(rgb)) and robot.readers() == [reader]
        )
        severity = answer(robot, png if compressed else raw(rgb))
        assert severity["severity_pct"] == pytest.approx(leaf.predict(rgb).severity_pct, abs=0.1)

    def test_a_fast_camera_gets_its_newest_frame_answered_and_builds_no_queue(self, robot):
        until(lambda: answer(robot, raw(leaf_photo()[0])) and len(robot.readers()) == 1)
        burst = [next(SECONDS) for _ in range(200)]
        robot.show(burst, **raw(leaf_photo()[0]))
        until(lambda: robot.seen("severity", burst[-1]))
        answered = [m["header"][0] for m in robot.seen("severity") if m["header"][0] in burst]
        assert answered == sorted(set(answered)) and len(answered) < len(burst)

    def test_malformed_frames_are_counted_and_dropped(self, robot):
        good = raw(leaf_photo()[0])
        until(lambda: answer(robot, good) and len(robot.readers()) == 1)

        def dropped(fault, cause):
            """Whether the report names the cause, which it does for a few seconds."""
            before, second = int(robot.health()["bad_frames"]), next(SECONDS)
            robot.show([second], **good | fault)
            health = until(lambda: int((h := robot.health())["bad_frames"]) > before and h)
            assert int(health["bad_frames"]) == before + 1
            assert answer(robot, good)["has_severity"] and not robot.seen("severity", second)
            return cause in health["summary"] and health["level"] == 1

        until(lambda: dropped({"data": b"short"}, "5 bytes"))
        until(lambda: dropped({"encoding": "32FC1"}, "32FC1"))
        until(lambda: dropped({"width": 2**31, "height": 2**31}, "megapixels"))

    def test_bytes_that_are_not_a_message_do_not_stop_it(self, robot):
        good = raw(leaf_photo()[0])
        length = len(good["data"]).to_bytes(4, "little")
        for spoil in ((b"\xff\xfe\xfd\xfc", b"lens"), (b"\0\0\0\1", length)):
            frames = robot.health()["frames"]
            for _ in range(5):
                robot.garble(next(SECONDS), spoil, **good)
                assert robot.state() == "active"
            assert answer(robot, good)["has_severity"]
            until(lambda frames=frames: robot.health()["frames"] != frames)

    def test_it_is_switched_off_and_on(self, robot):
        picture, second = raw(leaf_photo()[0]), next(SECONDS)
        assert robot.enable(False) and robot.get("enabled") is False
        robot.show([second], **picture)
        for _ in range(2):  # The frame has had its turn by the second report.
            until(lambda: "switched off" in robot.next_health()["summary"])
        assert robot.set("enabled", True)[0]
        assert answer(robot, picture) and not robot.seen("severity", second)

    def test_a_model_is_swapped_and_a_bad_one_refused(self, robot, tmp_path):
        picture = raw(leaf_photo()[0])
        other = shutil.copytree(shipped.locate("leaf"), tmp_path / "autumn")
        assert robot.set("model", str(other)) == (True, "")
        assert answer(robot, picture)["model"].startswith("autumn@")
        (other / "model.onnx").write_bytes(b"not a model")
        for bad in ("no-such-model", str(other), 1.5, "ultrasound"):
            accepted, reason = robot.set("model", bad)
            assert not accepted and reason
        assert robot.get("model") == str(other)
        assert answer(robot, picture)["model"].startswith("autumn@")

    def test_a_setting_that_would_have_no_effect_now_is_refused(self, robot):
        accepted, reason = robot.set("image_topic", "/other")
        assert not accepted and "clean up" in reason

    def test_the_overlay_comes_once_it_is_subscribed_to(self, robot):
        rgb = leaf_photo()[0]
        robot.listen("overlay")
        picture = answer(robot, raw(rgb, "bgr8"), "overlay")
        assert picture["encoding"] == "rgb8" and picture["header"][2] == "lens"
        assert 0.5 < np.mean(picture["data"] == rgb) < 1
        robot.listen("overlay/compressed")
        small = answer(robot, raw(rgb), "overlay/compressed")
        shown = cv2.imdecode(np.asarray(small["data"]), cv2.IMREAD_COLOR)[..., ::-1]
        assert small["format"] == "jpeg" and abs(shown.astype(int) - picture["data"]).mean() < 5

    def test_the_foxglove_layout_names_what_the_node_publishes(self, robot):
        layout = json.loads((PACKAGE / "config/field_inspect.foxglove.json").read_text())
        paths = re.findall(r'"(/[\w/]+)\.?(\w*)"', json.dumps(layout["configById"]))
        assert len(paths) == 5 and {topic for topic, _ in paths} <= set(robot.published())
        assert {field for _, field in paths if field} <= set(answer(robot, raw(leaf_photo()[0])))
        assert set(re.findall(r"\w+!\w+", json.dumps(layout["layout"]))) == set(
            layout["configById"]
        )


def test_a_lifecycle_manager_can_drive_it(ros):
    picture = raw(leaf_photo()[0])
    with ros.node(autostart=False, model="missing") as node, ros.peer("robot.py") as robot:
        robot.listen("severity")
        robot.plug_in()
        assert robot.state() == "unconfigured"
        robot.transition("activate", wait=False)  # rclpy raises at this, and never answers.
        assert not robot.transition("configure")
        until(lambda: robot.health()["level"] == 2 and "missing" in robot.health()["summary"])
        assert robot.set("model", "leaf")[0]
        for _ in range(2):
            assert robot.transition("configure") and robot.transition("activate")
            assert answer(robot, picture)["has_severity"]
            assert robot.transition("deactivate")
            robot.show([second := next(SECONDS)], **picture)
            until(lambda: robot.health()["summary"] == "not active")
            assert robot.transition("cleanup") and not robot.seen("severity", second)
            until(lambda: robot.health()["summary"] == "not configured")
    assert node.returncode == 0


def test_results_reach_mosquitto_with_their_positions_and_a_model_comes_back(ros, mosquitto, cli):
    seen, picture = mosquitto.watch(), raw(leaf_photo()[0])
    url = mosquitto.url.replace("//", "//rover:hunter2@")
    settings = {
        "mqtt_url": url,
        "robot_id": "'7'",
        "every_m": 0,
        "every_s": 0,
        "remote_control": True,
    }

    def recorded(move, second):
        """The newest result, after moving and showing a frame under one stamp."""
        move(second)
        robot.show([second], **picture)
        return (seen("kanedge/7/severity") or [{}])[-1].get("position") or {}

    with ros.node(**settings) as node, ros.peer("robot.py") as robot:
        robot.plug_in()
        now = next(SECONDS)
        until(lambda: recorded(lambda s: robot.fix(s, 45.5, 7.25), now).get("lat") == 45.5)
        assert seen("kanedge/7/severity")[-1]["time"].startswith("2027-01-15T")

        def lose_the_fix(second):
            robot.fix(second, 1.0, 1.0, found=False)
            robot.odometry(second, 3.0, 4.0)

        until(lambda: recorded(lose_the_fix, now + 5).get("x") == 3.0)
        until(lambda: not recorded(lambda _: None, now + 60))
        assert all((m["position"] or {}).get("lat") != 1.0 for m in seen("kanedge/7/severity"))

        mosquitto.publish("kanedge/7/set", b'{"enabled": false}')
        until(lambda: robot.get("enabled") is False)
        assert cli("deploy", "surface", "--mqtt", mosquitto.url).out.startswith("7: runs surface@")
        until(lambda: robot.get("model").endswith("/surface"))
        assert all(map(robot.transition, ("deactivate", "cleanup", "configure")))
        until(
            lambda: [status["online"] for status in seen("kanedge/7/status")][-2:] == [False, True]
        )
        assert cli("deploy", "--rollback", "--mqtt", mosquitto.url).out.startswith("7: runs leaf@")
    assert re.search("switched off.*changed from leaf@.*rolled back", node.log.read_text(), re.S)
    until(lambda: seen("kanedge/7/status")[-1]["online"] is False)
    logs = [node.log, *(ros.folder / "ros-log").iterdir()]
    assert not any("hunter2" in log.read_text() for log in logs)


_TWO_CAMERAS = """
/**:
  ros__parameters:
    cameras: [left, right]
    distance_m: 0.5
    left: {offset_left_m: 0.8}
    right: {image_topic: /r/image_raw, offset_left_m: -0.8, depth_topic: /r/depth}
"""


def test_two_cameras_share_a_model_and_keep_their_rows_and_areas_apart(ros, mosquitto, leaf):
    Path("rig.yaml").write_text(_TWO_CAMERAS)
    seen, sick, sound = mosquitto.watch(), leaf_photo()[0], leaf_photo(severities=(0.0,))[0]
    lens = {"width": 768, "height": 640, "k": [800.0, 0.0, 384.0, 0.0, 800.0, 320.0, 0.0, 0.0, 1.0]}
    depth = {"data": np.full((160, 192), 1000, "<u2").tobytes(), "encoding": "16UC1", "step": 384}

    def step(metres_north):
        second = next(SECONDS)
        robot.fix(second, 45 + metres_north / 111_320, 7.0, error_m=0.02)
        robot.send("/r/depth", second, height=160, width=192, **depth)
        robot.send("/left/image_raw", second, **raw(sick))
        robot.send("/r/image_raw", second, **raw(sound))

    def drive_on():
        """Gives each camera's message, and the left one's on its topic, once all have areas."""
        for topic in ("/left/camera_info", "/r/camera_info"):
            robot.send(topic, 0, **lens)
        step(next(northwards))
        found = [m for m in seen("kanedge/r/severity") if m["leaf_cm2"] and m["position"]]
        found = {m["camera"]: m for m in found if m["position"]["error_m"] < 0.1}
        left = [m for m in robot.seen("left/severity") if m["leaf_cm2"] > 0]
        return len(found) == 2 and robot.seen("right/severity") and left and (found, left[0])

    def only_the_right_camera_films():
        robot.send("/r/image_raw", 1, **raw(sound))
        right = robot.health("field_inspect: right")["summary"]
        return "left: no frames" in robot.health()["summary"] and "no frames" not in right

    northwards = itertools.count(2, 2)
    settings = {"mqtt_url": mosquitto.url, "robot_id": "r"}
    with ros.node("rig.yaml", **settings), ros.peer("robot.py") as robot:
        robot.listen("left/severity", "right/severity")
        until(lambda: step(0) or "no CameraInfo" in robot.health("field_inspect: left")["summary"])
        sent, on_topic = until(drive_on)
        until(only_the_right_camera_films)
    for name, rgb, east, metres in (("left", sick, -0.8, 0.5), ("right", sound, 0.8, 1.0)):
        expected, lon = leaf.predict(rgb), sent[name]["position"]["lon"]
        frame_cm2 = (100 * metres / 800) ** 2 * 768 * 640
        assert sent[name]["leaf_cm2"] == pytest.approx(
            frame_cm2 * expected.leaf_pct / 100, rel=0.01
        )
        assert sent[name]["severity_pct"] == pytest.approx(expected.severity_pct, abs=0.1)
        assert (lon - 7) * 111_320 * math.cos(math.pi / 4) == pytest.approx(east, abs=0.01)
    assert on_topic["camera"] == "left"
    assert on_topic["lesion_cm2"] == pytest.approx(sent["left"]["lesion_cm2"], rel=1e-3)


def test_every_frame_of_a_file_is_played_and_recorded(ros, mosquitto, tmp_path):
    seen = mosquitto.watch()
    video = write_video(tmp_path / "row.avi", [leaf_photo()[0]] * 12, rate=200)
    with ros.node(source=video, mqtt_url=mosquitto.url, robot_id="r", enabled=False) as node:
        with ros.peer("robot.py") as robot:
            assert robot.health()["frames"] == "0" and robot.enable(True)
        until(lambda: len(seen("kanedge/r/severity")) >= 12)
        until(lambda: "has ended" in node.log.read_text())
        assert node.poll() is None
    assert [message["frame"] for message in seen("kanedge/r/severity")] == list(range(12))


def test_a_missing_camera_is_reported_and_tried_again(ros):
    with ros.node(source=999), ros.peer("robot.py") as robot:
        until(lambda: int(robot.health()["bad_frames"]) >= 2)
        until(lambda: "no such camera" in robot.health()["summary"])


def test_the_demo_needs_nothing_and_leaves_no_drawn_result_for_a_real_survey(ros):
    with ros.node(source="demo") as node, ros.peer("robot.py") as robot:
        robot.listen("mask")
        assert until(lambda: robot.seen("mask"))[0]["header"][2] == "camera"
        until(lambda: any(mask["data"].any() for mask in robot.seen("mask")))
        until(lambda: int(robot.health()["recorded"]))
    assert node.returncode == 0 and not list(ros.folder.rglob("outbox.db"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("source: absent.mp4", "no such file"),
        ("left: {image_topic: /l}", "left is not in cameras"),
        ("mqtt_url: ftp://rover:hunter2@127.0.0.1", "mqtt"),
        ("mqtt_ulr: mqtt://rover:hunter2@127.0.0.1", "no setting mqtt_ulr. Write mqtt_url"),
        ("\tmqtt_url: mqtt://rover:hunter2@127.0.0.1", "indent with spaces"),
    ],
)
def test_an_unusable_setting_is_named_without_a_traceback(ros, line, cause):
    Path("mine.yaml").write_text(f"/**:\n  ros__parameters:\n    {line}\n")
    with ros.node("mine.yaml") as node:
        assert node.wait(60) == 2
    log = node.log.read_text()
    assert cause in log and "Traceback" not in log and "hunter2" not in log


def test_a_value_is_read_however_it_is_typed_or_else_refused(ros):
    home = str(Path.home())
    cases = [
        ("bit_depth", 12.0, 12),
        ("bit_depth", True, "bit_depth must be a whole number, not True"),
        ("every_m", "0.5", 0.5),
        ("every_m", "0,5", "every_m must be a number, not '0,5'"),
        ("masks", "False", False),
        ("autostart", 0, False),
        ("source", 0, "0"),
        ("model", "~/autumn", f"{home}/autumn"),
        ("robot_id", "008 ", "008"),
        ("robot_id", 8, "robot_id must be text. Put it in quotes, since ROS reads 010 as 8."),
    ]
    script = f"""
from kanedge_ros.parameters import DEFAULTS, InputError, misspelling, typed
for name, value, _ in {cases}:
    try: print(repr(typed(name, value)))
    except InputError as error: print(repr(str(error)))
print(misspelling(["use_sim_time", "base_frame_id", "imu_topic", "robot_ip", "mode"], DEFAULTS))
"""
    read = subprocess.check_output([ros.root / "run", "python", "-c", script], text=True)
    assert read.splitlines() == [repr(expected) for *_, expected in cases] + ["None"]


def test_the_parameter_file_gives_every_parameter_its_default(ros):
    script = (
        "import sys, yaml; from kanedge_ros.parameters import DEFAULTS;"
        "print(sorted(yaml.safe_load(open(sys.argv[1]))['/**']['ros__parameters'].items()));"
        "print(sorted(DEFAULTS.items()))"
    )
    command = [ros.root / "run", "python", "-c", script, PACKAGE / "config/field_inspect.yaml"]
    in_file, defaults = subprocess.check_output(command, text=True).replace(".0)", ")").splitlines()
    assert in_file == defaults
