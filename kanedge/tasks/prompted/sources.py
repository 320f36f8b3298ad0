"""A labelled set of scans as a source of boxed views to train on."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Mask, Rgb, Size
from kanedge.errors import InputError
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.sources import CACHE_BYTES, Frames, frames_of
from kanedge.tasks.prompted.augment import Changes
from kanedge.tasks.prompted.boxes import lesions
from kanedge.tasks.prompted.spec import PromptedSpec
from kanedge.training.sources import Source

_SIDE = 640
CHANGES = Changes(screens=0.3)


def _shrunk(size: Size) -> Size:
    width, height = (max(1, round(side * min(_SIDE, max(size)) / max(size))) for side in size)
    return width, height


def as_drawn(rgb: Rgb, labels: Mask, *_: object) -> tuple[Rgb, Mask]:
    return rgb, labels


def dataset_source(dataset: Dataset, spec: PromptedSpec) -> Source:
    frames = frames_of(dataset, spec, lambda read: Frames(read, (_SIDE, _SIDE), _shrunk))
    rng = np.random.default_rng(0)
    marked = [index for index in range(frames.count) if lesions(frames.read(index, rng)[1])]
    if not marked:
        raise InputError(f"{dataset.folder}: no training mask has anything to put a box around")

    @lru_cache(CACHE_BYTES // _SIDE**2 // 2)
    def scan(index: int) -> tuple[Array, list[Array]]:
        rgb, labels = frames.read(marked[index], rng)
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), lesions(labels)

    def read(index: int, rng: Generator) -> tuple[Rgb, Mask]:
        grey, found = scan(index)
        lesion = found[0 if rng.random() < 0.6 else rng.integers(len(found))]
        return CHANGES.prompted(grey, lesion, spec, rng)

    for index in range(min(len(marked), scan.cache_info().maxsize or 0)):
        scan(index)  # Before the loader's workers fork, so that they share it.
    return replace(frames, count=len(marked), read=read, vary=as_drawn)
