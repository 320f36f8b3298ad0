"""A scan as a network sees it: upright, cut to the body, in levels, at the model's voxel size.

Training, calibration and prediction all come through here.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from kanedge.arrays import Array, Bounds, Mask, bounds
from kanedge.errors import InputError
from kanedge.io.volumes.grid import VoxelGrid
from kanedge.io.volumes.scan import MAX_VALUES, Volume
from kanedge.runtime.masks import class_mask
from kanedge.tasks.volumes.intensity import IntensityStats, intensity_stats, to_levels
from kanedge.tasks.volumes.spec import VolumeSpec

_NEAR_ENOUGH = 0.02  # Voxels within this share of the model's size are not resampled.
_MOST_UNLIKE = 30  # times finer or coarser


def spreads_of(scan: Volume) -> list[IntensityStats]:
    spreads = [intensity_stats(scan.grid.upright(channel)) for channel in scan.channels]
    for number, spread in enumerate(spreads, 1):
        if not spread.deviation:
            which = "it" if len(spreads) == 1 else f"modality {number} of {len(spreads)}"
            raise InputError(f"{scan.name}: {which} is blank, with one value throughout")
    return spreads


def body_of(scan: Volume, spreads: list[IntensityStats]) -> Bounds:
    """In the upright scan: the box outside which every modality is blank."""
    if any(spread.blank is None for spread in spreads):
        return tuple(slice(0, side) for side in scan.grid.upright_shape)
    filled = scan.channels[0] != spreads[0].blank
    for channel, spread in zip(scan.channels[1:], spreads[1:], strict=True):
        filled |= channel != spread.blank
    return bounds(scan.grid.upright(filled))


def resampled_shape(body: Bounds, grid: VoxelGrid, voxel_mm: Sequence[float]) -> tuple[int, ...]:
    ratios = (step / mm for step, mm in zip(grid.upright_steps, voxel_mm[::-1], strict=True))
    return tuple(
        max(1, round((span.stop - span.start) * (1 if abs(ratio - 1) < _NEAR_ENOUGH else ratio)))
        for span, ratio in zip(body, ratios, strict=True)
    )


def _resampled(levels: Array, shape: tuple[int, ...]) -> Array:
    """An axis at a time, shrinking first. Shrinking averages, and growing is linear."""
    for axis in sorted(range(3), key=lambda axis: shape[axis] / levels.shape[axis]):
        if (side := shape[axis]) != levels.shape[axis]:
            way = cv2.INTER_AREA if side < levels.shape[axis] else cv2.INTER_LINEAR
            turned = np.ascontiguousarray(levels.swapaxes(0, axis))
            rows = cv2.resize(
                turned.reshape(len(turned), -1), (turned[0].size, side), None, 0, 0, way
            )
            levels = rows.reshape(side, *turned.shape[1:]).swapaxes(0, axis)
    return levels


def _centres(count: int, among: int) -> Array:
    """Where the centres of `count` voxels lie among others that span the same length."""
    return ((np.arange(count) + 0.5) * (among / count) - 0.5).clip(0, among - 1)


def _planes_at(slabs: Iterable[Array], heights: Array) -> Iterator[Array]:
    planes = (plane for slab in slabs for plane in slab.swapaxes(0, 1))
    below = above = next(planes)
    reached = 0
    for height in heights.tolist():
        while reached < height:
            below, above, reached = above, next(planes), reached + 1
        yield above + (below - above) * np.float32(reached - height)


@dataclass(frozen=True, eq=False)
class VolumeView:
    levels: Array
    """uint8 (D, H, W, modalities)"""
    grid: VoxelGrid
    body: Bounds
    """The part of the upright scan that it covers."""

    def labels(self, stored: Mask) -> Mask:
        """From the scan's own grid to (D, H, W), by the nearest voxel."""
        labels = self.grid.upright(stored)[self.body]
        for axis, side in enumerate(self.levels.shape[:3]):
            if side != labels.shape[axis]:
                labels = labels.take((_centres(side, labels.shape[axis]) + 0.5).astype(int), axis)
        return np.ascontiguousarray(labels)

    def mask(self, slabs: Iterable[Array]) -> Mask:
        """The best classes on the scan's own grid, from logits (classes, d, H, W) in order."""
        whole = np.zeros(self.grid.upright_shape, np.uint8)
        mask, top = whole[self.body], 0
        depth, height, width = mask.shape
        if mask.shape == self.levels.shape[:3]:
            for slab in slabs:
                rows = slab.reshape(len(slab), -1, width)
                best = class_mask(rows, (width, rows.shape[1]))
                mask[top : top + slab.shape[1]] = best.reshape(-1, height, width)
                top += slab.shape[1]
        else:
            for z, plane in enumerate(_planes_at(slabs, _centres(depth, len(self.levels)))):
                mask[z] = class_mask(plane, (width, height))
        return self.grid.as_stored(whole)


def view_of(scan: Volume, spec: VolumeSpec) -> VolumeView:
    if len(scan.channels) != len(spec.modalities):
        raise InputError(
            f"{scan.name}: the model takes {len(spec.modalities)} modalities "
            f"({', '.join(spec.modalities)}), and this has {len(scan.channels)}"
        )
    grid, spreads = scan.grid, spreads_of(scan)
    body = body_of(scan, spreads)
    shape = resampled_shape(body, grid, spec.voxel_mm)
    ratios = [step / mm for step, mm in zip(grid.upright_steps, spec.voxel_mm[::-1], strict=True)]
    unlike = max(max(ratios), 1 / min(ratios)) > _MOST_UNLIKE
    if unlike or math.prod(shape) * len(spreads) > MAX_VALUES:
        sizes = "{:.3g}x{:.3g}x{:.3g} mm"
        raise InputError(
            f"{scan.name}: its voxels of {sizes.format(*grid.upright_steps[::-1])} are too unlike "
            f"the model's {sizes.format(*spec.voxel_mm)} to resample. Is its header's unit right?"
        )
    levels = np.empty((*shape, len(spreads)), np.uint8)
    for index, (channel, spread) in enumerate(zip(scan.channels, spreads, strict=True)):
        fixed = spec.fixed_levels[index] if spec.fixed_levels else None
        own = to_levels(grid.upright(channel)[body], *(fixed or (spread.mean, spread.deviation)))
        levels[..., index] = _resampled(own, shape)
    return VolumeView(levels, grid, body)
