"""What `kanedge bench` times and scores for a model of volumes."""

from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import Array, Size
from kanedge.errors import InputError
from kanedge.tasks.volumes.dataset import VolumeSet, open_volumes
from kanedge.tasks.volumes.evaluation import evaluate_volumes
from kanedge.tasks.volumes.predictor import VolumePredictor
from kanedge.tasks.volumes.spec import VolumeSpec


def arguments(spec: VolumeSpec, pixels: Array, frame: Size | None = None) -> tuple[Any, ...]:
    if frame:
        raise InputError("--frame is for models of images")
    return pixels.astype(np.float32).transpose(2, 1, 0, 3), np.diag([*spec.voxel_mm, 1])


def decisions(model: VolumePredictor, pixels: Array) -> Array:
    return model.backend.logits(pixels).argmax(0)


def open_data(spec: VolumeSpec, folder: Path) -> VolumeSet:
    return open_volumes(folder)


def accuracy(model: VolumePredictor, dataset: VolumeSet) -> tuple[Any, dict[str, float | None]]:
    found = evaluate_volumes(model, dataset, dataset.val)
    return found, {"mean Dice": found.mean_dice}
