"""One patient's volume in memory, in one or several modalities."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.io.volumes.grid import VoxelGrid

LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
"""DICOM and ITK count towards the left and the back."""
MAX_MODALITIES = 16
MAX_VALUES = 1 << 29
"""Over all modalities, both as stored and as resampled."""


@dataclass(frozen=True, eq=False)
class Volume:
    name: str
    """For messages: its file or files."""
    channels: tuple[Array, ...]
    """Each is (i, j, k), with finite values."""
    grid: VoxelGrid
    header: Any = None
    """Its NIfTI header, if it had one."""
    notes: tuple[str, ...] = ()
    """What had to be assumed, or cannot be known."""


def checked_shape(shape: tuple[int, ...], dtype: Any) -> tuple[int, ...]:
    """As (i, j, k, modalities). ITK keeps a voxel's several values on a fifth axis."""
    given = "x".join(map(str, shape))
    if np.dtype(dtype).kind not in "buif":
        raise InputError(f"its voxels are {np.dtype(dtype)}, and must be real numbers")
    if len(shape) < 3 or min(shape[:3]) < 2 or min(shape) < 1:
        raise InputError(f"it is {given}, which is not a 3D volume")
    more = [side for side in shape[3:] if side > 1]
    if len(more) > 1:
        raise InputError(f"it is {given}. A volume has three axes, or a fourth for its modalities.")
    if math.prod(shape) > MAX_VALUES:
        raise InputError(f"it is {given}, past the limit of {MAX_VALUES:,} values")
    if math.prod(more) > MAX_MODALITIES:
        raise InputError(f"it is {given}: the last axis is for up to {MAX_MODALITIES} modalities")
    return *shape[:3], math.prod(more)


def scan_of(name: str, voxels: Array, affine: Any, mm_per_unit: float | None = 1.0) -> Volume:
    """From (i, j, k) or (i, j, k, modalities)."""
    try:
        voxels = voxels.reshape(checked_shape(voxels.shape, voxels.dtype))
        grid = VoxelGrid(voxels.shape[:3], np.array(affine, np.float64), mm_per_unit)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name}: {error}") from None
    if voxels.dtype.kind == "f" and not (finite := np.isfinite(voxels)).all():
        first = tuple(map(int, np.unravel_index(finite.argmin(), finite.shape)[:3]))
        raise InputError(
            f"{name}: {finite.size - np.count_nonzero(finite):,} of its values are NaN or "
            f"infinite, the first at voxel {first}. Replace them, with 0 if they are background."
        )
    return Volume(name, tuple(voxels[..., index] for index in range(voxels.shape[3])), grid)
