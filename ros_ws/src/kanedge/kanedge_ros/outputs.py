"""Results and health as ROS messages."""

import math

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from kanedge_msgs.msg import Severity
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from kanedge.arrays import Array, Rgb
from kanedge.fleet.inspector import Health
from kanedge.redact import redact
from kanedge.tasks.images.overlay import overlay
from kanedge.tasks.images.result import Result


def image_message(header: Header, pixels: Array, encoding: str) -> Image:
    height, width = pixels.shape[:2]
    step = pixels.nbytes // height
    message = Image(header=header, height=height, width=width, encoding=encoding, step=step)
    # Assigning to `data` copies it again, and on Humble checks each byte in Python.
    message.data.frombytes(np.ascontiguousarray(pixels).data.cast("B"))
    return message


def _severity_message(header: Header, result: Result, model: str) -> Severity:
    return Severity(
        header=header,
        has_severity=result.severity_pct is not None,
        severity_pct=math.nan if result.severity_pct is None else float(result.severity_pct),
        basis=result.basis or "",
        grade=result.grade or "",
        lesion_count=-1 if result.lesion_count is None else int(result.lesion_count),
        reason=result.reason or "",
        quality=list(result.quality),
        model=model,
    )


def _plain(value: object) -> str:
    """A file's name may hold bytes that are not UTF-8, which a ROS string cannot."""
    return redact(str(value)).encode(errors="replace").decode()


class Outputs:
    def __init__(self, node: Node) -> None:
        self._node = node
        # Reliable publishers serve both kinds of subscriber.
        self._mask = node.create_publisher(Image, "~/mask", 1)
        self._overlay = node.create_publisher(Image, "~/overlay", 1)
        self._severity = node.create_publisher(Severity, "~/severity", 100)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)

    def result(self, header: Header, rgb: Rgb, result: Result, model: str) -> None:
        """Pictures at the frame's size cost more than the network, so they wait to be wanted."""
        if self._mask.get_subscription_count():
            self._mask.publish(image_message(header, result.mask, "mono8"))
        self._severity.publish(_severity_message(header, result, _plain(model)))
        if self._overlay.get_subscription_count():
            if rgb.shape[1::-1] != result.size:  # A JPEG that was decoded small.
                rgb = cv2.resize(rgb, result.size)
            picture = overlay(rgb, result.mask, result.spec)
            self._overlay.publish(image_message(header, picture, "rgb8"))

    def health(self, health: Health) -> None:
        status = DiagnosticStatus(
            level=bytes([health.level]),
            name=self._node.get_name(),
            message=_plain(health.summary),
            hardware_id=_plain(health.values.get("robot", "")),
            values=[KeyValue(key=key, value=_plain(v)) for key, v in health.values.items()],
        )
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._diagnostics.publish(DiagnosticArray(header=header, status=[status]))
