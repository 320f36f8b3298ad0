"""What a configured node holds: one model and one position, and a feed for each camera."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory

from nav_msgs.msg import Odometry
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import NavSatFix, NavSatStatus

from kanedge.fleet.inspector import Health, Inspector
from kanedge.io.position import fix_error_m
from kanedge_ros.feed import Feed, Shared
from kanedge_ros.outputs import Outputs
from kanedge_ros.parameters import CameraParameters, Parameters
from kanedge_ros.player import DEMO

# These are read between frames, so a queue of them would only fall behind.
_NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


def _subscribe(node: Node, stack: ExitStack, kind: type, topic: str, callback: Callable) -> None:
    group = ReentrantCallbackGroup()
    subscription = node.create_subscription(kind, topic, callback, _NEWEST, callback_group=group)
    stack.callback(node.destroy_subscription, subscription)


class Pipeline:
    def __init__(
        self,
        node: Node,
        outputs: Outputs,
        parameters: Parameters,
        cameras: dict[str, CameraParameters],
    ) -> None:
        with ExitStack() as stack:
            if any(c.source == DEMO for c in cameras.values()) and not parameters.outbox_dir:
                # Synthetic disease left in the robot's own outbox would reach the next real survey.
                folder = stack.enter_context(TemporaryDirectory(prefix="kanedge-demo-"))
                parameters = replace(parameters, outbox_dir=folder)
            self.inspector = Inspector(parameters, list(cameras))
            stack.callback(self.inspector.close)
            inputs = stack.enter_context(ExitStack())
            self._shared = shared = Shared(node, self.inspector, partial(_subscribe, node, inputs))
            if parameters.gps_topic:
                shared.subscribe(NavSatFix, parameters.gps_topic, self._on_fix)
            if parameters.odom_topic:
                shared.subscribe(Odometry, parameters.odom_topic, self._on_odometry)
            self._feeds = [
                Feed(name, camera, shared, outputs.topics_of(name), inputs)
                for name, camera in cameras.items()
            ]
            self._opened = stack.pop_all()

    def set_active(self, active: bool) -> None:
        """Waits for the frame in hand, so that nothing is published after a deactivation."""
        self._shared.active = active
        with self._shared.busy:
            pass

    def follow_cameras(self) -> None:
        for feed in self._feeds:
            if feed.camera:
                feed.camera.follow()

    def health(self) -> dict[str, Health]:
        """The node's, under the empty name, and each named camera's."""
        found = {"": self.inspector.health()}
        found |= {f.name: self.inspector.camera_health(f.name) for f in self._feeds if f.name}
        for feed in self._feeds:
            if feed.gauge and feed.gauge.fault:
                found[feed.name] = found[feed.name].warning(f"no areas in cm2: {feed.gauge.fault}")
        return found

    def close(self) -> None:
        self.set_active(False)
        self._opened.close()

    def _on_fix(self, message: NavSatFix) -> None:
        if message.status.status >= NavSatStatus.STATUS_FIX:
            stamp, error = self._shared.stamp(message), fix_error_m(message)
            self._shared.tracker.fix(message.latitude, message.longitude, stamp, error)

    def _on_odometry(self, message: Odometry) -> None:
        point, q = message.pose.pose.position, message.pose.pose.orientation
        yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z))
        self._shared.tracker.odometry(point.x, point.y, self._shared.stamp(message), yaw)
