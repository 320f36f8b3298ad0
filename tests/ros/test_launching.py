"""The launch file's logic. The tests' ROS has no `launch`, but its own parser reads the result."""

import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.ros.ros_process import Ros
from tests.samples import need

PACKAGE = Path(__file__).parents[2] / "ros_ws/src/kanedge"
CONFIG = PACKAGE / "config"
sys.path.append(str(PACKAGE))
launching = import_module("kanedge_ros.launching")
sys.path.remove(str(PACKAGE))


def plan(file=None, environment=None, **arguments):
    if file is not None:
        Path("mine.yaml").write_bytes(file.encode() if isinstance(file, str) else file)
        arguments["params_file"] = "mine.yaml"
    return launching.plan(arguments, environment or {}, CONFIG)


def values(file=None, **arguments):
    (section,) = yaml.safe_load(plan(file, **arguments).parameters).values()
    return section["ros__parameters"]


def section(node, **parameters):
    return yaml.safe_dump({node: {"ros__parameters": parameters}})


def test_with_no_arguments_the_node_gets_the_shipped_defaults():
    assert values(model="", global_params=[("a", 1)]) | {"use_sim_time": False} == (
        launching.defaults(CONFIG)
    )
    assert (plan().namespace, plan().name) == ("/", "field_inspect")


@pytest.mark.parametrize("order", [1, -1])
def test_an_argument_beats_the_nodes_section_which_beats_the_wildcard(order):
    parts = [
        section("/**", model="a", robot_id="a", frame_id="a"),
        section("field_inspect", model="b", robot_id="b"),
        section("camera", frame_id="another node's"),
    ]
    assert values("".join(parts[::order]), model="c") == {
        "model": "c",
        "robot_id": "b",
        "frame_id": "a",
    }


@pytest.mark.parametrize(
    "node",
    ["field_inspect", "/field_inspect", "/**", "/farm/**", "/*/*/front", "/**/front", "front"],
)
def test_the_file_is_followed_under_a_namespace_and_a_name(node):
    assert values(section(node, model="a"), namespace="farm/rover1", name="front") == {"model": "a"}


def test_each_robot_and_each_camera_takes_its_own_section_of_one_file():
    file = (
        "rover1:\n  field_inspect:\n    ros__parameters: {robot_id: one}\n"
        + section("/rover2/field_inspect", robot_id="two")
        + section("field_inspect", robot_id="any", model="surface")
        + section("rear", robot_id="rear")
    )
    assert values(file, namespace="rover1") == {"robot_id": "one", "model": "surface"}
    assert values(file, ros_namespace="/rover2") == {"robot_id": "two", "model": "surface"}
    assert values(file, namespace="rover3")["robot_id"] == "any"
    assert values(file, namespace="rover1", name="rear") == {"robot_id": "rear"}


@pytest.mark.parametrize(
    ("own", "pushed", "namespace"),
    [
        ("rover1", "", "/rover1"),
        ("/rover1/", "/farm", "/rover1"),
        ("rover1", "/farm", "/farm/rover1"),
        ("rover1", "/farm/rover1", "/farm/rover1"),
        ("", "/farm", "/farm"),
        ("", "/", "/"),
    ],
)
def test_the_namespace_joins_an_including_files(own, pushed, namespace):
    found = plan(namespace=own, ros_namespace=pushed, name="front")
    assert found.namespace == namespace
    assert ("/field_inspect/overlay", f"{namespace.rstrip('/')}/front/overlay") in found.remappings


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same(encoding):
    file = "/**:\r\n  ros__parameters:\r\n    robot_id: 'Zoë' # hers\r\n".encode(encoding)
    assert values(file) == {"robot_id": "Zoë"}


@pytest.mark.parametrize(
    ("file", "arguments", "cause"),
    [
        (None, {"params_file": "absent.yaml"}, "absent.yaml: No such file"),
        (section("camera", a=1), {}, "only for /camera"),
        (section("/rover1/field_inspect", a=1), {"namespace": "rover2"}, "namespace /rover2"),
        ("", {}, "must start with"),
        ("model: leaf", {}, "must start with"),
        ("/**:\n\tros__parameters:", {}, "line 2 is not YAML"),
        (b"/**: \xe9", {}, "not UTF-8"),
        ("/**:\n  ros__parameters:\n    mqtt_url:\n", {}, "mqtt_url has no value"),
        ("/**: &all {ros__parameters: {a: *all}}", {}, "aliases"),
        (None, {"mqtt_ulr": "mqtt://office"}, "Write mqtt_url"),
        (None, {"namespace": "rover-1"}, "namespace: 'rover-1'"),
        (None, {"name": "a/b"}, "name: 'a/b'"),
    ],
)
def test_what_would_be_passed_over_stops_the_launch(file, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        plan(file, **arguments)


def test_a_users_own_dds_profile_is_kept():
    (profile,) = plan().environment.values()
    assert Path(profile).is_file()
    assert not plan(environment={"FASTDDS_DEFAULT_PROFILES_FILE": "mine.xml"}).environment


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.text(min_size=1))
def test_text_stays_text(text):
    assert values(section("/**", every_s=2), robot_id=text) == {"every_s": 2, "robot_id": text}


def test_ros_reads_each_value_as_it_was_meant():
    root = Path(need(os.environ.get("KANEDGE_ROS"), "KANEDGE_ROS, from .ci/ros-env"))
    file = "field_inspect:\n  ros__parameters: {outbox_mb: 1e3, model: '007', a: {b: [1, 2]}}"
    texts = {"robot_id": "008", "frame_id": 'é: "x" #1', "left.source": "0"}
    others = {"threads": "2", "use_sim_time": "true", "left.bit_depth": "12"}
    Path("merged.yaml").write_text(plan(file, **texts, **others).parameters, "utf-8")
    script = """
import json, rclpy
rclpy.init(args=["--ros-args", "--params-file", "merged.yaml"])
node = rclpy.create_node("any", namespace="rover1", enable_rosout=False)
print(json.dumps({name: p.value for name, p in node._parameter_overrides.items()}, default=list))
"""
    ros = Ros(root, Path.cwd())
    done = ros._start("python", "-c", script, stdout=subprocess.PIPE)
    assert json.loads(done.communicate()[0]) == texts | {
        "outbox_mb": 1000.0,
        "model": "007",
        "a.b": [1, 2],
        "threads": 2,
        "use_sim_time": True,
        "left.bit_depth": 12,
    }
