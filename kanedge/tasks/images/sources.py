"""A labelled set of images as a source of training samples."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Mask, Rgb, Size
from kanedge.errors import InputError
from kanedge.io.resize import squash
from kanedge.tasks.images.augment import squash_labels
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.evaluation import ClassMatch
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.images.tiles import scaled_size, tile_at
from kanedge.tasks.prompted.augment import MILD, Changes
from kanedge.tasks.prompted.boxes import lesions
from kanedge.training.sources import Source, allowed_classes

_CACHE_BYTES = 1 << 30
_ZOOM_ROOM = 1.25
_PROMPTED_SIDE = 640
_ON_A_LESION = 0.5  # of tiles


class _ShrunkenSet:
    """A set's training images, no finer than the network needs. The first gigabyte is cached."""

    def __init__(self, dataset: Dataset, spec: ImageSpec) -> None:
        self._dataset, self._spec = dataset, spec
        self._cache: dict[int, tuple[Rgb, Mask]] = {}
        self._bytes = 0

    def __call__(self, index: int, rng: Generator) -> tuple[Rgb, Mask]:
        if index in self._cache:
            return self._cache[index]
        spec, example = self._spec, self._dataset.train[index]
        most = _PROMPTED_SIDE if spec.prompted else round(_ZOOM_ROOM * max(spec.size))
        photo, mask = self._dataset.read(example, None if spec.tiling else (most, most))
        size = (min(most, photo.size[0]), min(most, photo.size[1]))
        if spec.tiling:
            size = scaled_size(photo.size, spec)
        elif spec.prompted:
            width, height = (max(1, round(s * max(size) / max(photo.size))) for s in photo.size)
            size = width, height
        pair = squash(photo.rgb, size), squash_labels(mask, size)
        if self._bytes < _CACHE_BYTES:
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


def _views(frames: Source, spec: ImageSpec, origin: object) -> Source:
    rng = np.random.default_rng(0)
    marked = [index for index in range(frames.count) if lesions(frames.read(index, rng)[1])]
    if not marked:
        raise InputError(f"{origin}: no training mask has anything to put a box around")

    @lru_cache(_CACHE_BYTES // _PROMPTED_SIDE**2 // 2)
    def scan(index: int) -> tuple[Array, list[Array]]:
        rgb, labels = frames.read(marked[index], rng)
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), lesions(labels)

    def read(index: int, rng: Generator) -> tuple[Rgb, Mask]:
        grey, found = scan(index)
        lesion = found[0 if rng.random() < 0.6 else rng.integers(len(found))]
        return Changes().prompted(grey, lesion, spec, rng)

    for index in range(min(len(marked), scan.cache_info().maxsize or 0)):
        scan(index)  # Before the loader's workers fork, so that they share it.
    return replace(frames, count=len(marked), read=read, vary=lambda *drawn: drawn[:2])


def dataset_source(dataset: Dataset, spec: ImageSpec) -> Source:
    if not dataset.train:
        raise InputError(f"{dataset.folder}: no training images outside val/")
    allowed = allowed_classes(ClassMatch(dataset, spec).indices, len(spec.classes))
    count = len(dataset.train)
    # By the square root, so that a large set does not drown a small one.
    frames = Source(count, _ShrunkenSet(dataset, spec), allowed, count**0.5)
    if spec.prompted:
        return _views(frames, spec, dataset.folder)
    if spec.tiling:
        return _tiles(frames, spec.size)
    if spec.needs_colour or spec.lesion:
        return frames
    return replace(frames, vary=MILD.frame, pooled=False)  # A scan, which has a top.
