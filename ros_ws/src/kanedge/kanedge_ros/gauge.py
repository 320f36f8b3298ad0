"""A camera's calibration and depth, which turn its results' pixels into square centimetres."""

import re
from collections import deque
from collections.abc import Callable

import numpy as np
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.metrics.leaf_area import Lens, with_areas
from kanedge.tasks.images.result import Result
from kanedge_ros.parameters import CameraParameters

_DEPTH_AGE_SECONDS = 0.25
# REP 118: floats are metres, and 16-bit integers millimetres.
_DEPTH_ENCODINGS = {"32fc1": ("f4", 1.0), "16uc1": ("u2", 0.001), "mono16": ("u2", 0.001)}


def _seconds(header: Header) -> float:
    return header.stamp.sec + header.stamp.nanosec / 1e9


def _metres(message: Image) -> Array:
    if message.encoding.lower() not in _DEPTH_ENCODINGS:
        raise InputError(f"a depth image is 16UC1 or 32FC1, not {message.encoding[:40]!r}")
    kind, unit = _DEPTH_ENCODINGS[message.encoding.lower()]
    sample = np.dtype((">" if message.is_bigendian else "<") + kind)
    height, width, step = message.height, message.width, message.step
    if not 0 < width * sample.itemsize <= step or not 0 < height * step <= len(message.data):
        raise InputError("the depth image's data does not fit its size")
    depths = np.ndarray((height, width), sample, message.data, strides=(step, sample.itemsize))
    return np.multiply(depths, unit, dtype=np.float32)


class Gauge:
    def __init__(self, camera: CameraParameters, subscribe: Callable[..., None]) -> None:
        self._camera = camera
        self._info: CameraInfo | None = None
        self._depths: deque[Image] = deque(maxlen=3)
        self.fault: str | None = None
        """Why the last frame got no areas."""
        # By ROS's conventions, camera_info lies beside the image, and image_rect is rectified.
        folder, _, name = re.sub("/compressed$", "", camera.image_topic).rpartition("/")
        beside = f"{folder}/camera_info" if "/" in camera.image_topic else "camera_info"
        self._info_topic, self._rectified = (
            camera.camera_info_topic or beside,
            "rect" in name.split("_"),
        )
        subscribe(CameraInfo, self._info_topic, self._on_info)
        if camera.depth_topic:
            subscribe(Image, camera.depth_topic, self._on_depth)

    def _on_info(self, message: CameraInfo) -> None:
        self._info = message

    def _on_depth(self, message: Image) -> None:
        self._depths.append(message)

    def _depth(self, header: Header) -> Array:
        def gap(depth: Image) -> float:
            return abs(_seconds(depth.header) - _seconds(header))

        depth = min(self._depths.copy(), key=gap, default=None)
        if depth is None or gap(depth) > _DEPTH_AGE_SECONDS:
            raise InputError(f"no depth image on {self._camera.depth_topic} has the frame's time")
        if "" != depth.header.frame_id != header.frame_id != "":
            frames = f"{depth.header.frame_id}, and the image in {header.frame_id}"
            raise InputError(f"the depth is in the frame {frames}. Give an aligned depth topic.")
        return _metres(depth)

    def measure(self, header: Header, result: Result) -> Result:
        """A result that cannot be given its areas keeps all else."""
        try:
            if not self._info:
                raise InputError(f"no CameraInfo has come on {self._info_topic}")
            distance = self._depth(header) if self._camera.depth_topic else self._camera.distance_m
            result = with_areas(result, Lens.of(self._info, self._rectified), distance)
            self.fault = None
        except InputError as error:
            self.fault = str(error)
        return result
