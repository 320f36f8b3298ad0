"""The processes around the node in `benchmarks/ros_soak.py`. Runs in the ROS environment."""

import struct
import time

import cv2
import numpy as np
from kanedge_msgs.msg import Severity
from kanedge_ros.heap import keep_freed_frames
from kanedge_ros.outputs import image_message
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image, NavSatFix, NavSatStatus
from serving import serve
from std_msgs.msg import Header

import kanedge
from tests.waiting import until

_STAMP = struct.Struct("<4xiI")  # A serialized message starts with its header's stamp.


def _qos(reliable):
    policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
    return QoSProfile(depth=1, reliability=policy)


class Role(Node):
    def __init__(self):
        super().__init__("soak")
        self._answers = []

    def be_camera(self, topics, rgb, reliable):
        """One for each topic. They film at the same instants, which is hardest on the node."""
        self._cameras = [self.create_publisher(Image, topic, _qos(reliable)) for topic in topics]
        self._frame = serialize_message(image_message(Header(), rgb, "rgb8"))
        until(lambda: all(camera.get_subscription_count() for camera in self._cameras))

    def film(self, count, fps):
        """Frames are serialized beforehand, so that this costs about what a C++ driver does."""
        start, prefix = time.time(), self._frame[:4]
        body = memoryview(self._frame)[_STAMP.size :]
        for index in range(count):
            due = max(start + (index + 1) / fps, time.time())
            stamp = _STAMP.pack(*divmod(round(due * 1e9), 10**9))[4:]
            frame = b"".join((prefix, stamp, body))
            time.sleep(max(0, due - time.time()))
            for camera in self._cameras:
                camera.publish(frame)
        return due - start

    def drive(self):
        """Publish fixes at 10 Hz, going north at 1 m/s."""
        gps, start = self.create_publisher(NavSatFix, "/fix", 1), time.time()

        def fix():
            header, lat = (
                Header(stamp=self.get_clock().now().to_msg()),
                (time.time() - start) / 111_320,
            )
            status = NavSatStatus(status=NavSatStatus.STATUS_FIX)
            gps.publish(NavSatFix(header=header, status=status, latitude=45 + lat, longitude=7.0))

        self.create_timer(0.1, fix)

    def be_reader(self, topic, reliable):
        """An ordinary rclpy subscriber that only notes how old each message is."""

        def note(message):
            stamp = message.header.stamp
            self._answers.append((topic, 1000 * (time.time() - stamp.sec - stamp.nanosec / 1e9)))

        if topic.endswith("/severity"):
            self.create_subscription(Severity, topic, note, 100)
        else:
            self.create_subscription(Image, topic, note, _qos(reliable))

    def answers(self):
        """Each message's topic and delay in milliseconds, since the last call."""
        answers, self._answers = self._answers, []
        return answers

    def cpu_seconds(self):
        return time.process_time()

    def library_ms(self, rgb, count, fps):
        """Median wall and processor time of all that the node asks of a frame, at its pace."""
        cv2.setNumThreads(1)
        model, times = kanedge.load("leaf", threads=1), []
        for _ in range(count):
            start = time.perf_counter(), time.process_time()
            result = model.predict(rgb)
            assert result.mask.any() and result.lesion_count and result.quality is not None
            times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
            time.sleep(max(0, 1 / fps - times[-1][0]))
        return (1000 * np.median(times, axis=0)).tolist()


if __name__ == "__main__":
    keep_freed_frames()  # As in the node, or the comparison would flatter it.
    serve(Role)
