"""A labelled set of images as a source of training samples."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Mask, Rgb, Size
from kanedge.errors import InputError
from kanedge.io.photos import Photo
from kanedge.io.resize import squash
from kanedge.tasks.images.augment import squash_labels
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.evaluation import ClassMatch
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.images.tiles import scaled_size, tile_at
from kanedge.tasks.prompted.augment import MILD
from kanedge.training.sources import Source, allowed_classes

CACHE_BYTES = 1 << 30
_ZOOM_ROOM = 1.25
_ON_A_LESION = 0.5  # of tiles


Reader = Callable[[int, Size | None], tuple[Photo, Mask]]
"""A frame at an index, decoded to at least a size, and its labels at any size."""


class Frames:
    """Training images, no finer than the network needs. The first gigabyte is cached."""

    def __init__(self, read: Reader, least: Size | None, shrunk: Callable[[Size], Size]) -> None:
        """Frames are decoded to at `least` that size, and kept at what `shrunk` makes of theirs."""
        self._read, self._least, self._shrunk = read, least, shrunk
        self._cache: dict[int, tuple[Rgb, Mask]] = {}
        self._bytes = 0

    @classmethod
    def for_spec(cls, read: Reader, spec: ImageSpec) -> "Frames":
        if spec.tiling:
            return cls(read, None, partial(scaled_size, spec=spec))
        most = round(_ZOOM_ROOM * max(spec.size))
        return cls(read, (most, most), lambda size: (min(most, size[0]), min(most, size[1])))

    def __call__(self, index: int, rng: Generator) -> tuple[Rgb, Mask]:
        if index in self._cache:
            return self._cache[index]
        photo, mask = self._read(index, self._least)
        size = self._shrunk(photo.size)
        pair = squash(photo.rgb, size), squash_labels(mask, size)
        if self._bytes < CACHE_BYTES:
            self._cache[index] = pair
            self._bytes += pair[0].nbytes + pair[1].nbytes
        return pair


def any_of(sources: Sequence[Source], rng: Generator) -> tuple[Rgb, Mask]:
    source = sources[int(rng.integers(len(sources)))]
    return source.read(int(rng.integers(source.count)), rng)


def in_parts(scenes: Source, least: float) -> Source:
    """A few hundred scenes are soon known by heart. Parts of them, in other colours, are not.

    Each side of a part is at `least` that share of the scene's.
    """

    def read(index: int, rng: Generator) -> tuple[Rgb, Mask]:
        rgb, labels = scenes.read(index, rng)
        shares = np.exp(rng.uniform(np.log(least), 0.2, 2)).clip(0, 1)
        side = np.multiply(labels.shape, shares).astype(int)
        top, left = ((labels.shape - side) * rng.random(2)).astype(int)
        part = np.s_[top : top + side[0], left : left + side[1]]
        rgb = np.ascontiguousarray(rgb[part])
        if rng.random() < 0.5:
            rgb = cv2.transform(rgb, np.diag(np.exp(rng.normal((0, 0, -0.15), 0.12))))
        return rgb, labels[part]

    return replace(scenes, read=read)


def _tiles(frames: Source, size: Size) -> Source:
    def read(index: int, rng: Generator) -> tuple[Rgb, Mask]:
        rgb, labels = frames.read(index, rng)
        side = np.round(np.multiply(size, np.exp(rng.normal(0, 0.08)))).astype(int)
        room = np.maximum(labels.shape[::-1] - side, 0)
        corner = np.array(rng.integers(0, room + 1))
        if rng.random() < _ON_A_LESION and (marked := np.flatnonzero(labels > 0)).size:
            y, x = divmod(rng.choice(marked), labels.shape[1])
            corner = ((x, y) - rng.integers(0, side)).clip(0, room)
        (x, y), (width, height) = corner.tolist(), side.tolist()
        return tile_at(rgb, x, y, (width, height)), tile_at(labels, x, y, (width, height))

    return replace(frames, read=read)


def frames_of(
    dataset: Dataset, spec: ImageSpec, kept: Callable[[Reader], Frames] | None = None
) -> Source:
    """A set's whole training frames. By default, they are `kept` at the size that `spec` needs."""
    if not dataset.train:
        raise InputError(f"{dataset.folder}: no training images outside val/")
    allowed = allowed_classes(ClassMatch(dataset, spec).indices, len(spec.classes))
    count, kept = len(dataset.train), kept or partial(Frames.for_spec, spec=spec)
    frames = kept(lambda index, least: dataset.read(dataset.train[index], least))
    # By the square root, so that a large set does not drown a small one.
    return Source(count, frames, allowed, count**0.5)


def samples_of(frames: Source, spec: ImageSpec) -> Source:
    """Whole frames as the network takes them: in tiles, as scans or as photos."""
    if spec.tiling:
        return _tiles(frames, spec.size)
    if spec.grey:  # A scan, which has a top.
        return replace(frames, vary=MILD.frame, pooled=False)
    return frames


def dataset_source(dataset: Dataset, spec: ImageSpec) -> Source:
    return samples_of(frames_of(dataset, spec), spec)
