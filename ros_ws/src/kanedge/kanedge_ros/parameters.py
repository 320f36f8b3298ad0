"""The node's parameters: the library's settings, and those that only ROS needs."""

import os
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

from pydantic import TypeAdapter, ValidationError
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from kanedge.errors import InputError
from kanedge.fleet.inspector import Settings
from kanedge_ros.spelling import misspelling


@dataclass(frozen=True)
class Parameters(Settings):
    image_topic: str = "/camera/image_raw"
    gps_topic: str = "/fix"
    odom_topic: str = "/odom"
    source: str = ""
    frame_id: str = "camera"
    bit_depth: int = 0
    enabled: bool = True
    autostart: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bit_depth and not 8 <= self.bit_depth <= 16:
            raise InputError(f"bit_depth must be from 8 to 16, or 0, not {self.bit_depth}")
        if not self.source and not self.image_topic:
            raise InputError("give image_topic or source")


DEFAULTS = {field.name: field.default for field in fields(Parameters)}
_KINDS = {field.name: field.type for field in fields(Parameters)}
_KIND_NAMES = {int: "a whole number", float: "a number", bool: "true or false"}
_PATHS = {"model", "source", "outbox_dir", "mqtt_ca_file", "mqtt_password_file"}


def declare(node: Node) -> None:
    # ROS takes a value's type from its spelling, and would refuse source:=0 or outbox_mb:=100.
    for name, default in DEFAULTS.items():
        node.declare_parameter(name, default, ParameterDescriptor(dynamic_typing=True))


def _text(name: str, value: object) -> str:
    if name == "source" and type(value) is int:
        return str(value)
    if not isinstance(value, str):
        raise InputError(f"{name} must be text. Put it in quotes, since ROS reads 010 as 8.")
    # No shell expands the ~ in a YAML file, or in model:=~/autumn.
    return os.path.expanduser(value.strip()) if name in _PATHS else value.strip()


def typed(name: str, value: object) -> Any:
    """`12`, `12.0` and `"12"` are all the same number."""
    if (kind := _KINDS[name]) is str:
        return _text(name, value)
    if kind is bool or not isinstance(value, bool):
        with suppress(ValidationError):
            return TypeAdapter(kind).validate_python(value)
    raise InputError(f"{name} must be {_KIND_NAMES[kind]}, not {value!r}")


def value_of(node: Node, name: str) -> Any:
    return typed(name, node.get_parameter(name).value)


def read(node: Node) -> Parameters:
    # rclpy has no public way to the names that were given and never declared.
    if slip := misspelling(node._parameter_overrides, DEFAULTS):
        raise InputError(slip)
    return Parameters(**{name: value_of(node, name) for name in DEFAULTS})
