"""What a prompted model learns after its weights: T-VBI's sigma, and the interval on an area."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch

from kanedge.arrays import Array, Rgb, subsample
from kanedge.data.example import Example
from kanedge.errors import InputError
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend, through_trunk
from kanedge.models.sam.bayes import BayesSAM
from kanedge.progress import say
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.prompted.boxes import hand_box
from kanedge.tasks.prompted.calibration import prompted_views
from kanedge.tasks.prompted.evaluation import largest_lesions
from kanedge.tasks.prompted.findings import area_doubts
from kanedge.tasks.prompted.predictor import PromptedPredictor
from kanedge.tasks.prompted.spec import AreaInterval, PromptedSpec

_COVERAGE, _UNFLAGGED = 0.9, 0.85
_FEWEST, _MOST, _BOXES = 20, 300, 4


def measure_sigma(model: Checkpoint[PromptedSpec], views: Iterable[Rgb]) -> None:
    network = model.network
    assert isinstance(network, BayesSAM)
    tokens = [through_trunk(network, model.spec, pixels)[0] for pixels in views]
    network.head.measure_sigma(torch.cat(tokens))


def _level(images: int) -> float:
    return min(1.0, _COVERAGE * (images + 1) / images)


def fit_interval(doubts: Array, errors: Array, images: int) -> AreaInterval:
    """Split conformal prediction, with the blend of the two doubts that gives the narrowest.

    `doubts` is (boxes, 2), and `errors` the true area's logarithm less the found one's.
    """
    typical, fits = np.median(doubts, 0) + 1e-12, []
    for angle in np.linspace(0, np.pi / 2, 5):
        weights = np.abs([np.sin(angle), np.cos(angle)]) / typical
        reach = np.linalg.norm(doubts * weights, axis=1) + 1e-12
        times = np.quantile(np.abs(errors) / reach, _level(images))
        fits.append((times * reach.mean(), times * weights, times * reach))
    _, weights, reach = min(fits, key=lambda fit: fit[0])
    check_above = np.quantile(reach, _UNFLAGGED)
    return AreaInterval(token_weight=weights[0], logit_weight=weights[1], check_above=check_above)


def _area_errors(
    model: Checkpoint[PromptedSpec], dataset: Dataset, examples: Sequence[Example]
) -> list[Array]:
    """For each image, (boxes, 3): the two doubts, and the error in the area's logarithm."""
    predictor = PromptedPredictor(model.spec, TorchBackend(model.network, model.spec))
    rng, images = np.random.default_rng(0), []
    for rgb, lesion in largest_lesions(dataset, subsample(examples, _MOST)):
        findings = predictor.predict(rgb, [hand_box(lesion, rng) for _ in range(_BOXES)]).findings
        truth = np.count_nonzero(lesion)
        rows = [(*area_doubts(f.outputs), np.log(truth / f.area_px)) for f in findings if f.area_px]
        images += [np.array(rows)] if rows else []
    return images


def between_sites(model: Checkpoint[PromptedSpec], unseen: Dataset) -> float:
    """What its interval needs besides, to hold at a hospital that it has learned nothing from."""
    fit, images = model.spec.prompting.interval, _area_errors(model, unseen, unseen.examples)
    if fit is None or len(images) < _FEWEST:
        raise InputError(f"leaving a hospital out takes {_FEWEST} outlined lesions from each")
    lacking = [error**2 - fit.reach(*doubts) ** 2 for *doubts, error in np.concatenate(images)]
    return max(0, float(np.quantile(lacking, _level(len(images))))) ** 0.5


def with_interval(
    model: Checkpoint[PromptedSpec], datasets: list[Dataset], between: float = 0
) -> Checkpoint[PromptedSpec]:
    """Fitted on the sets' val images, which the weights have not seen."""
    spec, errors = model.spec, [rows for d in datasets for rows in _area_errors(model, d, d.val)]
    images = len(errors)
    interval = None
    if images >= _FEWEST:
        rows = np.concatenate(errors)
        interval = fit_interval(rows[:, :2], rows[:, 2], images)
        interval = interval.model_copy(update={"between_sites": between})
    else:
        say(
            f"Areas get no interval: that takes {_FEWEST} held-out lesions, and {images} were found"
        )
    return replace(model, spec=spec.with_interval(interval))


def with_uncertainty(
    model: Checkpoint[PromptedSpec], datasets: list[Dataset]
) -> Checkpoint[PromptedSpec]:
    views = (
        pixels
        for dataset in datasets
        for pixels, _ in prompted_views(dataset, subsample(dataset.train, _MOST), model.spec)
    )
    measure_sigma(model, views)
    return with_interval(model, datasets)
