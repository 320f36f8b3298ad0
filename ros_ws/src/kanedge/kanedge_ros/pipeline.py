"""What a configured node holds: its inputs, wired through the library to its outputs."""

import threading
from contextlib import ExitStack
from dataclasses import replace
from tempfile import TemporaryDirectory

from nav_msgs.msg import Odometry
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image, NavSatFix, NavSatStatus
from std_msgs.msg import Header

from kanedge.errors import Failure
from kanedge.fleet.inspector import Inspector
from kanedge.io.frames import Frame, FrameOptions
from kanedge.io.position import PositionTracker
from kanedge.io.ros_images import photo_of, stamp_of, unix_time
from kanedge.redact import redact
from kanedge_ros.camera import Camera
from kanedge_ros.outputs import Outputs
from kanedge_ros.parameters import Parameters
from kanedge_ros.player import DEMO, Player

# Positions are read between frames, so a queue of them would only fall behind.
_POSITION_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


class Pipeline:
    def __init__(self, node: Node, outputs: Outputs, parameters: Parameters) -> None:
        self._node, self._outputs, self._parameters = node, outputs, parameters
        self._bit_depth = parameters.bit_depth or None
        self._tracker, self._busy, self._active = PositionTracker(), threading.Lock(), False
        self.camera: Camera | None = None
        with ExitStack() as stack:
            if parameters.source == DEMO and not parameters.outbox_dir:
                # Drawn disease left in the robot's own outbox would reach the next real survey.
                folder = stack.enter_context(TemporaryDirectory(prefix="kanedge-demo-"))
                parameters = replace(parameters, outbox_dir=folder)
            self.inspector = Inspector(parameters)
            stack.callback(self.inspector.close)
            self.inspector.enabled = parameters.enabled
            self._open_inputs(stack)
            self._opened = stack.pop_all()

    def _open_inputs(self, stack: ExitStack) -> None:
        node, parameters, group = self._node, self._parameters, ReentrantCallbackGroup()
        for kind, topic, callback in (
            (NavSatFix, parameters.gps_topic, self._on_fix),
            (Odometry, parameters.odom_topic, self._on_odometry),
        ):
            if topic:
                subscription = node.create_subscription(
                    kind, topic, callback, _POSITION_QOS, callback_group=group
                )
                stack.callback(node.destroy_subscription, subscription)
        if parameters.source:
            topic, usual = parameters.image_topic, Parameters.image_topic
            wanted = FrameOptions(
                bit_depth=self._bit_depth,
                topic=None if topic == usual else topic,
                usual_topic=usual,
            )
            player = Player(parameters.source, wanted, self._on_played, self._on_end)
            stack.callback(player.close)
        else:
            self.camera = Camera(node, parameters.image_topic, self._on_image)
            stack.callback(self.camera.close)

    def set_active(self, active: bool) -> None:
        """Waits for the frame in hand, so that nothing is published after a deactivation."""
        self._active = active
        with self._busy:
            pass

    def close(self) -> None:
        self.set_active(False)
        self._opened.close()

    def _stamp(self, message: Image | CompressedImage | NavSatFix | Odometry) -> float:
        return stamp_of(message, self._node.get_clock().now().nanoseconds / 1e9)

    def _on_fix(self, message: NavSatFix) -> None:
        if message.status.status >= NavSatStatus.STATUS_FIX:
            self._tracker.fix(message.latitude, message.longitude, self._stamp(message))

    def _on_odometry(self, message: Odometry) -> None:
        point = message.pose.pose.position
        self._tracker.odometry(point.x, point.y, self._stamp(message))

    def _on_image(self, message: Image | CompressedImage) -> None:
        with self._busy:
            if not (self._active and self.inspector.enabled):
                return
            try:
                stamp = self._stamp(message)
                frame = Frame(
                    self._parameters.image_topic,
                    "camera",
                    photo_of(message, self.inspector.model.spec.decode_size, self._bit_depth),
                    position=self._tracker.at(stamp),
                    taken=unix_time(stamp),
                    live=True,
                )
                self._inspect(frame, message.header)
            except Exception as error:  # Whatever one frame does, the next one gets its turn.
                self._drop(str(error))

    def _on_played(self, item: Frame | Failure) -> bool:
        with self._busy:
            if not (self._active and self.inspector.enabled):
                return False
            if isinstance(item, Failure):
                self._drop(f"{item.source}: {item.error}")
                return True
            now = self._node.get_clock().now()
            if item.live:  # A file was not taken where the robot is now.
                item = replace(item, position=self._tracker.at(now.nanoseconds / 1e9))
            try:
                self._inspect(item, Header(stamp=now.to_msg(), frame_id=self._parameters.frame_id))
            except Exception as error:
                self._drop(str(error))
            return True

    def _on_end(self) -> None:
        self._node.get_logger().info("The source has ended. Results are still sent until you stop.")

    def _inspect(self, frame: Frame, header: Header) -> None:
        model = self.inspector.model.label
        self._outputs.result(header, frame.photo.rgb, self.inspector.inspect(frame), model)

    def _drop(self, cause: str) -> None:
        cause = redact(cause).encode(errors="replace").decode()
        self.inspector.count_bad_frame(cause)
        self._node.get_logger().warning(f"Dropped a frame: {cause}", throttle_duration_sec=5)
