"""What a prompted model learns after its weights: T-VBI's sigma, and the interval on an area."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch

from kanedge.arrays import Array, Rgb, subsample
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


def fit_interval(doubts: Array, errors: Array, images: int) -> AreaInterval:
    """Split conformal prediction, with the blend of the two doubts that gives the narrowest.

    `doubts` is (boxes, 2), and `errors` the true area's logarithm less the found one's.
    """
    level = min(1.0, _COVERAGE * (images + 1) / images)
    typical, fits = np.median(doubts, 0) + 1e-12, []
    for angle in np.linspace(0, np.pi / 2, 5):
        weights = np.abs([np.sin(angle), np.cos(angle)]) / typical
        reach = np.linalg.norm(doubts * weights, axis=1) + 1e-12
        times = np.quantile(np.abs(errors) / reach, level)
        fits.append((times * reach.mean(), times * weights, times * reach))
    _, weights, reach = min(fits, key=lambda fit: fit[0])
    check_above = np.quantile(reach, _UNFLAGGED)
    return AreaInterval(token_weight=weights[0], logit_weight=weights[1], check_above=check_above)


def with_interval(
    model: Checkpoint[PromptedSpec], datasets: list[Dataset]
) -> Checkpoint[PromptedSpec]:
    """Fitted on the sets' val images, which the weights have not seen."""
    spec, rng = model.spec, np.random.default_rng(0)
    predictor, rows, images = PromptedPredictor(spec, TorchBackend(model.network, spec)), [], 0
    for dataset in datasets:
        for rgb, lesion in largest_lesions(dataset, subsample(dataset.val, _MOST)):
            findings = predictor.predict(
                rgb, [hand_box(lesion, rng) for _ in range(_BOXES)]
            ).findings
            truth, images = np.count_nonzero(lesion), images + any(f.area_px for f in findings)
            rows += [
                (*area_doubts(f.outputs), np.log(truth / f.area_px)) for f in findings if f.area_px
            ]
    interval = None
    if images >= _FEWEST:
        interval = fit_interval(np.array(rows)[:, :2], np.array(rows)[:, 2], images)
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
