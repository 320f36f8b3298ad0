"""The images to adapt to, each with a box."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kanedge.arrays import Box, Mask, Rgb, subsample
from kanedge.data.duplicates import duplicate_groups, fingerprint
from kanedge.data.example import Example
from kanedge.data.unlabelled import photos_to_learn_from, read_each
from kanedge.errors import InputError
from kanedge.io.resize import part, squash
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.screening import unmeasurable
from kanedge.tasks.prompted.boxes import USUAL_SLACK, box_around, darkest_box, lesions
from kanedge.tasks.prompted.spec import PromptedSpec

MOST_SCANS, FEWEST_SCANS = 800, 8
_LONGEST_SIDE = 640


@dataclass(frozen=True)
class BoxedScan:
    rgb: Rgb
    box: Box


def _shrunk(rgb: Rgb) -> Rgb:
    share = min(1, _LONGEST_SIDE / max(rgb.shape))
    return squash(rgb, (max(1, round(share * rgb.shape[1])), max(1, round(share * rgb.shape[0]))))


def _largest_box(example: Example, mask: Mask) -> Box | None:
    """A box that a person drew is loose already. One around an outline is made so."""
    if example.outlines and (drawn := example.outlines.boxes((mask.shape[1], mask.shape[0]))):
        return max(drawn, key=lambda box: (box[2] - box[0]) * (box[3] - box[1]))
    for lesion in lesions(mask)[:1]:
        tight = box_around(lesion)
        return (
            tight
            if part(lesion, tight).all()
            else box_around(lesion, USUAL_SLACK * max(mask.shape))
        )
    return None


def boxed_scans(dataset: Dataset, most: int) -> list[BoxedScan]:
    """From a labelled set's training images. Of each label, only its box is kept."""
    scans = []
    for example in subsample(dataset.train, most):
        photo, mask = dataset.read(example)
        rgb = _shrunk(photo.rgb)
        if whole := _largest_box(example, mask):
            box = np.multiply(whole, len(rgb) / len(mask))
            low, high = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
            scans.append(
                BoxedScan(rgb, (*low.tolist(), *np.minimum(high, rgb.shape[1::-1]).tolist()))
            )
    return scans


def unboxed_scans(folder: Path, most: int) -> tuple[list[BoxedScan], int]:
    """Each with a box around its darkest patch. The count is of files that cannot be read."""
    scans, left_out, rng = [], 0, np.random.default_rng(0)
    paths = subsample(photos_to_learn_from(folder), most)
    for _, photo in read_each(paths, (_LONGEST_SIDE, _LONGEST_SIDE)):
        if photo:
            scans.append(BoxedScan(rgb := _shrunk(photo.rgb), darkest_box(rgb, rng)))
        else:
            left_out += 1
    return scans, left_out


def split(scans: list[BoxedScan], spec: PromptedSpec) -> tuple[list[BoxedScan], list[BoxedScan]]:
    """Some to learn from and a quarter to judge by, with near-duplicates on one side."""
    scans = [scan for scan in scans if not unmeasurable(scan.rgb, spec)]
    groups = (
        duplicate_groups(np.stack([fingerprint(s.rgb) for s in scans])) if scans else np.empty(0)
    )
    numbers, order = np.unique(groups, return_inverse=True)
    if len(numbers) < FEWEST_SCANS:
        raise InputError(
            f"adapting needs at least {FEWEST_SCANS} different images that are not blank, and "
            f"does best with 200. There are {len(numbers)}."
        )
    return (
        [scan for scan, number in zip(scans, order, strict=True) if number % 4],
        [scan for scan, number in zip(scans, order, strict=True) if not number % 4],
    )
