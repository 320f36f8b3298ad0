"""What `kanedge bench` times and scores for a prompted model."""

from typing import Any

from kanedge.arrays import Array, Size
from kanedge.tasks.images import benchmark as images
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.prompted.evaluation import evaluate_prompted
from kanedge.tasks.prompted.predictor import PromptedPredictor
from kanedge.tasks.prompted.spec import PromptedSpec

decisions, open_data = images.decisions, images.open_data


def arguments(spec: PromptedSpec, pixels: Array, frame: Size | None = None) -> tuple[Any, ...]:
    width, height = frame or spec.size
    middle = (width // 4, height // 4, width - width // 4, height - height // 4)
    return *images.arguments(spec, pixels, frame), middle


def accuracy(model: PromptedPredictor, dataset: Dataset) -> tuple[Any, dict[str, float | None]]:
    found = evaluate_prompted(model, dataset, dataset.val)
    return found, {"Dice": found.even.dice}
