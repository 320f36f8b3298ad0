"""Accuracy on labelled volumes, through the deployed path and on each scan's own grid."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kanedge.arrays import Array, Mask
from kanedge.io.volumes.scan import Volume
from kanedge.metrics.segmentation import ClassScore, class_score, mean_known, overlap
from kanedge.tasks.volumes.dataset import VolumeInfo, VolumeSet
from kanedge.tasks.volumes.predictor import VolumePredictor


@dataclass(frozen=True)
class VolumeEvaluation:
    volumes: int
    classes: dict[str, ClassScore]
    mean_dice: float | None
    """Each class's Dice per volume, averaged over the classes but the background."""


def compared(
    model: VolumePredictor, dataset: VolumeSet, volume: VolumeInfo
) -> tuple[Volume, Mask, Mask]:
    """The scan, its labels and its prediction. A class that the set lacks is its background."""
    indices, to_set = dataset.indices_in(model.spec), np.zeros(256, np.uint8)
    to_set[indices] = range(len(indices))
    scan, truth = dataset.read(volume, model.spec.modalities)
    return scan, truth, to_set[model.predict_scan(scan).mask]


def summed(overlaps: Sequence[Array], names: Sequence[str]) -> VolumeEvaluation:
    stacked = np.stack(overlaps)
    classes = {name: class_score(stacked[:, index]) for index, name in enumerate(names)}
    mean = mean_known(score.dice_per_image for score in list(classes.values())[1:])
    return VolumeEvaluation(len(overlaps), classes, mean)


def evaluate_volumes(
    model: VolumePredictor, dataset: VolumeSet, volumes: Iterable[VolumeInfo]
) -> VolumeEvaluation:
    dataset = dataset.named_like(model.spec)
    names = dataset.scheme.classes
    return summed([overlap(*compared(model, dataset, v)[1:], len(names)) for v in volumes], names)
