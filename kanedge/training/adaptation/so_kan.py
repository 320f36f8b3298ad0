"""SO-KAN: the hypernetwork's spline residual learns from the model's own masks."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from kanedge.models.sam.bayes import BayesSAM
from kanedge.training.adaptation.features import TrunkFeatures

_DRAWS = 10
_MOST_WEIGHT = 10
_BATCH = 32
_STEPS, _RATE = 300, 1e-3


def descend(
    parameters: Iterable[Tensor],
    loss: Callable[[Tensor, Tensor, Tensor], Tensor],
    cached: TrunkFeatures,
    steps: int,
    rate: float,
) -> None:
    """Fit `parameters` alone to a loss on a batch's tokens, features and labels."""
    learned, generator = list(parameters), torch.Generator().manual_seed(0)
    optimizer = torch.optim.Adam([p.requires_grad_() for p in learned], rate, foreach=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, steps, pct_start=0.1)
    with torch.enable_grad():
        for _ in range(steps):
            loss(*cached.batch(_BATCH, generator)).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    for parameter in learned:
        parameter.requires_grad_(False)


def pixel_weights(uncertainty: Tensor) -> Tensor:
    """The paper's (1 - mu) / (eps + mu), with mu the uncertainty scaled to 0..1 in each image.

    Unbounded, a pixel that is beyond doubt would weigh a million.
    """
    mu = uncertainty / (uncertainty.flatten(1).amax(1).view(-1, 1, 1) + 1e-12)
    return ((1 - mu) / (1e-6 + mu)).clamp(max=_MOST_WEIGHT)


def fit_splines(network: BayesSAM, cached: TrunkFeatures) -> None:
    """The uncertainty-weighted loss on pseudo-labels, plus the one that keeps T near the MLP's."""
    hypernetwork, sigma = network.head.hypernetwork, network.head.sigma
    generator = torch.Generator().manual_seed(0)

    def loss(tokens: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        original, weights = hypernetwork.frozen_part(tokens[:, 0]), hypernetwork(tokens[:, 0])
        noise = torch.randn(_DRAWS, 1, len(sigma), generator=generator)
        sampled = torch.einsum("knc,nchw->knhw", weights + sigma * noise, network.maps(features))
        chances = sampled.sigmoid()
        mean = chances.mean(0)
        # Several times faster than torch's std, over a first dimension.
        deviation = (chances - mean).detach().square().mean(0).sqrt()
        missed = pixel_weights(deviation) * (mean - labels).square()
        return missed.mean() + (weights - original).square().mean()

    descend(hypernetwork.residual.parameters(), loss, cached, _STEPS, _RATE)
