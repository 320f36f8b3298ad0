"""The images that an export is calibrated on and judged by."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from kanedge.arrays import Mask, Rgb, Size
from kanedge.data.augment import squash_labels
from kanedge.data.dataset import Dataset
from kanedge.data.layout import is_mask
from kanedge.data.splits import duplicate_groups, fingerprint
from kanedge.drawing.leaves import draw_leaves
from kanedge.errors import InputError
from kanedge.evaluation import ClassMatch
from kanedge.files import list_files
from kanedge.measure.metrics import overlap
from kanedge.progress import say
from kanedge.runtime.photos import PHOTO_SUFFIXES, is_our_output, read_photo
from kanedge.runtime.resize import network_input
from kanedge.runtime.screening import unmeasurable
from kanedge.runtime.spec import MAX_CLASSES, ModelSpec

T = TypeVar("T")
MOST_CALIBRATED, MOST_JUDGED, FEWEST_CALIBRATED = 96, 200, 4
_LARGEST_TRUTH = 1 << 21  # pixels


@dataclass(frozen=True)
class JudgedSet:
    name: str
    images: list[Rgb]
    """At the network's size."""
    truths: list[Mask] | None = None
    match: ClassMatch | None = None

    @cached_property
    def present(self) -> set[int]:
        """The set's own class indices that its labels hold."""
        counts = sum(overlap(truth, truth, MAX_CLASSES)[:, 0] for truth in self.truths or ())
        return set(np.flatnonzero(counts).tolist())


@dataclass(frozen=True)
class Evidence:
    calibration: list[Rgb]
    sets: list[JudgedSet]


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most `most`, evenly from first to last."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


@cache
def drawn_set(size: Size) -> JudgedSet:
    rng = np.random.default_rng(2027)
    return JudgedSet("drawn", [draw_leaves(size, [s], rng)[0] for s in (12, 0, 2, 5, 8, 18, 25, 4)])


def _pixels(paths: Sequence[Path], spec: ModelSpec) -> list[Rgb]:
    images = []
    for path in paths:
        try:
            photo = read_photo(path, spec.decode_size)
            if not photo.doubt and not is_our_output(path):
                images.append(network_input(photo.rgb, spec))
        except InputError as error:
            say(f"Left out: {error}")
    return images


def _varied(images: list[Rgb], spec: ModelSpec, origin: object) -> list[Rgb]:
    """One of each group of near-duplicates, without the blank ones."""
    usable = [p for p in images if not unmeasurable(p, spec) and p.std((0, 1)).max() > 2]
    groups = duplicate_groups(np.stack([fingerprint(p) for p in usable])) if usable else np.empty(0)
    varied = [usable[index] for index in np.unique(groups, return_index=True)[1]]
    if len(varied) < FEWEST_CALIBRATED:
        raise InputError(
            f"{origin}: calibration needs at least {FEWEST_CALIBRATED} different images, and does "
            f"best with 100. Of {len(images)} read, {len(images) - len(usable)} are blank or grey "
            f"and {len(usable) - len(varied)} repeat another."
        )
    return varied


def _labelled(dataset: Dataset, spec: ModelSpec) -> JudgedSet:
    match, images, truths = ClassMatch(dataset, spec), [], []
    if not dataset.val:
        raise InputError(
            f"{dataset.folder}: too few different images to hold some out for the gate"
        )
    for example in spread(dataset.val, MOST_JUDGED):
        photo, truth = dataset.read(example, spec.decode_size)
        if (shrink := (_LARGEST_TRUTH / truth.size) ** 0.5) < 1:
            truth = squash_labels(
                truth, (int(shrink * photo.size[0]) + 1, int(shrink * photo.size[1]) + 1)
            )
        images.append(network_input(photo.rgb, spec))
        truths.append(truth)
    return JudgedSet(dataset.name, images, truths, match)


def gather(spec: ModelSpec, datasets: list[Dataset], unlabelled: Path | None) -> Evidence:
    """Calibrate on `unlabelled`, or else on train. Judge on val, or else on held-out images."""
    sets = [_labelled(dataset, spec) for dataset in datasets]
    if unlabelled is None:
        each = max(1, MOST_CALIBRATED // len(datasets))
        paths = [example.image for dataset in datasets for example in spread(dataset.train, each)]
        return Evidence(_varied(_pixels(paths, spec), spec, datasets[0].folder), sets)
    if not unlabelled.is_dir():
        raise InputError(f"{unlabelled}: no such folder")
    paths = [
        path for path in list_files(unlabelled, PHOTO_SUFFIXES) if not is_mask(path, unlabelled)
    ]
    images = _varied(_pixels(spread(paths, MOST_CALIBRATED * 3 // 2), spec), spec, unlabelled)
    if sets:
        return Evidence(spread(images, MOST_CALIBRATED), sets)
    kept = [pixels for index, pixels in enumerate(images) if index % 3]
    return Evidence(kept, [JudgedSet(unlabelled.resolve().name, images[::3])])
