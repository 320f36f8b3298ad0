"""UKAN-SE's augmentation: a crop, flips, a rotation, contrast and noise, all on uint8."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Mask
from kanedge.metrics.segmentation import IGNORE
from kanedge.tasks.volumes.spec import MIDDLE, VolumeSpec
from kanedge.tasks.volumes.windows import meeting, window_at

_TURNED, _NOISY, _ON_A_LABEL = 0.5, 0.2, 0.5  # of windows
_DEGREES, _ZOOM, _SHIFT = 6.0, 0.05, 2  # two deviations, and voxels
_CONTRAST, _BRIGHTNESS, _NOISE = 0.1, 3.0, 4.0  # deviations, the last two in levels
_NOISE_ROOM = 1 << 16
_ONE_SIDED = 0.8  # of scans


def safe_flips(labels: Iterable[Mask], classes: Sequence[str]) -> tuple[int, ...]:
    """The axes along which no class keeps to one side of another, or of the volume's middle.

    Mirroring any other would teach that front is back. But a body has two sides, and a model must
    know both, so left to right is spared only where it would swap a pair, such as the kidneys.
    """
    centres = []
    for mask in labels:
        at = np.nonzero((mask > 0) & (mask != IGNORE))
        sums = np.array([np.bincount(mask[at], along, len(classes)) for along in at], float)
        with np.errstate(invalid="ignore"):
            centres.append(sums / np.bincount(mask[at], minlength=len(classes)))
        centres[-1][:, 0] = np.subtract(mask.shape, 1) / 2
    each = np.array(centres)
    gaps = each[..., :, None] - each[..., None, :]
    with np.errstate(invalid="ignore"):
        one_sided = (gaps > 0).sum(0) / np.isfinite(gaps).sum(0) >= _ONE_SIDED
    abreast = np.nansum(np.abs(gaps), 0).argmax(0) == 2
    paired = (one_sided[2] & abreast)[1:, 1:].any()
    sided = paired or any(word in name for name in classes for word in ("left", "right"))
    return tuple(a for a in range(3) if not (sided if a == 2 else one_sided[a].any()))


def corner_for(labels: Mask, sides: Sequence[int], rng: Generator) -> list[int]:
    """Anywhere that wastes little on padding, and half the time over something labelled."""
    room = np.subtract(labels.shape, sides)
    low, high = np.minimum(room, 0) - _SHIFT, np.maximum(room, 0) + _SHIFT
    corner = rng.integers(low, high + 1)
    if (room > np.divide(sides, 4)).any() and rng.random() < _ON_A_LABEL:
        coarse = labels[::2, ::2, ::2]
        if (marked := np.flatnonzero((coarse > 0) & (coarse != IGNORE))).size:
            voxel = 2 * np.array(np.unravel_index(rng.choice(marked), coarse.shape))
            corner = (voxel - rng.integers(0, sides)).clip(low, high)
    return corner.clip(1 - np.array(sides), np.subtract(labels.shape, 1)).tolist()


@cache
def _noise(count: int) -> Array:
    """Drawn once and read from a random place: drawing it anew would cost more than all else."""
    drawn = np.random.default_rng(0).standard_normal(count + _NOISE_ROOM, np.float32)
    return np.rint(_NOISE * drawn).astype(np.int8)


def _relit(levels: Array, most: int, rng: Generator) -> Array:
    count = levels.shape[3]
    gain, shift = np.exp(rng.normal(0, _CONTRAST, count)), rng.normal(0, _BRIGHTNESS, count)
    table = (np.arange(256)[:, None] - MIDDLE) * gain + MIDDLE + shift
    rows = np.ascontiguousarray(levels).reshape(len(levels), -1, count)
    rows = cv2.LUT(rows, np.rint(table).clip(0, 255).astype(np.uint8)[None])
    if rng.random() < _NOISY:
        noise = _noise(most)[rng.integers(_NOISE_ROOM) :][: rows.size].reshape(rows.shape)
        rows = cv2.add(rows, noise, dtype=cv2.CV_8U)
    return rows.reshape(levels.shape)


def _turned(volume: Array, axis: int, matrix: Array, way: int, fill: int) -> Array:
    planes = np.ascontiguousarray(np.moveaxis(volume, axis, 0))
    turned, size = np.empty_like(planes), (planes.shape[2], planes.shape[1])
    for plane, out in zip(planes, turned, strict=True):
        cv2.warpAffine(plane, matrix, size, out, way, cv2.BORDER_CONSTANT, (fill,))
    return np.moveaxis(turned, 0, axis)


@dataclass(frozen=True)
class VolumeAugmentation:
    spec: VolumeSpec
    flips: tuple[int, ...]

    def _turn(self, axis: int, sides: Sequence[int], rng: Generator) -> Array:
        """About one axis, and rigid in millimetres however unequal the voxel's sides."""
        plane = [other for other in (2, 1, 0) if other != axis]
        steps = np.array(self.spec.voxel_mm[::-1])[plane]
        angle, zoom = rng.normal(0, _DEGREES), math.exp(rng.normal(0, _ZOOM))
        turn = cv2.getRotationMatrix2D((0, 0), angle, zoom)[:, :2] * steps / steps[:, None]
        middle = (np.array(sides)[plane] - 1) / 2
        return np.column_stack([turn, middle - turn @ middle])

    def __call__(
        self, levels: Array, labels: Mask, size: Sequence[int], rng: Generator
    ) -> tuple[Array, Mask]:
        """A whole view and its labels, to one window of `size`."""
        sides = size[::-1]
        corner = corner_for(labels, sides, rng)
        there, here = meeting(corner, sides, labels.shape)
        window = np.full((*sides, levels.shape[3]), MIDDLE, np.uint8)
        window[here] = _relit(levels[there], window.size, rng)
        labels = window_at(labels, corner, sides, 0)
        if rng.random() < _TURNED:
            axis = int(rng.integers(3))
            matrix = self._turn(axis, sides, rng)
            labels = _turned(labels, axis, matrix, cv2.INTER_NEAREST, 0)
            for channel in np.moveaxis(window, 3, 0):
                channel[:] = _turned(channel, axis, matrix, cv2.INTER_LINEAR, MIDDLE)
        flips = tuple(axis for axis in self.flips if rng.random() < 0.5)
        return np.flip(window, flips), np.flip(labels, flips)
