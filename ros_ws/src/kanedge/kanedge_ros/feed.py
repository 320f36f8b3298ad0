"""One camera of a configured node: its frames, through the shared model, to its own topics."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from kanedge.errors import Failure
from kanedge.fleet.inspector import Inspector
from kanedge.io.frames import Frame, FrameOptions
from kanedge.io.position import Position, PositionTracker
from kanedge.io.ros_images import photo_of, stamp_of, unix_time
from kanedge.redact import redact
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge_ros.camera import Camera
from kanedge_ros.gauge import Gauge
from kanedge_ros.outputs import ResultTopics
from kanedge_ros.parameters import CameraParameters
from kanedge_ros.player import Player


@dataclass
class Shared:
    """What a node's cameras have in common."""

    node: Node
    inspector: Inspector
    subscribe: Callable[..., None]
    tracker: PositionTracker = field(default_factory=PositionTracker)
    busy: threading.Lock = field(default_factory=threading.Lock)
    active: bool = False

    def stamp(self, message: object) -> float:
        return stamp_of(message, self.node.get_clock().now().nanoseconds / 1e9)


class Feed:
    def __init__(
        self,
        name: str,
        parameters: CameraParameters,
        shared: Shared,
        topics: ResultTopics,
        stack: ExitStack,
    ) -> None:
        """`stack` is given all that must be closed."""
        self.name, self._parameters, self._shared, self._topics = name, parameters, shared, topics
        self._bit_depth = parameters.bit_depth or None
        has_distance = parameters.depth_topic or parameters.distance_m
        self.gauge = Gauge(parameters, shared.subscribe) if has_distance else None
        self.camera: Camera | None = None
        if parameters.source:
            topic, usual = parameters.image_topic, CameraParameters.image_topic
            wanted = FrameOptions(
                bit_depth=self._bit_depth,
                topic=None if topic == usual else topic,
                usual_topic=usual,
            )
            stack.callback(Player(parameters.source, wanted, self._on_played, self._on_end).close)
        else:
            self.camera = Camera(shared.node, parameters.image_topic, self._on_image)
            stack.callback(self.camera.close)

    @contextmanager
    def _turn(self) -> Iterator[bool]:
        """Yields whether frames are wanted. Whatever one frame does, the next gets its turn."""
        with self._shared.busy:
            try:
                yield self._shared.active and self._shared.inspector.enabled
            except Exception as error:
                self._drop(str(error))

    def _position(self, stamp_s: float) -> Position | None:
        offsets = self._parameters.offset_forward_m, self._parameters.offset_left_m
        return self._shared.tracker.at(stamp_s, *offsets)

    def _on_image(self, message: Image | CompressedImage) -> None:
        with self._turn() as wanted:
            if not wanted:
                return
            stamp, model = self._shared.stamp(message), self._shared.inspector.model
            at_least = None if self._topics.shows_overlay else model.spec.decode_size
            frame = Frame(
                self._parameters.image_topic,
                "camera",
                photo_of(message, at_least, self._bit_depth),
                position=self._position(stamp),
                taken=unix_time(stamp),
                live=True,
            )
            self._inspect(frame, message.header, model)

    def _on_played(self, item: Frame | Failure) -> bool:
        with self._turn() as wanted:
            if wanted and isinstance(item, Failure):
                self._drop(f"{item.source}: {item.error}")
            elif wanted:
                now = self._shared.node.get_clock().now()
                if item.live:  # A file was not taken where the robot is now.
                    item = replace(item, position=self._position(now.nanoseconds / 1e9))
                header = Header(stamp=now.to_msg(), frame_id=self._parameters.frame_id)
                self._inspect(item, header, self._shared.inspector.model)
        return wanted

    def _on_end(self) -> None:
        source = f"{self.name}'s source" if self.name else "The source"
        self._shared.node.get_logger().info(
            f"{source} has ended. Results are still sent until you stop."
        )

    def _inspect(self, frame: Frame, header: Header, model: ImagePredictor) -> None:
        measure = partial(self.gauge.measure, header) if self.gauge else None
        result = self._shared.inspector.inspect(frame, self.name, model, measure)
        self._topics.publish(header, frame.photo.rgb, result, model.label)

    def _drop(self, cause: str) -> None:
        cause = redact(cause).encode(errors="replace").decode()
        self._shared.inspector.count_bad_frame(cause, self.name)
        whose = f" of {self.name}" if self.name else ""
        log = self._shared.node.get_logger()
        log.warning(f"Dropped a frame{whose}: {cause}", throttle_duration_sec=5)
