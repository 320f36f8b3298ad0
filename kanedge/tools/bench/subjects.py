"""What a benchmark asks of each kind of model: an input, its decisions, and its accuracy."""

from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import Array, Size
from kanedge.errors import InputError
from kanedge.io.resize import squash
from kanedge.runtime.spec import Spec
from kanedge.tasks.images.dataset import open_dataset
from kanedge.tasks.images.evaluation import Evaluation, evaluate
from kanedge.tasks.prompted.evaluation import PromptedEvaluation, evaluate_prompted
from kanedge.tasks.registry import AnyPredictor
from kanedge.tasks.signals.dataset import open_signals
from kanedge.tasks.signals.encoding import decoded
from kanedge.tasks.signals.evaluation import Flagging, flagging, scored
from kanedge.tasks.signals.predictor import SignalPredictor
from kanedge.tasks.signals.spec import SignalSpec
from kanedge.tasks.volumes.dataset import open_volumes
from kanedge.tasks.volumes.evaluation import VolumeEvaluation, evaluate_volumes
from kanedge.tasks.volumes.predictor import VolumePredictor
from kanedge.tasks.volumes.spec import VolumeSpec

Accuracy = Evaluation | PromptedEvaluation | VolumeEvaluation | Flagging


def given(spec: Spec, pixels: Array, frame: Size | None = None) -> tuple[Any, ...]:
    """The arguments of `predict` that stand for these pixels."""
    if frame and spec.takes != "images":
        raise InputError("--frame is for models of images")
    if isinstance(spec, VolumeSpec):
        return pixels.astype(np.float32).transpose(2, 1, 0, 3), np.diag([*spec.voxel_mm, 1])
    if isinstance(spec, SignalSpec):
        return decoded(pixels)[:1]
    width, height = frame or spec.size
    middle = (width // 4, height // 4, width - width // 4, height - height // 4)
    return squash(pixels, (width, height)), middle if spec.prompted else None


def decisions(model: AnyPredictor, pixels: Array) -> Array:
    """Each pixel's or voxel's class, or whether a window is an anomaly."""
    if isinstance(model, VolumePredictor):
        return model.backend.logits(pixels).argmax(0)
    if isinstance(model, SignalPredictor):
        return np.array(model.predict(*given(model.spec, pixels)).anomaly)
    return model.run(pixels, model.spec.size).mask


def validation_set(spec: Spec, data: Path) -> Any:
    if isinstance(spec, VolumeSpec):
        return open_volumes(data)
    return open_signals(data, spec) if isinstance(spec, SignalSpec) else open_dataset(data)


def accuracy(model: AnyPredictor, dataset: Any) -> Accuracy:
    if isinstance(model, VolumePredictor):
        return evaluate_volumes(model, dataset, dataset.val)
    if isinstance(model, SignalPredictor):
        examples = dataset.scored()[1]
        return flagging(scored(model, examples)[0], examples, model.threshold)
    return (evaluate_prompted if model.spec.prompted else evaluate)(model, dataset, dataset.val)


def headline(found: Accuracy | None) -> dict[str, float | None]:
    """The figures that a table has room for."""
    match found:
        case PromptedEvaluation():
            return {"Dice": found.even.dice}
        case VolumeEvaluation():
            return {"mean Dice": found.mean_dice}
        case Flagging():
            return {"AUROC %": found.auroc and 100 * found.auroc}
        case Evaluation():
            return {f"{name} IoU": score.iou for name, score in list(found.classes.items())[1:]}
    return {}
