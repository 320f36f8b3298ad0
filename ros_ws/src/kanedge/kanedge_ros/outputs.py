"""Results and health as ROS messages."""

import math

import numpy as np
import simplejpeg
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from kanedge_msgs.msg import Severity
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from kanedge.arrays import Array, Rgb, Size
from kanedge.fleet.inspector import Health
from kanedge.io.frames import fitted
from kanedge.io.resize import squash
from kanedge.redact import redact
from kanedge.tasks.images.overlay import overlay
from kanedge.tasks.images.result import Result

_COMPRESSED_SIDE, _COMPRESSED_QUALITY = 960, 80


def image_message(header: Header, pixels: Array, encoding: str) -> Image:
    height, width = pixels.shape[:2]
    step = pixels.nbytes // height
    message = Image(header=header, height=height, width=width, encoding=encoding, step=step)
    # Assigning to `data` copies it again, and on Humble checks each byte in Python.
    message.data.frombytes(np.ascontiguousarray(pixels).data.cast("B"))
    return message


def _number(value: float | None) -> float:
    return math.nan if value is None else float(value)


def _severity_message(header: Header, result: Result, model: str, camera: str) -> Severity:
    return Severity(
        header=header,
        has_severity=result.severity_pct is not None,
        severity_pct=_number(result.severity_pct),
        basis=result.basis or "",
        grade=result.grade or "",
        lesion_count=-1 if result.lesion_count is None else int(result.lesion_count),
        reason=result.reason or "",
        quality=list(result.quality),
        model=model,
        leaf_pct=_number(result.leaf_pct),
        classes=list(result.severity_by_class),
        severity_by_class=[float(part) for part in result.severity_by_class.values()],
        leaf_cm2=_number(result.leaf_cm2),
        lesion_cm2=_number(result.lesion_cm2),
        camera=camera,
    )


def _plain(value: object) -> str:
    """A file's name may hold bytes that are not UTF-8, which a ROS string cannot."""
    return redact(str(value)).encode(errors="replace").decode()


def _drawn(rgb: Rgb, result: Result, size: Size) -> Rgb:
    mask = result.mask if size == result.size else result.mask_at(size)
    return overlay(squash(rgb, size), mask, result.spec)


class ResultTopics:
    """One camera's."""

    def __init__(self, node: Node, camera: str) -> None:
        self._camera, start = camera, f"~/{camera}/" if camera else "~/"
        # Reliable publishers serve both kinds of subscriber.
        self._mask = node.create_publisher(Image, f"{start}mask", 1)
        self._overlay = node.create_publisher(Image, f"{start}overlay", 1)
        self._compressed = node.create_publisher(CompressedImage, f"{start}overlay/compressed", 1)
        self._severity = node.create_publisher(Severity, f"{start}severity", 100)

    @property
    def shows_overlay(self) -> bool:
        return any(topic.get_subscription_count() for topic in (self._overlay, self._compressed))

    def publish(self, header: Header, rgb: Rgb, result: Result, model: str) -> None:
        """Pictures at the frame's size cost more than the network, so they wait to be wanted."""
        if self._mask.get_subscription_count():
            self._mask.publish(image_message(header, result.mask, "mono8"))
        self._severity.publish(_severity_message(header, result, _plain(model), self._camera))
        if self._overlay.get_subscription_count():
            self._overlay.publish(image_message(header, _drawn(rgb, result, result.size), "rgb8"))
        if self._compressed.get_subscription_count():
            picture = _drawn(rgb, result, fitted(result.size, _COMPRESSED_SIDE))
            message = CompressedImage(header=header, format="jpeg")
            message.data.frombytes(simplejpeg.encode_jpeg(picture, _COMPRESSED_QUALITY))
            self._compressed.publish(message)


class Outputs:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._topics: dict[str, ResultTopics] = {}
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)

    def topics_of(self, camera: str) -> ResultTopics:
        """They last as long as the node, so that subscribers stay matched through a clean-up."""
        if camera not in self._topics:
            self._topics[camera] = ResultTopics(self._node, camera)
        return self._topics[camera]

    def health(self, found: dict[str, Health]) -> None:
        """By the name of its camera, or the empty name for the node's."""
        node = self._node.get_fully_qualified_name().lstrip("/")
        statuses = [
            DiagnosticStatus(
                level=bytes([health.level]),
                name=f"{node}: {camera}" if camera else node,
                message=_plain(health.summary),
                hardware_id=_plain(health.values.get("robot", "")),
                values=[KeyValue(key=key, value=_plain(v)) for key, v in health.values.items()],
            )
            for camera, health in found.items()
        ]
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._diagnostics.publish(DiagnosticArray(header=header, status=statuses))
