"""What `kanedge bench` times and scores for a model of images."""

from pathlib import Path
from typing import Any

from kanedge.arrays import Array, Size
from kanedge.io.resize import squash
from kanedge.tasks.images.dataset import Dataset, open_dataset
from kanedge.tasks.images.evaluation.scores import evaluate
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.spec import ImageSpec


def arguments(spec: ImageSpec, pixels: Array, frame: Size | None = None) -> tuple[Any, ...]:
    """The arguments of `predict` that stand for a network's input."""
    return (squash(pixels, frame or spec.size),)


def decisions(model: ImagePredictor, pixels: Array) -> Array:
    """What two back ends should agree on: each pixel's class."""
    return model.run(pixels, model.spec.size).mask


def open_data(spec: ImageSpec, folder: Path) -> Dataset:
    return open_dataset(folder)


def accuracy(model: ImagePredictor, dataset: Dataset) -> tuple[Any, dict[str, float | None]]:
    """All the scores, and the few that a table has room for."""
    found = evaluate(model, dataset, dataset.val)
    return found, {f"{name} IoU": score.iou for name, score in list(found.classes.items())[1:]}
