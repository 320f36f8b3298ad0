"""Class-weighted cross-entropy plus Dice, for labels that may allow several classes."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kanedge.errors import InputError
from kanedge.metrics.segmentation import IGNORE
from kanedge.training.precision import in_mixed_precision
from kanedge.training.sources import Source

_DICE_SMOOTHING = 1e-3  # of one image's pixels
_LEAST_LESION = 0.002  # of an image
_LEAST_TISSUE = 0.02  # of an image, for its severity to count
_WHOLE_IMAGE = 0.2  # The weight of what is known of a whole image, beside its mask.
_REFERENCE = 8.0  # The weight of a reference network's opinion.
_DRIFT, _RULED_OUT = 1.2, 6.0  # See `_drift`: its weight, and a margin in logits.
_SURE = 0.95  # With none, a network learns from its own labels where it is this sure.


def class_weights(sources: list[Source], needs_foreground: bool = True) -> Tensor:
    """Rare classes weigh more, but gently: full inverse frequency would inflate every severity."""
    rng = np.random.default_rng(0)
    pixels = np.full(sources[0].allowed.shape[1], 1e-4)
    foreground = not needs_foreground or any(source.diseased for source in sources)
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
        chance, counted = chance[:, 1:], 1 - allowed[:, 1:] + truth
        sums = torch.stack([2 * (chance * truth).mean(2), (chance * counted + truth).mean(2)])
        # Each image gets its source's Dice, so that large lesions do not drown a set of small ones.
        groups = sources.where(self.pooled[sources], -1 - torch.arange(len(sources)).to(sources))
        pooled = (groups[:, None] == groups).to(sums) @ sums + _DICE_SMOOTHING
        return entropy + (1 - pooled[0] / pooled[1]).mean()


def at_size_of(logits: Tensor, target: Tensor) -> Tensor:
    if logits.shape[2:] == target.shape[2:]:
        return logits.contiguous()
    return F.interpolate(logits.contiguous(), target.shape[-2:], mode="bilinear")


def lesion_evidence(logits: Tensor, lesion: list[int]) -> Tensor:
    """(N, k): each image's highest log odds of a lesion, over the least area that is graded."""
    others = [index for index in range(logits.shape[1]) if index not in lesion]
    odds = (logits[:, lesion].logsumexp(1) - logits[:, others].logsumexp(1)).flatten(1)
    return odds.topk(max(1, round(_LEAST_LESION * odds.shape[1])), sorted=False).values


def _severity_error(logits: Tensor, allowed: Tensor, host: list[int], lesion: list[int]) -> Tensor:
    """As a share, summed over the images that are wholly labelled, as a mean over all."""
    # Sharpened, to count pixels much as the mask does.
    found, true = (2 * at_size_of(logits, allowed)).softmax(1).mean((2, 3)), allowed.mean((2, 3))
    found_tissue, tissue = (areas[:, host + lesion].sum(1) for areas in (found, true))
    error = found[:, lesion].sum(1) / (found_tissue + 1e-3) - true[:, lesion].sum(1) / (
        tissue + 1e-3
    )
    return (error.abs() * (true.sum(1) < 1.001) * (tissue > _LEAST_TISSUE)).mean()


def _ood_score(planes: Tensor) -> Tensor:
    return planes[:, -1].flatten(1).mean(1, keepdim=True)


def _binary_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Over (N, k), summed for the images whose truth (N,) is not NaN, as a mean over all."""
    target = truth.nan_to_num()[:, None].expand_as(logits)
    each = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return (each.mean(1) * truth.isfinite()).mean()


def _divergence(logits: Tensor, wanted: Tensor, allowed: Tensor) -> Tensor:
    """(N, h, w): from `wanted` logits among the allowed classes, wherever a label leaves room."""
    wanted, logits = (x.masked_fill(~allowed, -1e4).log_softmax(1) for x in (wanted, logits))
    return (wanted.exp() * (wanted - logits)).sum(1)


def _drift(logits: Tensor, wanted: Tensor, allowed: Tensor) -> Tensor:
    """From `wanted` log odds, once the classes that a label rules out are made unlikely in them.

    A divergence is blind to odds that are already long. Those would go on lengthening on every
    healthy leaf, and take faint real lesions with them.
    """
    best = wanted.masked_fill(~allowed, -1e4).amax(1, keepdim=True)
    wanted = wanted.where(allowed, wanted.minimum(best - _RULED_OUT))
    return F.smooth_l1_loss(logits.log_softmax(1), wanted.log_softmax(1))


class Segmenting(nn.Module):
    """The objective of a model that segments: its masks, and what is known of whole images.

    Args:
        sources: Those that the batches are drawn from.
        weighs_classes: Whether rare classes count for more.
        reference: A network whose present opinion is kept wherever the labels leave room.
        lesion: The indices of the classes that a healthy image lacks.
        host: The indices of the classes that lesions lie on, if severity's error is to count.
        scores_familiarity: Whether the network's last plane is an out-of-distribution score.
        conservative: Keep the statistics of batch normalization, and the reference's very logits.
    """

    known: Tensor
    """(sources, 2): whether its images are diseased, and are unfamiliar. NaN is not known."""
    self_taught: Tensor

    def __init__(
        self,
        sources: list[Source],
        weighs_classes: bool = True,
        reference: nn.Module | None = None,
        lesion: Sequence[int] = (),
        host: Sequence[int] = (),
        scores_familiarity: bool = False,
        conservative: bool = False,
    ) -> None:
        super().__init__()
        weights = class_weights(sources, needs_foreground=reference is None)
        self.loss = SegmentationLoss(sources, weights if weighs_classes else weights**0)
        self.reference = None if reference is None else copy.deepcopy(reference).eval()
        self._lesion, self._scores_familiarity = list(lesion), scores_familiarity
        self._host, self._conservative = list(host), conservative
        known = np.array([(source.diseased, source.familiar) for source in sources], np.float32)
        known[:, 1] = 1 - known[:, 1]
        self.register_buffer("known", torch.from_numpy(known))
        unlabelled = [bool(s.allowed.all() and s.familiar and not s.diseased) for s in sources]
        self.register_buffer("self_taught", torch.tensor(unlabelled))

    def forward(self, network: nn.Module, inputs: Tensor, codes: Tensor, sources: Tensor) -> Tensor:
        if self._conservative:
            for layer in network.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.eval()
        allowed, planes = self.loss.allowed(codes, sources), in_mixed_precision(network, inputs)
        classes, (diseased, unfamiliar) = allowed.shape[1], self.known[sources].T
        logits = planes[:, :classes]
        loss = self.loss(logits, allowed, sources)
        if self.reference is not None:
            with torch.no_grad():
                opinion = in_mixed_precision(self.reference, inputs)
            wanted = opinion[:, :classes]
            possible = F.interpolate(allowed, logits.shape[2:], mode="nearest-exact") > 0
            loss = loss + _REFERENCE * _divergence(logits, wanted, possible).mean()
            if self._conservative:
                loss = loss + _DRIFT * _drift(logits, wanted, possible)
            unfamiliar = unfamiliar.where(
                unfamiliar.isfinite(), _ood_score(opinion)[:, 0].sigmoid()
            )
        elif (own := self.self_taught[sources]).any():
            surest = logits[own].log_softmax(1).amax(1)
            loss = loss - (surest * (surest.exp() > _SURE)).mean() * own.float().mean()
        if self._lesion and diseased.isfinite().any():
            evidence = lesion_evidence(logits, self._lesion)
            loss = loss + _WHOLE_IMAGE * _binary_loss(evidence, diseased)
        if self._host:
            loss = loss + _severity_error(logits, allowed, self._host, self._lesion)
        if self._scores_familiarity:
            loss = loss + _WHOLE_IMAGE * _binary_loss(_ood_score(planes), unfamiliar)
        return loss
