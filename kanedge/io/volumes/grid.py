"""Where a scan's voxels lie, and turning its array to and from the network's axes.

A file's array is (i, j, k), in any orientation. An upright one is (z, y, x), with x growing to the
patient's right, y to the front and z to the head.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError

_SAME_PLACE = 0.05  # of a voxel
_LEAST_SQUARENESS = 0.5  # A voxel's volume, as a share of the product of its sides.


@lru_cache(64)
def _axes(packed: bytes) -> tuple[tuple[int, ...], tuple[slice, ...], tuple[float, ...]]:
    """For z, y and x: the file's nearest axis, its direction, and the step along it."""
    from nibabel.orientations import io_orientation

    affine = np.eye(4)
    steps = affine[:3, :3] = np.frombuffer(packed).reshape(3, 3)
    sides = np.linalg.norm(steps, axis=0)
    if not abs(np.linalg.det(steps)) > _LEAST_SQUARENESS * sides.prod():
        raise InputError("its affine gives its voxels no volume, or shears them flat")
    world, signs = io_orientation(affine).T
    order = np.argsort(-world)
    ways = tuple(slice(None, None, int(sign)) for sign in signs[order])
    return tuple(order.tolist()), ways, tuple(sides[order].tolist())


@dataclass(frozen=True, eq=False)
class VoxelGrid:
    shape: tuple[int, ...]
    affine: Array
    """float64 (4, 4): from (i, j, k) to right, front and head."""
    mm_per_unit: float | None = 1.0
    """None where the file does not name its affine's unit."""

    def __post_init__(self) -> None:
        if self.affine.shape != (4, 4) or not np.isfinite(self.affine).all():
            raise InputError("its affine must be 4x4, with finite numbers")
        _ = self._turn

    @cached_property
    def _turn(self) -> tuple[tuple[int, ...], tuple[slice, ...], tuple[float, ...]]:
        return _axes(self.affine[:3, :3].tobytes())

    @property
    def upright_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self._turn[0])

    @property
    def upright_steps(self) -> tuple[float, ...]:
        """Along z, y and x, to resample by. Unnamed units count as millimetres for that alone."""
        return tuple(step * (self.mm_per_unit or 1) for step in self._turn[2])

    @property
    def voxel_mm(self) -> tuple[float, ...] | None:
        """Along i, j and k."""
        if self.mm_per_unit is None:
            return None
        return tuple((np.linalg.norm(self.affine[:3, :3], axis=0) * self.mm_per_unit).tolist())

    @property
    def voxel_ml(self) -> float | None:
        if self.mm_per_unit is None:
            return None
        return abs(float(np.linalg.det(self.affine[:3, :3]))) * self.mm_per_unit**3 / 1000

    def upright(self, array: Array) -> Array:
        """A view of (i, j, k) as (z, y, x)."""
        return array.transpose(self._turn[0])[self._turn[1]]

    def as_stored(self, upright: Array) -> Array:
        order, ways, _ = self._turn
        return upright[ways].transpose([order.index(axis) for axis in range(3)])

    def _corners(self, mm_per_unit: float | None) -> Array:
        ends = [self.upright(index) for index in np.indices((2, 2, 2))]
        voxels = np.reshape(ends, (3, 8)).T * np.subtract(self.shape, 1)
        world = voxels @ self.affine[:3, :3].T + self.affine[:3, 3]
        return world * (self.mm_per_unit or mm_per_unit or 1)

    def differs_from(self, other: "VoxelGrid") -> str | None:
        """How, unless both hold the same voxels. They may store them in different orders."""
        if self.upright_shape != other.upright_shape:
            return "it has {}x{}x{} voxels, against {}x{}x{}".format(*self.shape, *other.shape)
        gap = np.abs(self._corners(other.mm_per_unit) - other._corners(self.mm_per_unit)).max()
        voxels = gap / min(other.upright_steps)
        return (
            f"its affine puts it up to {voxels:.3g} voxels away" if voxels > _SAME_PLACE else None
        )
