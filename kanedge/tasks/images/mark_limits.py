"""Where the marks `unfamiliar` and `blurred` begin, for a model that has just been trained."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from kanedge.arrays import subsample
from kanedge.io.photos import read_photo
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.quality import sharpness
from kanedge.tasks.images.spec import LEAST_SHARPNESS, ImageSpec

_MOST_FAMILIAR, _MOST_TILED, _FEWEST_SOFT = 300, 100, 40
_OOD_MARGIN = 1.0


def predictor_of(model: Checkpoint) -> ImagePredictor:
    return ImagePredictor(model.spec, TorchBackend(model.network, model.spec))


def ood_limit(scores: Iterable[float | None], spec: ImageSpec) -> float:
    """Past the learned boundary, and clear of the training images even if little was learned."""
    usual = np.percentile([score for score in scores if score is not None] or [0], 98)
    return max(spec.unfamiliar_above or 0, round(float(usual) + _OOD_MARGIN, 2))


def with_mark_limits(model: Checkpoint, photos: list[Path]) -> Checkpoint:
    """Set so that photos like these are not marked as unfamiliar or blurred."""
    spec, predictor, scores, sharpnesses = model.spec, predictor_of(model), [], []
    for path in subsample(photos, _MOST_TILED if spec.tiling else _MOST_FAMILIAR):
        result = predictor.predict_photo(read_photo(path, spec.decode_size))
        scores.append(result.ood_score)
        sharpnesses.append(sharpness(result.pixels, result.network_mask, spec))
    least = None
    if len(sharpnesses) >= _FEWEST_SOFT and np.percentile(sharpnesses, 25) < LEAST_SHARPNESS:
        least = 0.7 * float(np.percentile(sharpnesses, 2))  # The camera is soft itself.
    spec = spec.updated(unfamiliar_above=ood_limit(scores, spec), least_sharpness=least)
    return replace(model, spec=spec)
