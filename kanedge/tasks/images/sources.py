"""A labelled set of images as a source of training samples."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from kanedge.arrays import Mask, Rgb, Size
from kanedge.errors import InputError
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


class _ShrunkenSet:
    """A set's training images, no finer than the network needs. The first gigabyte is cached."""

    def __init__(
        self, dataset: Dataset, least: Size | None, shrunk: Callable[[Size], Size]
    ) -> None:
        self._dataset, self._least, self._shrunk = dataset, least, shrunk
        self._cache: dict[int, tuple[Rgb, Mask]] = {}
        self._bytes = 0

    def __call__(self, index: int, rng: Generator) -> tuple[Rgb, Mask]:
        if index in self._cache:
            return self._cache[index]
        photo, mask = self._dataset.read(self._dataset.train[index], self._least)
        size = self._shrunk(photo.size)
        pair = squash(photo.rgb, size), squash_labels(mask, size)
        if self._bytes < CACHE_BYTES:
            self._cache[index] = pair
            self._bytes += pair[0].nbytes + pair[1].nbytes
        return pair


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
    dataset: Dataset, spec: ImageSpec, least: Size | None, shrunk: Callable[[Size], Size]
) -> Source:
    """Whole frames, decoded to at `least` that size, and kept at what `shrunk` makes of theirs."""
    if not dataset.train:
        raise InputError(f"{dataset.folder}: no training images outside val/")
    allowed = allowed_classes(ClassMatch(dataset, spec).indices, len(spec.classes))
    count = len(dataset.train)
    # By the square root, so that a large set does not drown a small one.
    return Source(count, _ShrunkenSet(dataset, least, shrunk), allowed, count**0.5)


def dataset_source(dataset: Dataset, spec: ImageSpec) -> Source:
    if spec.tiling:
        return _tiles(frames_of(dataset, spec, None, partial(scaled_size, spec=spec)), spec.size)
    most = round(_ZOOM_ROOM * max(spec.size))
    frames = frames_of(dataset, spec, (most, most), lambda s: (min(most, s[0]), min(most, s[1])))
    if spec.needs_colour or spec.lesion:
        return frames
    return replace(frames, vary=MILD.frame, pooled=False)  # A scan, which has a top.
