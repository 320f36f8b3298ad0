"""Scoring each image, and summing the scores of a set."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kanedge.arrays import Array, Mask
from kanedge.data.example import Example
from kanedge.metrics.segmentation import ClassScore, class_score, severity_error
from kanedge.metrics.severity import severity_pct
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.evaluation.match import ClassMatch
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.result import Result


@dataclass(frozen=True)
class Evaluation:
    images: int
    classes: dict[str, ClassScore]
    severity_error: float | None
    """Mean absolute error in points. None where the set does not label what severity needs."""
    severity_missed: int
    """Images that have a true severity, but got none."""


@dataclass(frozen=True)
class ImageScore:
    overlap: Array
    """(the set's classes, 2), as `metrics.overlap` gives."""
    true_severity: float | None = None
    severity: float | None = None


def score_image(match: ClassMatch, truth: Mask, result: Result) -> ImageScore:
    overlap = match.overlap(truth, result.mask)
    if not match.gives_severity:
        return ImageScore(overlap)
    true = severity_pct(match.in_model_classes(truth), result.spec)
    return ImageScore(overlap, true, result.severity_pct)


def summed(scores: Sequence[ImageScore], names: Sequence[str]) -> Evaluation:
    stacked = np.stack([score.overlap for score in scores])
    severities = [(score.true_severity, score.severity) for score in scores]
    return Evaluation(
        images=len(scores),
        classes={name: class_score(stacked[:, i]) for i, name in enumerate(names)},
        severity_error=severity_error(severities),
        severity_missed=sum(true is not None and got is None for true, got in severities),
    )


def evaluate(model: ImagePredictor, dataset: Dataset, examples: Iterable[Example]) -> Evaluation:
    match, scores = ClassMatch(dataset, model.spec), []
    for example in examples:
        photo, truth = dataset.read(example, model.spec.decode_size)
        scores.append(score_image(match, truth, model.predict_photo(photo)))
    return summed(scores, match.names)
