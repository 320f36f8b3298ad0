"""The node's parameters: the library's settings, and those that only ROS needs."""

from dataclasses import dataclass, fields
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from kanedge.errors import InputError
from kanedge.field.inspector import Settings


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


DEFAULTS = {field.name: field.default for field in fields(Parameters)}
_KINDS = {field.name: field.type for field in fields(Parameters)}
_KIND_NAMES = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


def declare(node: Node) -> None:
    # ROS takes a value's type from its spelling, and would refuse source:=0 or outbox_mb:=100.
    for name, default in DEFAULTS.items():
        node.declare_parameter(name, default, ParameterDescriptor(dynamic_typing=True))


def typed(name: str, value: object) -> Any:
    kind = _KINDS[name]
    if type(value) is kind or (type(value) is int and kind in (str, float)):
        return kind(value)
    raise InputError(f"{name} must be {_KIND_NAMES[kind]}")


def read(node: Node) -> Parameters:
    return Parameters(**{name: typed(name, node.get_parameter(name).value) for name in DEFAULTS})
