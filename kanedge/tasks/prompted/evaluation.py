"""Accuracy of a prompted model, with a box around each image's largest lesion."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from kanedge.arrays import Array, Box, Rgb, Size
from kanedge.data.example import Example
from kanedge.errors import InputError
from kanedge.io.resize import part
from kanedge.metrics.ranking import auroc_of_counts
from kanedge.metrics.segmentation import dice, mean_known, overlap
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.evaluation.cases import Case
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.prompted.boxes import box_around, ellipse_in, lesions, loose_box
from kanedge.tasks.prompted.findings import Finding
from kanedge.tasks.prompted.moments import sigmoid

MARGIN_PX = 10
_LOOSE_BOXES = 3  # for each image
_LEVELS = 2048


@dataclass(frozen=True)
class BoxScore:
    dice: float
    """The mean over images."""
    ellipse_dice: float
    """Of the ellipse in the box less its usual margin, which needs no model."""
    uncertainty_auroc: float | None
    """How well uncertainty finds the wrong pixels inside the boxes, pooled."""
    entropy_auroc: float | None
    """The same for the plain probability's entropy."""
    interval_coverage_pct: float | None
    flagged_pct: float
    flagged_dice: float | None
    unflagged_dice: float | None


@dataclass(frozen=True)
class PromptedEvaluation:
    images: int
    margin_px: float
    even: BoxScore
    """With every side of the box `margin_px` from the lesion."""
    loose: BoxScore
    """With each side loose by 0 to twice that, at random."""


def mask_dice(truth: Array, predicted: Array) -> float:
    return float(dice(overlap(truth.view(np.uint8), predicted.view(np.uint8), 2))[1])


def largest_lesions(dataset: Dataset, examples: Iterable[Example]) -> Iterator[tuple[Rgb, Array]]:
    """Each image that has a lesion, and the largest as a bool mask."""
    for example in examples:
        photo, mask = dataset.read(example)
        for lesion in lesions(mask)[:1]:
            yield photo.rgb, lesion


def read_boxed(
    dataset: Dataset, example: Example, spec: ImageSpec, margin: float = MARGIN_PX
) -> Case | None:
    """With a box around the largest lesion. None where there is no lesion."""
    photo, truth = dataset.read(example)
    found = lesions(truth)
    return Case(photo, found[0].view(np.uint8), box_around(found[0], margin)) if found else None


def _less_margin(box: Box, size: Size, margin: float) -> Box:
    """A side at the image's edge may have been clipped there, so it stays."""
    sides, inwards = np.array(box), round(margin) * np.array([1, 1, -1, -1])
    low, high = np.where(sides == (0, 0, *size), sides, sides + inwards).reshape(2, 2)
    middle = (sides[:2] + sides[2:]) // 2
    low, high = np.where(low < high, (low, high), (middle, middle + 1)).tolist()
    return low[0], low[1], high[0], high[1]


class _Tally:
    def __init__(self, margin: float) -> None:
        self._margin = margin
        self.rows: list[tuple[float, float, bool]] = []
        self._held: list[bool] = []
        self._counts = np.zeros((2, 2, _LEVELS), np.int64)

    def add(self, finding: Finding, truth: Array) -> None:
        guess = ellipse_in(_less_margin(finding.box, finding.size, self._margin), finding.size)
        self.rows.append((mask_dice(truth, finding.mask), mask_dice(truth, guess), finding.check))
        if finding.spec.prompting.interval:
            low, high = finding.area_interval_px or (0, 0)
            self._held.append(bool(low <= np.count_nonzero(truth) <= high))
        wrong = part(finding.mask != truth, finding.box)
        spread = finding.window_moments[1]
        chance = sigmoid(cv2.resize(finding.outputs[1] - finding.outputs[0], spread.shape[::-1]))
        left, top = finding.window[:2]
        inside: Box = tuple(np.subtract(finding.box, (left, top, left, top)))
        # Entropy ranks pixels just as p(1 - p) does. Both scores span many orders of magnitude.
        for counts, score in zip(self._counts, (spread, chance * (1 - chance)), strict=True):
            level = (np.log10(part(score, inside).clip(1e-8, 0.99)) / 8 + 1) * _LEVELS
            place = level.astype(int).clip(0) + _LEVELS * wrong
            counts += np.bincount(place.ravel(), minlength=2 * _LEVELS).reshape(2, -1)

    def score(self) -> BoxScore:
        ours, ellipse, flagged = np.array(self.rows).T
        return BoxScore(
            dice=float(ours.mean()),
            ellipse_dice=float(ellipse.mean()),
            uncertainty_auroc=auroc_of_counts(self._counts[0]),
            entropy_auroc=auroc_of_counts(self._counts[1]),
            interval_coverage_pct=mean_known(100 * np.array(self._held)),
            flagged_pct=100 * float(flagged.mean()),
            flagged_dice=mean_known(ours[flagged == 1]),
            unflagged_dice=mean_known(ours[flagged == 0]),
        )


def evaluate_prompted(
    model: ImagePredictor, dataset: Dataset, examples: Iterable[Example], margin: float = MARGIN_PX
) -> PromptedEvaluation:
    even, loose, rng = _Tally(margin), _Tally(margin), np.random.default_rng(0)
    for rgb, lesion in largest_lesions(dataset, examples):
        boxes = [loose_box(lesion, margin, rng) for _ in range(_LOOSE_BOXES)]
        first, *others = model.predict(rgb, [box_around(lesion, margin), *boxes]).findings
        even.add(first, lesion)
        for finding in others:
            loose.add(finding, lesion)
    if not even.rows:
        raise InputError(f"{dataset.folder}: no image to score has a lesion to put a box around")
    return PromptedEvaluation(len(even.rows), margin, even.score(), loose.score())
