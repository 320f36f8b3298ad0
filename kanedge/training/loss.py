"""Class-weighted cross-entropy plus Dice, for labels that may allow several classes."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kanedge.errors import InputError
from kanedge.metrics.segmentation import IGNORE
from kanedge.training.sources import Source

_DICE_SMOOTHING = 1e-3  # of one image's pixels


def class_weights(sources: list[Source]) -> Tensor:
    """Rare classes weigh more, but gently: full inverse frequency would inflate every severity."""
    rng = np.random.default_rng(0)
    pixels = np.full(sources[0].allowed.shape[1], 1e-4)
    foreground = False
    for source in sources:
        spread = source.allowed / source.allowed.sum(1, keepdims=True)
        sample = rng.permutation(source.count)[:64]
        for codes in (source.read(int(index), rng)[1] for index in sample):
            found = np.bincount(codes.ravel(), minlength=256) / codes.size
            foreground |= bool(found[1:IGNORE].any())
            pixels += source.share * found @ spread / len(sample)
    if not foreground:
        raise InputError(
            "every mask that was sampled is all background, so there is nothing to learn"
        )
    share = pixels / pixels.sum()
    weights = np.maximum(share, 1e-3) ** -0.15
    return torch.tensor(weights / (weights @ share), dtype=torch.float32)


class SegmentationLoss(nn.Module):
    tables: Tensor
    weights: Tensor
    pooled: Tensor

    def __init__(self, sources: list[Source], weights: Tensor) -> None:
        super().__init__()
        tables = np.stack([source.allowed.T for source in sources])
        self.register_buffer("tables", torch.from_numpy(tables).float())
        self.register_buffer("weights", weights)
        self.register_buffer("pooled", torch.tensor([source.pooled for source in sources]))

    def allowed(self, codes: Tensor, sources: Tensor) -> Tensor:
        """float (N, classes, H, W): 1 where the label allows the class."""
        tables = self.tables[sources]
        index = codes.flatten(1)[:, None].long().expand(-1, tables.shape[1], -1)
        return tables.gather(2, index).unflatten(2, codes.shape[1:])

    def forward(self, logits: Tensor, allowed: Tensor, sources: Tensor) -> Tensor:
        chance = at_size_of(logits, allowed).softmax(1).flatten(2)
        allowed = allowed.flatten(2)
        options = allowed.sum(1, keepdim=True)
        weight = (self.weights[:, None] * allowed).sum(1) / options[:, 0]
        entropy = -(weight * ((chance * allowed).sum(1) + 1e-12).log()).mean()

        # A pixel counts towards a class's Dice only where the label says yes or no to it.
        truth = (allowed * (options == 1))[:, 1:]
        chance, judged = chance[:, 1:], 1 - allowed[:, 1:] + truth
        sums = torch.stack([2 * (chance * truth).mean(2), (chance * judged + truth).mean(2)])
        # Pooled per source, so that a set of small lesions is not drowned by one of large ones.
        groups = sources.where(self.pooled[sources], -1 - torch.arange(len(sources)).to(sources))
        pooled = (groups.unique()[:, None] == groups).to(sums) @ sums + _DICE_SMOOTHING
        return entropy + (1 - pooled[0] / pooled[1]).mean()


def at_size_of(logits: Tensor, target: Tensor) -> Tensor:
    if logits.shape[2:] == target.shape[2:]:
        return logits.contiguous()
    return F.interpolate(logits.contiguous(), target.shape[-2:], mode="bilinear")


def settle(allowed: Tensor, logits: Tensor) -> Tensor:
    """Narrow each label to the allowed class that `logits` like best."""
    best = at_size_of(logits, allowed).masked_fill(allowed == 0, -torch.inf).argmax(1, keepdim=True)
    return torch.zeros_like(allowed).scatter_(1, best, 1)


class Segmenting(nn.Module):
    """The objective of a model that segments.

    With a `teacher`, it holds to that network's present opinion wherever the labels leave room.
    """

    def __init__(
        self, sources: list[Source], weighs_classes: bool = True, teacher: nn.Module | None = None
    ) -> None:
        super().__init__()
        weights = class_weights(sources)
        self.loss = SegmentationLoss(sources, weights if weighs_classes else weights**0)
        self.teacher = None if teacher is None else copy.deepcopy(teacher).eval()

    def forward(self, network: nn.Module, inputs: Tensor, codes: Tensor, sources: Tensor) -> Tensor:
        allowed = self.loss.allowed(codes, sources)
        if self.teacher is not None:
            with torch.no_grad():
                allowed = settle(allowed, self.teacher(inputs))
        return self.loss(network(inputs), allowed, sources)
