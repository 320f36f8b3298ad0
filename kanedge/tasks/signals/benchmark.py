"""What `kanedge bench` times and scores for an autoencoder."""

from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import Array, Size
from kanedge.errors import InputError
from kanedge.tasks.signals.dataset import SignalSet, open_signals
from kanedge.tasks.signals.encoding import decoded
from kanedge.tasks.signals.evaluation import detection_scores, scored
from kanedge.tasks.signals.predictor import SignalPredictor
from kanedge.tasks.signals.spec import SignalSpec


def arguments(spec: SignalSpec, pixels: Array, frame: Size | None = None) -> tuple[Any, ...]:
    if frame:
        raise InputError("--frame is for models of images")
    return decoded(pixels)[:1]


def decisions(model: SignalPredictor, pixels: Array) -> Array:
    return np.array(model.predict(decoded(pixels)[0]).anomaly)


def open_data(spec: SignalSpec, folder: Path) -> SignalSet:
    return open_signals(folder, spec)


def accuracy(model: SignalPredictor, dataset: SignalSet) -> tuple[Any, dict[str, float | None]]:
    examples = dataset.scored()[1]
    found = detection_scores(scored(model, examples)[0], examples, model.threshold)
    return found, {"AUROC %": found.auroc and 100 * found.auroc}
