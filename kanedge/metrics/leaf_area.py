"""Leaf and lesion areas in square centimetres, from a camera's calibration and a distance.

They are areas as the camera sees them: a leaf that tilts away measures smaller than it is.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from kanedge.arrays import Array, Size
from kanedge.errors import InputError

if TYPE_CHECKING:
    from kanedge.tasks.images.result import Result

_LEAST_KNOWN = 0.5  # of the leaf must have a depth
_ASPECT_TOLERANCE = 0.02
_GRID = 32  # A lens's distortion is worked out this finely.


@dataclass(frozen=True)
class Lens:
    """A calibration as OpenCV gives it, for images of `size` or scaled copies of them."""

    size: Size
    focal_px: tuple[float, float]
    centre_px: tuple[float, float]
    distortion: tuple[float, ...] = ()
    fisheye: bool = False

    def __post_init__(self) -> None:
        numbers = (*self.focal_px, *self.centre_px, *self.distortion)
        if not np.isfinite(numbers).all() or min(*self.size, *self.focal_px) <= 0:
            raise InputError(
                "the camera is not calibrated: its size or focal length is not above 0"
            )
        if len(self.distortion) not in ((4,) if self.fisheye else (0, 4, 5, 8, 12, 14)):
            raise InputError(f"no lens model has these {len(self.distortion)} coefficients")

    @classmethod
    def of(cls, info: Any, rectified: bool = False) -> "Lens":
        """From a `sensor_msgs/CameraInfo`, for its raw or its rectified images."""
        fx, cx, fy, cy = (
            (info.p[i] for i in (0, 2, 5, 6)) if rectified else (info.k[i] for i in (0, 2, 4, 5))
        )
        roi, bent = info.roi, not rectified and any(info.d)
        return cls(
            (int(roi.width or info.width), int(roi.height or info.height)),
            (float(fx), float(fy)),
            (float(cx - roi.x_offset), float(cy - roi.y_offset)),
            tuple(map(float, info.d)) if bent else (),
            bent and info.distortion_model in ("equidistant", "fisheye"),
        )


def _check_shape(size: Size, frame: Size, what: str) -> None:
    if abs(size[0] * frame[1] / (size[1] * frame[0]) - 1) > _ASPECT_TOLERANCE:
        shapes = "{}x{}, and the frame {}x{}".format(*size, *frame)
        raise InputError(f"{what} is {shapes}, so they do not show the same view")


@lru_cache(maxsize=16)
def _cm2_at_a_metre(lens: Lens, size: Size) -> Array:
    """What each pixel of a mask of `size` covers."""
    across, down = (np.linspace(0, side, _GRID + 1) - 0.5 for side in lens.size)
    corners = np.stack(np.meshgrid(across, down), -1).reshape(-1, 1, 2)
    (fx, fy), (cx, cy) = lens.focal_px, lens.centre_px
    matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)
    undistort = cv2.fisheye.undistortPoints if lens.fisheye else cv2.undistortPoints
    rays = undistort(corners, matrix, np.array(lens.distortion or [0.0] * 4))
    rays = rays.reshape(_GRID + 1, _GRID + 1, 2) @ [1, 1j]
    # Half the cross product of its diagonals is a quadrilateral's area.
    cells = abs(((rays[1:, 1:] - rays[:-1, :-1]).conj() * (rays[1:, :-1] - rays[:-1, 1:])).imag) / 2
    return cv2.resize(cells.astype(np.float32), size) * (1e4 * _GRID**2 / (size[0] * size[1]))


def _leaf_depths(depth_m: Array, leaf: Array) -> Array | None:
    """One for each pixel of the leaf. Holes take the median."""
    small = cv2.resize(depth_m, leaf.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    small = np.where(small > 0, small, np.inf).astype(np.float32)
    if np.mean(np.isfinite(small[leaf])) < _LEAST_KNOWN:
        return None
    # At a leaf's edge, the depth is often that of the ground behind it.
    depths = cv2.erode(np.minimum(small, 1e6), np.ones((3, 3), np.uint8))[leaf]
    known = depths < 1e6
    return np.where(known, depths, np.median(depths[known]))


def with_areas(result: "Result", lens: Lens, distance_m: float | Array) -> "Result":
    """The result with `leaf_cm2` (healthy plus lesion) and `lesion_cm2`.

    `distance_m` is along the camera's axis: one number, or an (h, w) depth image that is aligned
    with the frame, with 0 or NaN where it is unknown. The areas stay None where there is no
    severity, or no depth for most of the leaf.
    """
    spec, mask = result.spec, result.network_mask
    _check_shape(lens.size, result.size, "the calibration")
    if isinstance(distance_m, np.ndarray):
        _check_shape((distance_m.shape[1], distance_m.shape[0]), result.size, "the depth image")
    elif not 0 < distance_m < 1e4:
        raise InputError(f"a distance must be above 0 metres, not {distance_m}")
    if result.severity_pct is None:
        return result
    is_lesion, is_leaf = np.zeros((2, 256), bool)
    is_lesion[spec.indices(spec.lesion)] = is_leaf[spec.indices(spec.host + spec.lesion)] = True
    leaf = is_leaf[mask] if spec.host else np.ones(mask.shape, bool)
    depths = _leaf_depths(distance_m, leaf) if isinstance(distance_m, np.ndarray) else distance_m
    if depths is None:
        return result
    areas = _cm2_at_a_metre(lens, (mask.shape[1], mask.shape[0]))[leaf] * depths**2
    lesion_cm2 = float(areas[is_lesion[mask[leaf]]].sum())
    return replace(
        result, leaf_cm2=float(areas.sum()) if spec.host else None, lesion_cm2=lesion_cm2
    )
