"""A subscription that follows whatever publishes on the camera's topic."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}


class _Offer(NamedTuple):
    kind: type
    reliability: ReliabilityPolicy


class Camera:
    """A best-effort reader hears any publisher, but loses a whole frame with any one fragment.

    So it gives way to a reliable one wherever the publishers allow that.
    """

    def __init__(
        self, node: Node, topic: str, on_image: Callable[[Image | CompressedImage], None]
    ) -> None:
        self._node, self._on_image = node, on_image
        self._topic = node.resolve_topic_name(topic)
        self._group = ReentrantCallbackGroup()  # The default group is held while a model loads.
        self._subscriptions: dict[_Offer, Subscription] = {}
        self._last: tuple[_Offer, Header] | None = None
        kind = CompressedImage if self._topic.endswith("/compressed") else Image
        self._subscribe(_Offer(kind, ReliabilityPolicy.BEST_EFFORT))

    def _subscribe(self, offer: _Offer) -> None:
        self._wanted = offer
        # With a depth of 1, DDS replaces a waiting frame before Python has paid to copy it.
        self._subscriptions[offer] = self._node.create_subscription(
            offer.kind,
            self._topic,
            partial(self._receive, offer),
            QoSProfile(depth=1, reliability=offer.reliability),
            callback_group=self._group,
        )

    def _receive(self, offer: _Offer, message: Image | CompressedImage) -> None:
        last = self._last
        if last and last[0] != offer:  # Two readers overlap, so that no frame falls between them.
            if last[0] == self._wanted:
                return
            if last[1] == message.header:
                self._last = offer, message.header
                return
        self._last = offer, message.header
        self._on_image(message)

    def _offered(self) -> _Offer:
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        publishers = [info for info in publishers if info.topic_type in _TYPES]
        if not publishers:
            return self._wanted
        reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in publishers)
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        return _Offer(_TYPES[publishers[0].topic_type], policy)

    def follow(self) -> None:
        """Call this now and then. Drivers start late, and restart with other settings."""
        offer = self._offered()
        if offer.kind is not self._wanted.kind:
            # A process holds a topic under one type only, and the executor lets go of it late.
            self.close()
        elif offer not in self._subscriptions:
            self._subscribe(offer)
        self._wanted = offer
        if self._last and self._last[0] == offer:
            for other in self._subscriptions.keys() - {offer}:
                self._node.destroy_subscription(self._subscriptions.pop(other))

    def close(self) -> None:
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.popitem()[1])
