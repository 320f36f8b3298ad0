"""Ranking a SAM's channels, and removing the weak ones from its upscaler and hypernetwork."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from kanedge.models.sam.bayes import BayesSAM
from kanedge.runtime.spec import Record
from kanedge.training.adaptation.features import TrunkFeatures
from kanedge.training.adaptation.so_kan import descend

_STEPS, _RATE = 1200, 1e-2


class Channel(Record):
    index: int
    positive_ratio: float
    """The share of images in which the hypernetwork gives it a positive weight."""
    contribution_pct: float
    """Its share of all that the channels add to the logits or take from them."""


@torch.no_grad()
def rank_channels(network: BayesSAM, tokens: Tensor, features: Tensor) -> list[Channel]:
    """The largest contribution first."""
    weights = network.head.hypernetwork(tokens[:, 0])
    strength = torch.cat([network.maps(some).abs().mean((2, 3)) for some in features.split(64)])
    sizes, positive = (weights.abs() * strength).mean(0), (weights > 0).float().mean(0)
    return [
        Channel(
            index=i,
            positive_ratio=float(positive[i]),
            contribution_pct=100 * float(sizes[i] / (sizes.sum() + 1e-30)),
        )
        for i in sizes.argsort(descending=True).tolist()
    ]


def strongest(ranked: Sequence[Channel], count: int) -> list[int]:
    """Those for the lesion and those against it in turn, since one side alone draws no outline."""
    sides = [[c for c in ranked if (c.positive_ratio > 0.5) == side] for side in (True, False)]
    turns = sorted((turn, side, c.index) for side in (0, 1) for turn, c in enumerate(sides[side]))
    return [index for _, _, index in turns[:count]]


def _deviation(sigma: Tensor, maps: Tensor) -> Tensor:
    return ((sigma[:, None, None] * maps).square().sum(1) + 1e-4).log() / 2


def refit(pruned: BayesSAM, whole: BayesSAM, cached: TrunkFeatures) -> None:
    """The kept channels learn to give all of the channels' probability, and their uncertainty."""
    hypernetwork = pruned.head.hypernetwork
    plain = cached.tokens[: cached.plain : cached.plain // 128 + 1, 0]

    def loss(tokens: Tensor, features: Tensor, _: Tensor) -> Tensor:
        maps, wanted_maps = pruned.maps(features), whole.maps(features)
        logits, wanted = pruned.head.logits(tokens, maps), whole.head.logits(tokens, wanted_maps)
        sigma = (hypernetwork(plain).var(0, correction=0) + 1e-12).sqrt()
        gap = _deviation(sigma, maps) - _deviation(whole.head.sigma, wanted_maps)
        chance = wanted.sigmoid()
        spread = (chance * (1 - chance))[:, 0] * gap.square()
        return F.binary_cross_entropy_with_logits(logits, chance) + 0.1 * spread.mean()

    learned = (*pruned.last.parameters(), *hypernetwork.out.parameters())
    descend(learned, loss, cached, _STEPS, _RATE)
