"""ROS bags, as rosbags writes them."""

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from tests.samples import leaf_photo

START = 1_800_000_000


class Bag:
    """Writes a bag of one of the kinds bag, mcap and db3. Times are seconds from START."""

    def __init__(self, folder, kind="mcap", compression=None):
        self._ros1, self._connections = kind == "bag", {}
        self._store = get_typestore(Stores.ROS1_NOETIC if self._ros1 else Stores.ROS2_HUMBLE)
        self.path = folder / ("drive.bag" if self._ros1 else "drive")
        plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        self._writer = (
            rosbag1.Writer(self.path)
            if self._ros1
            else rosbag2.Writer(self.path, version=9, storage_plugin=plugin)
        )

        if compression and self._ros1:
            self._writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
        elif compression:
            self._writer.set_compression(
                rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
            )
        if self._ros1:
            self._writer.chunk_threshold = 30_000

    def __enter__(self):
        self._writer.open()
        return self

    def __exit__(self, *_):
        self._writer.close()

    def _new(self, name, *fields):
        return self._store.types[name.replace("/", "/msg/")](*fields)

    def _write(self, topic, name, seconds, *fields, late=0.0, stamped=True, cut=None, behind=0):
        nanoseconds = START * 10**9 + round(seconds * 1e9)
        stamp = self._new(
            "builtin_interfaces/Time", *divmod(nanoseconds * stamped - behind * 10**9, 10**9)
        )
        header = self._new("std_msgs/Header", *([0] if self._ros1 else []), stamp, "")
        message = self._new(name, header, *fields)
        kind = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=self._store
            )
        serialize = self._store.serialize_ros1 if self._ros1 else self._store.serialize_cdr
        content = serialize(message, kind)[:cut]
        self._writer.write(self._connections[topic], nanoseconds + round(late * 1e9), content)

    def image(self, seconds, topic="/camera", encoding="bgr8", **options):
        data = leaf_photo()[0][..., ::-1].flatten()
        self._write(
            topic, "sensor_msgs/Image", seconds, 320, 384, encoding, 0, 1152, data, **options
        )

    def picture(self, seconds, rgb):
        height, width = rgb.shape[:2]
        fields = height, width, "rgb8", 0, 3 * width, rgb.flatten()
        self._write("/camera", "sensor_msgs/Image", seconds, *fields)

    def jpeg(self, seconds, topic):
        self.compressed(seconds, topic, cv2.imencode(".jpg", leaf_photo()[0][..., ::-1])[1].ravel())

    def compressed(self, seconds, topic, data):
        self._write(topic, "sensor_msgs/CompressedImage", seconds, "jpeg", data)

    def fix(self, seconds, lat, status=0, **options):
        fields = self._new("sensor_msgs/NavSatStatus", status, 1), lat, 7.0, 0.0, np.zeros(9), 0
        self._write("/fix", "sensor_msgs/NavSatFix", seconds, *fields, **options)

    def odometry(self, seconds, x, topic="/odom"):
        def new(name, *fields):
            return self._new(f"geometry_msgs/{name}", *fields)

        pose = new("Pose", new("Point", x, 2.0, 0.0), new("Quaternion", 0.0, 0.0, 0.0, 1.0))
        twist = new("Twist", *[new("Vector3", 0.0, 0.0, 0.0)] * 2)
        both = (
            new("PoseWithCovariance", pose, np.zeros(36)),
            new("TwistWithCovariance", twist, np.zeros(36)),
        )
        self._write(topic, "nav_msgs/Odometry", seconds, "", *both)
