"""Scoring a model on photos that are known only as healthy, diseased or without a subject."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kanedge.data.folders import PhotoFolder
from kanedge.data.unlabelled import read_each
from kanedge.metrics.ranking import auroc
from kanedge.metrics.severity import GRADES
from kanedge.progress import tracked
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.result import Result

_NOTICEABLE_PCT = 1


@dataclass(frozen=True)
class PhotoScore:
    path: Path
    label: str
    amount_pct: float
    """Its severity, or else the share of it that is outlined. 0 where it is not measured."""
    found: bool
    """Graded worse than healthy. With no grades, anything outlined."""
    measured: bool
    """It has a result with no quality mark."""


@dataclass(frozen=True)
class LabelScore:
    images: int
    found_pct: float
    over_1_pct: float
    unmeasured_pct: float


@dataclass(frozen=True)
class FolderScores:
    labels: dict[str, LabelScore]
    false_alarms_pct: float | None
    """Healthy photos in which disease was found."""
    disease_found_pct: float | None
    auroc: float | None
    """Of severity, for diseased photos against healthy ones."""


def _score(path: Path, label: str, result: Result) -> PhotoScore:
    if result.reason or result.quality:
        return PhotoScore(path, label, 0, found=False, measured=False)
    if result.severity_pct is not None:
        return PhotoScore(path, label, result.severity_pct, result.grade != GRADES[0], True)
    share = 100 * float(np.mean(result.network_mask > 0))
    return PhotoScore(path, label, share, share > 0, True)


def score_photos(model: ImagePredictor, folders: Sequence[PhotoFolder]) -> list[PhotoScore]:
    """A file that cannot be read is named, and left out."""
    return [
        _score(path, folder.label, model.predict_photo(photo))
        for folder in folders
        for path, photo in read_each(tracked(folder.photos, "scoring"), model.spec.decode_size)
        if photo
    ]


def summed(photos: Sequence[PhotoScore]) -> FolderScores:
    labels = {}
    for label in dict.fromkeys(photo.label for photo in photos):
        some = [photo for photo in photos if photo.label == label]
        shares = [(p.found, p.amount_pct > _NOTICEABLE_PCT, not p.measured) for p in some]
        labels[label] = LabelScore(len(some), *(100 * np.mean(shares, 0)).tolist())
    found = {label: score.found_pct for label, score in labels.items()}
    plants = [photo for photo in photos if photo.label in ("healthy", "diseased")]
    amounts = np.array([photo.amount_pct for photo in plants])
    ranking = auroc(amounts, np.array([photo.label == "diseased" for photo in plants], bool))
    return FolderScores(labels, found.get("healthy"), found.get("diseased"), ranking)
