"""The node's parameters: the library's settings, and those that only ROS needs."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

from pydantic import TypeAdapter, ValidationError
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from kanedge.errors import InputError
from kanedge.fleet.inspector import Settings
from kanedge_ros.spelling import misspelling

_MOST_CAMERAS = 16
_INPUTS = "image_topic", "source", "camera_info_topic", "depth_topic"


@dataclass(frozen=True)
class CameraParameters:
    """A named camera's are NAME.image_topic and so on, and default to the node's own."""

    image_topic: str = "/camera/image_raw"
    source: str = ""
    frame_id: str = "camera"
    bit_depth: int = 0
    offset_forward_m: float = 0.0
    offset_left_m: float = 0.0
    camera_info_topic: str = ""
    depth_topic: str = ""
    distance_m: float = 0.0

    def __post_init__(self) -> None:
        if self.bit_depth and not 8 <= self.bit_depth <= 16:
            raise InputError(f"bit_depth must be from 8 to 16, or 0, not {self.bit_depth}")
        if not self.source and not self.image_topic:
            raise InputError("give image_topic or source")
        if not (abs(self.offset_forward_m) <= 100 and abs(self.offset_left_m) <= 100):
            raise InputError("offset_forward_m and offset_left_m must be within 100 metres")
        if not 0 <= self.distance_m <= 100:
            raise InputError(f"distance_m must be from 0 to 100 metres, not {self.distance_m}")
        if self.distance_m and self.depth_topic:
            raise InputError("give distance_m or depth_topic, not both")
        if self.camera_info_topic and not (self.distance_m or self.depth_topic):
            raise InputError("camera_info_topic is for areas, and needs distance_m or depth_topic")


@dataclass(frozen=True)
class Parameters(Settings):
    cameras: str = ""
    gps_topic: str = "/fix"
    odom_topic: str = "/odom"
    autostart: bool = True


_FIELDS = *fields(Parameters), *fields(CameraParameters)
_CAMERA_KEYS = [field.name for field in fields(CameraParameters)]
DEFAULTS = {field.name: field.default for field in _FIELDS}
_KINDS = {field.name: field.type for field in _FIELDS}
_KIND_NAMES = {int: "a whole number", float: "a number", bool: "true or false"}
_PATHS = {"model", "source", "outbox_dir", "mqtt_ca_file", "mqtt_password_file"}


def declare(node: Node) -> None:
    # ROS takes a value's type from its spelling, and would refuse source:=0 or outbox_mb:=100.
    for name, default in DEFAULTS.items():
        node.declare_parameter(name, default, ParameterDescriptor(dynamic_typing=True))
    # rclpy has no public way to the names that were given and never declared.
    for name in node._parameter_overrides:
        if name not in DEFAULTS and is_ours(name):
            node.declare_parameter(name, None, ParameterDescriptor(dynamic_typing=True))


def is_ours(name: str) -> bool:
    camera, _, key = name.rpartition(".")
    return key in (_CAMERA_KEYS if camera else DEFAULTS)


def _text(name: str, value: object) -> str:
    key = name.rpartition(".")[2]
    if key == "source" and type(value) is int:
        return str(value)
    if key == "cameras" and isinstance(value, list) and all(isinstance(v, str) for v in value):
        return ",".join(value)
    if not isinstance(value, str):
        raise InputError(f"{name} must be text. Put it in quotes, since ROS reads 010 as 8.")
    # No shell expands the ~ in a YAML file, or in model:=~/autumn.
    return os.path.expanduser(value.strip()) if key in _PATHS else value.strip()


def typed(name: str, value: object) -> Any:
    """`12`, `12.0` and `"12"` are all the same number."""
    if (kind := _KINDS[name.rpartition(".")[2]]) is str:
        return _text(name, value)
    if kind is bool or not isinstance(value, bool):
        with suppress(ValidationError):
            return TypeAdapter(kind).validate_python(value)
    raise InputError(f"{name} must be {_KIND_NAMES[kind]}, not {value!r}")


def value_of(node: Node, name: str) -> Any:
    return typed(name, node.get_parameter(name).value)


def _camera_names(text: str) -> list[str]:
    names = [name for name in re.split(r"[\s,\[\]'\"]+", text) if name]
    for name in names:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", name) or len(name) > 40:
            raise InputError(f"'{name}' cannot name a camera. Use a word, such as left or rear_2.")
    if len(set(names)) < len(names) or len(names) > _MOST_CAMERAS:
        raise InputError(f"cameras takes up to {_MOST_CAMERAS} names, each once")
    return names


def _camera(node: Node, name: str) -> CameraParameters:
    values = {key: value_of(node, key) for key in _CAMERA_KEYS}
    given = (key for key in _CAMERA_KEYS if name and node.has_parameter(f"{name}.{key}"))
    own = {key: value_of(node, f"{name}.{key}") for key in given}
    if name:
        values |= {"frame_id": name}
        values |= {} if own.get("source") else {"image_topic": f"/{name}/image_raw"}
        values |= {"distance_m": 0.0} if own.get("depth_topic") else {}
    try:
        return CameraParameters(**values | own)
    except InputError as error:
        raise InputError(f"{name}: {error}" if name else str(error)) from None


def _check_nothing_is_ignored(node: Node, names: list[str]) -> None:
    if slip := misspelling([n for n in node._parameter_overrides if "." not in n], DEFAULTS):
        raise InputError(slip)
    for given in node._parameter_overrides:
        camera, _, key = given.rpartition(".")
        if camera in names and key not in _CAMERA_KEYS:
            raise InputError(
                f"there is no setting {given}. A camera has {', '.join(_CAMERA_KEYS)}."
            )
        if camera and camera not in names and key in _CAMERA_KEYS:
            raise InputError(f"{given} is given, but {camera} is not in cameras")
    for key in _INPUTS if names else ():
        if value_of(node, key) != DEFAULTS[key]:
            raise InputError(f"with cameras, give {key} for each, as in {names[0]}.{key}")


def read(node: Node) -> tuple[Parameters, dict[str, CameraParameters]]:
    """The node's, and each camera's by its name. A node's only camera has the empty name."""
    chosen = Parameters(**{field.name: value_of(node, field.name) for field in fields(Parameters)})
    _check_nothing_is_ignored(node, names := _camera_names(chosen.cameras))
    cameras = {name: _camera(node, name) for name in names or [""]}
    topics = [camera.image_topic for camera in cameras.values() if not camera.source]
    if len(set(topics)) < len(topics):
        raise InputError("two cameras have the same image_topic")
    return chosen, cameras
