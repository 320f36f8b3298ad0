"""Photos and scans as evidence for an export."""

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
from kanedge.data.synthetic.scans import draw_scan
from kanedge.data.unlabelled import photos_to_learn_from, read_each
from kanedge.errors import InputError
from kanedge.io.photos import Photo, read_photo
from kanedge.tasks.images.augment import squash_labels
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.evaluation import ClassMatch
from kanedge.tasks.images.resize import network_input
from kanedge.tasks.images.screening import unmeasurable
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.images.tiles import corners, scaled, tile_at
from kanedge.tasks.prompted.boxes import darkest_box, hand_box, with_clicks
from kanedge.tasks.prompted.evaluation import largest_lesions
from kanedge.tasks.prompted.prompts import Prompt, part, prompts, view, window

_LARGEST_TRUTH = 1 << 21  # pixels


@cache
def synthetic_set(size: Size) -> ValidationSet:
    rng = np.random.default_rng(2027)
    return ValidationSet(
        "drawn", [draw_leaves(size, [s], rng)[0] for s in (12, 0, 2, 5, 8, 18, 25, 4)]
    )


def drawn(spec: ImageSpec) -> ValidationSet:
    if not spec.prompted:
        return synthetic_set(spec.size)
    rng = np.random.default_rng(2027)
    scans = (draw_scan((384, 320), rng) for _ in range(8))
    return ValidationSet(
        "drawn", [view(rgb, Prompt(hand_box(mask, rng)), spec) for rgb, mask in scans]
    )


def prompted_views(
    dataset: Dataset, examples: Sequence[Example], spec: ImageSpec
) -> Iterator[tuple[Rgb, Mask]]:
    """Each image's largest lesion under a box, at times with clicks, and its truth in the view."""
    rng = np.random.default_rng(0)
    for index, (rgb, lesion) in enumerate(largest_lesions(dataset, examples)):
        size, box = (rgb.shape[1], rgb.shape[0]), hand_box(lesion, rng)
        prompt = prompts(size, box, with_clicks(lesion, rng)[1] if index % 6 == 5 else ())[0]
        truth = part(lesion, window(prompt, size, spec)).view(np.uint8)
        yield view(rgb, prompt, spec), squash_labels(truth, spec.size)


def _tile(photo: Photo, truth: Mask | None, spec: ImageSpec) -> tuple[Rgb, Mask | None]:
    """The tile with most that is labelled, or with no labels, most detail."""
    pixels = scaled(photo.rgb, photo.size, spec)
    labels = None if truth is None else squash_labels(truth, (pixels.shape[1], pixels.shape[0]))
    judged = pixels if labels is None else (labels > 0).view(np.uint8)
    _, x, y = max((tile_at(judged, x, y, spec.size).std(), x, y) for x, y in corners(pixels, spec))
    return tile_at(pixels, x, y, spec.size), None if labels is None else tile_at(
        labels, x, y, spec.size
    )


def _input(photo: Photo, spec: ImageSpec, rng: Generator) -> Rgb:
    """What the network might be given of an unlabelled photo."""
    if spec.prompted:
        return view(photo.rgb, Prompt(darkest_box(photo.rgb, rng)), spec)
    return _tile(photo, None, spec)[0] if spec.tiling else network_input(photo.rgb, spec)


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


def _pairs(
    dataset: Dataset, examples: Sequence[Example], spec: ImageSpec
) -> Iterator[tuple[Rgb, Any]]:
    """Network inputs, each with the truth over the same ground."""
    if spec.prompted:
        yield from prompted_views(dataset, examples, spec)
        return
    for example in examples:
        photo, truth = dataset.read(example, spec.decode_size)
        if spec.tiling:
            yield _tile(photo, truth, spec)
            continue
        if (shrink := (_LARGEST_TRUTH / truth.size) ** 0.5) < 1:
            truth = squash_labels(
                truth, (int(shrink * photo.size[0]) + 1, int(shrink * photo.size[1]) + 1)
            )
        yield network_input(photo.rgb, spec), truth


def _inputs(dataset: Dataset, examples: Sequence[Example], spec: ImageSpec) -> list[Rgb]:
    if spec.prompted or spec.tiling:  # The labels say where to look.
        return [pixels for pixels, _ in _pairs(dataset, examples, spec)]
    return [network_input(read_photo(e.image, spec.decode_size).rgb, spec) for e in examples]


def _labelled(dataset: Dataset, spec: ImageSpec) -> ValidationSet:
    match = ClassMatch(dataset, spec)
    pairs = list(_pairs(dataset, subsample(dataset.val, MOST_JUDGED), spec))
    if not pairs:
        raise InputError(
            f"{dataset.folder}: too few different images to hold some out for the gate"
        )
    return ValidationSet(
        dataset.name, [pair[0] for pair in pairs], [pair[1] for pair in pairs], match
    )


def gather(spec: ImageSpec, datasets: list[Dataset], unlabelled: Path | None) -> CalibrationData:
    sets = [_labelled(dataset, spec) for dataset in datasets]
    if unlabelled is None:
        each = max(1, MOST_CALIBRATED // len(datasets))
        images = [pixels for d in datasets for pixels in _inputs(d, subsample(d.train, each), spec)]
        # A fixed camera's frames all look alike. With labels to judge by, only true copies go.
        return CalibrationData(_varied(images, spec, datasets[0].folder, SAME), sets)
    paths = subsample(photos_to_learn_from(unlabelled), MOST_CALIBRATED * 3 // 2)
    photos = (photo for _, photo in read_each(paths, spec.decode_size))
    rng = np.random.default_rng(0)
    images = _varied([_input(photo, spec, rng) for photo in photos if photo], spec, unlabelled)
    if sets:
        return CalibrationData(subsample(images, MOST_CALIBRATED), sets)
    kept = [pixels for index, pixels in enumerate(images) if index % 3]
    return CalibrationData(kept, [ValidationSet(unlabelled.resolve().name, images[::3])])
