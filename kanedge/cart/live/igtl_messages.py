"""OpenIGTLink messages as frames and boxes, and views as messages."""

import json
import re
import time

import cv2
import numpy as np
from pyigtl import ImageMessage, MessageBase, PointMessage, StringMessage

from kanedge.arrays import Array, Boxes, Rgb
from kanedge.cart.live.frames import MAX_SIDE, Pose, RawFrame, View
from kanedge.errors import InputError
from kanedge.metrics.scale import Scale

MASK, SCAN, RESULT, ERROR = (f"kanedge_{name}" for name in ("mask", "scan", "result", "error"))
_OFF_PLANE = 5  # pixels


def _steps(pose: Pose) -> Array:
    """3x2: the move in the world for one pixel across, and for one down."""
    down, across = (2 - axis for axis in range(3) if axis != pose.shape.index(1))
    return pose.matrix[:3, [across, down]]


def _scale(pose: Pose) -> Scale | None:
    """A sender with no calibration gives pixels a side of 1, which no scanner's have."""
    across, down = _steps(pose).T
    sides = float(np.linalg.norm(across)), float(np.linalg.norm(down))
    plausible = all(0.001 < side < 0.999 for side in sides)
    return Scale(sides) if plausible and abs(across @ down) < 0.01 * sides[0] * sides[1] else None


def _rgb(pixels: Array) -> Rgb:
    if pixels.dtype != np.uint8:
        fractions = pixels.dtype.kind == "f" and 0 < pixels.max() <= 1
        if fractions or not 0 <= pixels.min() <= pixels.max() <= 255:
            raise InputError("an image's values must span 0 to 255")
        pixels = np.rint(pixels).astype(np.uint8)
    if pixels.ndim == 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    if pixels.shape[2] not in (3, 4):
        raise InputError("an image must be grey, RGB or RGBA")
    return np.ascontiguousarray(pixels[..., :3])


def frame_of(message: ImageMessage, source: object, still: bool) -> RawFrame:
    shape = message.image.shape[:3]
    if sorted(shape)[0] != 1:
        raise InputError("an image must be one slice, not a volume")
    if sorted(shape)[1] < 16 or max(shape) > MAX_SIDE:
        raise InputError(f"an image's sides must be from 16 to {MAX_SIDE} pixels")
    if not np.isfinite(message.ijk_to_world_matrix).all():
        raise InputError("an image's position and spacing must be finite numbers")
    pose = Pose(
        shape, message.ijk_to_world_matrix, message.world_coordinate_system, message.timestamp
    )
    rgb = _rgb(message.image.squeeze(shape.index(1)))
    return RawFrame(rgb, source, pose, _scale(pose), still)


def _pose(view: View) -> Pose:
    """A grabber's scan lies at the origin, turned so that 3D Slicer's axial view is upright."""
    if view.pose:
        return view.pose
    scale = view.regions[0].scale if view.regions else None
    across, down = scale.mm_per_px if scale else (1.0, 1.0)
    taken = time.time() - (time.monotonic() - view.arrived)
    return Pose((1, *view.rgb.shape[:2]), np.diag([-across, -down, 1, 1]), "ras", taken)


def box_of(message: StringMessage | PointMessage, view: View) -> Boxes:
    """Text in pixels, or points in the image's world. None where it holds neither."""
    if isinstance(message, StringMessage):
        words = re.findall(r"[^\s,;()\[\]]+", message.string)
        try:
            return [float(word) for word in words] or None
        except ValueError:
            raise InputError("a box is four numbers: X0,Y0,X1,Y1") from None
    if len(message.positions) < 2:
        return None
    pose = _pose(view)
    steps, offsets = _steps(pose), (message.positions - pose.matrix[:3, 3]).T
    pixels = np.linalg.pinv(steps) @ offsets
    if not np.abs(steps @ pixels - offsets).max() <= _OFF_PLANE * np.abs(steps).max():
        raise InputError("the box's points do not lie on the image")
    return np.concatenate([pixels.min(1), pixels.max(1)]) + 0.5


def messages_of(view: View, gone: bool) -> list[MessageBase]:
    """With `gone`, blanks in the view's place, so that no receiver goes on showing it."""
    pose, found = _pose(view), None if gone else view.examination
    blank = np.zeros(view.rgb.shape[:2], np.uint8)
    planes = {}
    if not view.pose:
        planes[SCAN] = blank if gone else cv2.cvtColor(view.rgb, cv2.COLOR_RGB2GRAY)
    planes[MASK] = found.mask if found else blank
    result = {"schema": 1, **(found.summary() if found else {"lesions": []})}
    where = pose.matrix, pose.system, pose.timestamp
    return [
        *(ImageMessage(plane.reshape(pose.shape), *where, name) for name, plane in planes.items()),
        StringMessage(json.dumps(result), pose.timestamp, RESULT),
    ]
