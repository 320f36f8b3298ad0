"""Where training images come from, and what their labels allow."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Mask, Rgb
from kanedge.data.augment import squash_labels
from kanedge.data.dataset import Dataset
from kanedge.errors import InputError
from kanedge.evaluation import ClassMatch
from kanedge.runtime.resize import squash
from kanedge.runtime.spec import ModelSpec

_CACHE_BYTES = 1 << 30
_ZOOM_ROOM = 1.25


@dataclass(frozen=True)
class Source:
    count: int
    read: Callable[[int, Generator], tuple[Rgb, Mask]]
    """An image and its label codes, both of one size."""
    allowed: Array
    """bool (256, classes): the classes that a pixel with each code may truly be."""
    share: float
    """How often to draw from it, relative to the other sources."""


def allowed_classes(labelled: list[int], classes: int) -> Array:
    """Code i is class `labelled[i]`. Background may be any unlabelled class; 255 is anything."""
    allowed = np.ones((256, classes), bool)
    allowed[: len(labelled)] = np.eye(classes, dtype=bool)[labelled]
    allowed[0, np.setdiff1d(range(classes), labelled)] = True
    return allowed


class _ShrunkenSet:
    """A set's training images, a little above the network's size. The first gigabyte is cached."""

    def __init__(self, dataset: Dataset, spec: ModelSpec) -> None:
        self._dataset, self._size = dataset, spec.size
        self._cache: dict[int, tuple[Rgb, Mask]] = {}
        self._bytes = 0

    def __call__(self, index: int, rng: Generator) -> tuple[Rgb, Mask]:
        if index in self._cache:
            return self._cache[index]
        most = round(_ZOOM_ROOM * max(self._size))
        photo, mask = self._dataset.read(self._dataset.train[index], (most, most))
        size = (min(most, photo.size[0]), min(most, photo.size[1]))
        pair = squash(photo.rgb, size), squash_labels(mask, size)
        if self._bytes < _CACHE_BYTES:
            self._cache[index] = pair
            self._bytes += pair[0].nbytes + pair[1].nbytes
        return pair


def dataset_source(dataset: Dataset, spec: ModelSpec) -> Source:
    if not dataset.train:
        raise InputError(f"{dataset.folder}: no training images outside val/")
    allowed = allowed_classes(ClassMatch(dataset, spec).indices, len(spec.classes))
    count = len(dataset.train)
    # By the square root, so that a large set does not drown a small one.
    return Source(count, _ShrunkenSet(dataset, spec), allowed, count**0.5)
