"""Photos and scans to calibrate and validate an export on."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from kanedge.arrays import Mask, Rgb, Size, subsample
from kanedge.compiler.validation.data import (
    FEWEST_CALIBRATED,
    MOST_CALIBRATED,
    MOST_JUDGED,
    CalibrationData,
    ValidationSet,
)
from kanedge.data.duplicates import ALIKE, SAME, duplicate_groups, fingerprint
from kanedge.data.example import Example
from kanedge.data.synthetic.leaves import draw_leaves
from kanedge.data.unlabelled import photos_to_learn_from, read_each
from kanedge.errors import InputError
from kanedge.io.photos import Photo, read_photo
from kanedge.tasks.images.augment import squash_labels
from kanedge.tasks.images.dataset import Dataset, open_dataset
from kanedge.tasks.images.evaluation import ClassMatch
from kanedge.tasks.images.gate import ImageGate
from kanedge.tasks.images.resize import network_input
from kanedge.tasks.images.screening import unmeasurable
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.images.tiles import corners, scaled, tile_at

GATE = ImageGate
_LARGEST_TRUTH = 1 << 21  # pixels


@cache
def synthetic_set(size: Size) -> ValidationSet:
    rng = np.random.default_rng(2027)
    return ValidationSet(
        "drawn", [draw_leaves(size, [s], rng)[0] for s in (12, 0, 2, 5, 8, 18, 25, 4)]
    )


def _tile(photo: Photo, truth: Mask | None, spec: ImageSpec) -> tuple[Rgb, Mask | None]:
    """The tile with most that is labelled, or with no labels, most detail."""
    pixels = scaled(photo.rgb, photo.size, spec)
    labels = None if truth is None else squash_labels(truth, (pixels.shape[1], pixels.shape[0]))
    content = pixels if labels is None else (labels > 0).view(np.uint8)
    _, x, y = max((tile_at(content, x, y, spec.size).std(), x, y) for x, y in corners(pixels, spec))
    return tile_at(pixels, x, y, spec.size), None if labels is None else tile_at(
        labels, x, y, spec.size
    )


def _varied(images: list[Rgb], spec: ImageSpec, origin: object, alike: float = ALIKE) -> list[Rgb]:
    """One of each group of near-duplicates, without the blank ones."""
    usable = [p for p in images if not unmeasurable(p, spec) and p.std((0, 1)).max() > 2]
    groups = (
        duplicate_groups(np.stack([fingerprint(p) for p in usable]), alike)
        if usable
        else np.empty(0)
    )
    varied = [usable[index] for index in np.unique(groups, return_index=True)[1]]
    if len(varied) < FEWEST_CALIBRATED:
        raise InputError(
            f"{origin}: calibration needs at least {FEWEST_CALIBRATED} different images, and does "
            f"best with 100. Of {len(images)} read, {len(images) - len(usable)} are blank or grey "
            f"and {len(usable) - len(varied)} repeat another."
        )
    return varied


class Inputs:
    """How photos become inputs of the network."""

    def __init__(self, spec: ImageSpec) -> None:
        self.spec = spec

    def unlabelled(self, photo: Photo, rng: Generator) -> Rgb:
        spec = self.spec
        return _tile(photo, None, spec)[0] if spec.tiling else network_input(photo.rgb, spec)

    def pairs(self, dataset: Dataset, examples: Sequence[Example]) -> Iterator[tuple[Rgb, Any]]:
        """Each with the truth over the same ground."""
        for example in examples:
            photo, truth = dataset.read(example, self.spec.decode_size)
            if self.spec.tiling:
                yield _tile(photo, truth, self.spec)
                continue
            if (shrink := (_LARGEST_TRUTH / truth.size) ** 0.5) < 1:
                width, height = (int(shrink * side) + 1 for side in photo.size)
                truth = squash_labels(truth, (width, height))
            yield network_input(photo.rgb, self.spec), truth

    def labelled(self, dataset: Dataset, examples: Sequence[Example]) -> list[Rgb]:
        if not (least := self.spec.decode_size):  # The labels may say where to look.
            return [pixels for pixels, _ in self.pairs(dataset, examples)]
        return [network_input(read_photo(e.image, least).rgb, self.spec) for e in examples]


def labelled_set(dataset: Dataset, inputs: Inputs) -> ValidationSet:
    match = ClassMatch(dataset, inputs.spec)
    pairs = list(inputs.pairs(dataset, subsample(dataset.val, MOST_JUDGED)))
    if not pairs:
        raise InputError(
            f"{dataset.folder}: too few different images to hold some out for the gate"
        )
    return ValidationSet(
        dataset.name, [pair[0] for pair in pairs], [pair[1] for pair in pairs], match
    )


def gather_from(
    inputs: Inputs, datasets: list[Dataset], unlabelled: Path | None
) -> CalibrationData:
    spec, sets = inputs.spec, [labelled_set(dataset, inputs) for dataset in datasets]
    if unlabelled is None:
        each = max(1, MOST_CALIBRATED // len(datasets))
        images = [
            pixels for d in datasets for pixels in inputs.labelled(d, subsample(d.train, each))
        ]
        # A fixed camera's frames all look alike. With labels to judge by, only true copies go.
        return CalibrationData(_varied(images, spec, datasets[0].folder, SAME), sets)
    paths = subsample(photos_to_learn_from(unlabelled), MOST_CALIBRATED * 3 // 2)
    photos = (photo for _, photo in read_each(paths, spec.decode_size))
    rng = np.random.default_rng(0)
    images = _varied([inputs.unlabelled(photo, rng) for photo in photos if photo], spec, unlabelled)
    if sets:
        return CalibrationData(subsample(images, MOST_CALIBRATED), sets)
    kept = [pixels for index, pixels in enumerate(images) if index % 3]
    return CalibrationData(kept, [ValidationSet(unlabelled.resolve().name, images[::3])])


def synthetic(spec: ImageSpec) -> ValidationSet:
    return synthetic_set(spec.size)


def gather(spec: ImageSpec, folders: Sequence[Path], unlabelled: Path | None) -> CalibrationData:
    return gather_from(Inputs(spec), [open_dataset(folder) for folder in folders], unlabelled)
