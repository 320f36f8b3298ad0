"""The rest of a robot: a camera, a GPS, odometry and an operator. Runs in the ROS environment."""

import array
import time
from collections import defaultdict

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from kanedge_msgs.msg import Severity
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter, parameter_value_to_python
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, NavSatFix, NavSatStatus
from serving import serve
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from tests.waiting import until

NODE = "/field_inspect"
_KINDS = {"severity": Severity, "compressed": CompressedImage}
_SERVICES = {
    "enable": SetBool,
    "set_parameters": SetParameters,
    "get_parameters": GetParameters,
    "change_state": ChangeState,
    "get_state": GetState,  # The last, so that a node which knows this client knows them all.
}


def header(second):
    return Header(stamp=Time(sec=second, nanosec=7), frame_id="lens")


class Robot(Node):
    def __init__(self):
        super().__init__("robot")
        self._seen, self._camera, self._health = defaultdict(list), None, None
        self._lens = Node("camera")  # Never spun, so its publishers end as soon as they are told.
        self._others = {}
        self._gps = self.create_publisher(NavSatFix, "/fix", 10)
        self._wheels = self.create_publisher(Odometry, "/odom", 10)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_health, 10)
        self._callers = {
            n: self.create_client(kind, f"{NODE}/{n}") for n, kind in _SERVICES.items()
        }
        self._known = False

    def _on_health(self, message):
        self._health = {
            status.name: {pair.key: pair.value for pair in status.values}
            | {"level": status.level[0], "summary": status.message}
            for status in message.status
        }

    def health(self, name="field_inspect"):
        return until(lambda: self._health)[name]

    def next_health(self):
        self._health = None
        return self.health()

    def listen(self, *topics):
        for topic in topics:

            def keep(message, topic=topic):
                fields = {
                    name: getattr(message, name) for name in message.get_fields_and_field_types()
                }
                stamp = message.header.stamp
                fields["header"] = stamp.sec, stamp.nanosec, message.header.frame_id
                if "step" in fields:
                    fields["data"] = np.asarray(message.data).reshape(
                        message.height, message.width, -1
                    )
                self._seen[topic].append(fields)

            kind = _KINDS.get(topic.split("/")[-1], Image)
            self.create_subscription(kind, f"{NODE}/{topic}", keep, 100)

    def seen(self, topic, second=None):
        return [m for m in self._seen[topic] if second in (None, m["header"][0])]

    def plug_in(self, compressed=False, reliable=True):
        """Replace the camera."""
        topic, kind = "/camera/image_raw", CompressedImage if compressed else Image
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        if self._camera:
            self._lens.destroy_publisher(self._camera)
        self._camera = self._lens.create_publisher(
            kind, topic, QoSProfile(depth=5, reliability=policy)
        )

    def published(self):
        return [name for name, _ in self.get_publisher_names_and_types_by_node(NODE[1:], "/")]

    def readers(self):
        found = self.get_subscriptions_info_by_topic("/camera/image_raw")
        return [(i.topic_type.split("/")[-1], i.qos_profile.reliability.name) for i in found]

    def show(self, seconds, data, **fields):
        """Publish the same picture under each of these stamps, as fast as it goes."""
        message = self._camera.msg_type(data=array.array("B", data), **fields)
        for second in seconds:
            message.header = header(second)
            self._camera.publish(message)

    def send(self, topic, second, data=None, **fields):
        """An `Image` on any topic, or with no `data` a `CameraInfo`."""
        kind = CameraInfo if data is None else Image
        if topic not in self._others:
            self._others[topic] = self._lens.create_publisher(kind, topic, 5)
        fields |= {} if data is None else {"data": array.array("B", data)}
        self._others[topic].publish(kind(header=header(second), **fields))

    def garble(self, second, spoil, data, **fields):
        """Publish bytes that no `Image` serializes to: `spoil` is (these, in place of those)."""
        message = Image(header=header(second), data=array.array("B", data), **fields)
        self._camera.publish(serialize_message(message).replace(spoil[1], spoil[0], 1))

    def fix(self, second, lat, lon, found=True, error_m=0.0):
        status = NavSatStatus(
            status=NavSatStatus.STATUS_FIX if found else NavSatStatus.STATUS_NO_FIX
        )
        until(self._gps.get_subscription_count)
        message = NavSatFix(header=header(second), status=status, latitude=lat, longitude=lon)
        message.position_covariance = [error_m**2 * (index % 4 == 0) for index in range(9)]
        message.position_covariance_type = NavSatFix.COVARIANCE_TYPE_DIAGONAL_KNOWN
        self._gps.publish(message)

    def odometry(self, second, x, y):
        message = Odometry(header=header(second))
        message.pose.pose.position.x, message.pose.pose.position.y = x, y
        until(self._wheels.get_subscription_count)
        self._wheels.publish(message)

    def _request(self, service, **fields):
        client = self._callers[service]
        assert client.wait_for_service(60)
        return client.call_async(client.srv_type.Request(**fields))

    def _is_answered(self):
        answer, deadline = self._request("get_state"), time.monotonic() + 2
        until(lambda: answer.done() or time.monotonic() > deadline)
        return answer.done()

    def _call(self, service, wait=True, **fields):
        # Fast DDS drops the answer to a client that the server has yet to discover.
        self._known = self._known or until(self._is_answered)
        answer = self._request(service, **fields)
        return until(answer.result) if wait else None

    def enable(self, on):
        return self._call("enable", data=on).success

    def set(self, name, value):
        change = Parameter(name, value=value).to_parameter_msg()
        (result,) = self._call("set_parameters", parameters=[change]).results
        return result.successful, result.reason

    def get(self, name):
        return parameter_value_to_python(self._call("get_parameters", names=[name]).values[0])

    def transition(self, name, wait=True):
        step = Transition(id=getattr(Transition, f"TRANSITION_{name.upper()}"))
        answer = self._call("change_state", wait, transition=step)
        return answer and answer.success

    def state(self):
        return self._call("get_state").current_state.label


if __name__ == "__main__":
    serve(Robot)
