"""Structured pruning: removing the channels between convolutions that matter least."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from kanedge.arrays import Rgb, subsample
from kanedge.compiler import graph as g
from kanedge.compiler.passes.channels import ChannelGroup, channel_groups
from kanedge.compiler.passes.finetune import finetune
from kanedge.compiler.targets.onnxruntime import OnnxRuntimeTarget
from kanedge.compiler.validation.validator import Validator
from kanedge.progress import say

_SHARES, _IMAGES = (0.5, 0.25, 0.125), 32
_BUDGET, _HOPELESS = 0.7, 4  # tolerance ratios
_MULTIPLE, _RIDGE = 8, 1e-3
_FEWEST = 16  # Integer kernels make this many outputs at a time, so fewer are no faster.


def _channel_moments(graph: g.Graph, images: Sequence[Rgb]) -> dict[str, tuple[Tensor, Tensor]]:
    """Mean and covariance of the channels, for each tensor that a dense convolution reads."""
    sums: dict[str, Tensor] = {}
    for name, value in graph.activations(images):
        if any(isinstance(op, g.Conv) and op.groups == 1 for op in graph.readers[name]):
            x = F.pad(value.flatten(2)[0], (0, 0, 0, 1), value=1)
            sums[name] = sums.get(name, 0) + (x @ x.T).double() / (x.shape[1] * len(images))
    moments = {}
    for name, total in sums.items():
        mean = total[-1, :-1]
        covariance = total[:-1, :-1] - mean.outer(mean)
        ridge = _RIDGE * covariance.diagonal() + 1e-6 * total.diagonal()[:-1].mean() + 1e-30
        moments[name] = mean, covariance + ridge.diag()
    return moments


def _is_plain(graph: g.Graph, group: ChannelGroup) -> bool:
    gated = any(isinstance(graph.by_name[name], g.Excite) for name in group.tensors)
    ends = group.writers + group.readers
    return not gated and all(isinstance(op, g.Conv) and op.groups == 1 for op in ends)


def _least_missed(readers: list[g.Conv], covariances: list[Tensor], count: int) -> Tensor:
    """Which channels to keep. One at a time, drop the one that the others best stand in for."""
    uses = [op.weight.square().flatten(2).sum((0, 2)).double() for op in readers]
    uses = [use / (use @ s.diagonal() + 1e-300) for use, s in zip(uses, covariances, strict=True)]
    inverses = torch.linalg.inv(torch.stack(covariances))
    kept = torch.ones(len(uses[0]), dtype=torch.bool)
    while kept.sum() > count:
        loss = (torch.stack(uses) / inverses.diagonal(0, 1, 2)).sum(0)
        worst = int(loss.where(kept, torch.inf).argmin())
        column = inverses[:, :, worst, None]
        inverses, kept[worst] = inverses - column @ column.mT / column[:, worst, None], False
    return kept


@torch.no_grad()
def prune(graph: g.Graph, images: Sequence[Rgb], share: float) -> g.Graph:
    """Drop about `share` of each group's channels. Readers get their best guess from the rest."""
    moments = _channel_moments(graph, images)
    convs = {op.name: op for op in graph.ops if isinstance(op, g.Conv)}
    for group in filter(partial(_is_plain, graph), channel_groups(graph, through_depthwise=True)):
        readers = [convs[op.name] for op in group.readers]
        wanted = readers[0].weight.shape[1] * (1 - share)
        count = max(_FEWEST, _MULTIPLE * round(wanted / _MULTIPLE))
        kept = _least_missed(readers, [moments[op.inputs[0]][1] for op in readers], count)
        for op in readers:
            mean, covariance = moments[op.inputs[0]]
            guess = torch.linalg.solve(covariance[kept][:, kept], covariance[kept][:, ~kept])
            dropped, offset = op.weight[:, ~kept], mean[~kept] - mean[kept] @ guess
            weight = op.weight[:, kept] + torch.einsum("od...,kd->ok...", dropped, guess.float())
            bias = op.bias + dropped.flatten(2).sum(2) @ offset.float()
            convs[op.name] = replace(op, weight=weight, bias=bias)
        for op in [convs[name] for name in group.tensors if name in convs]:
            groups = int(kept.sum()) if op.depthwise else 1
            convs[op.name] = replace(op, weight=op.weight[kept], bias=op.bias[kept], groups=groups)
    return graph.swapped(list(convs.values()))


def prune_within_limits(
    graph: g.Graph, images: Sequence[Rgb], validator: Validator
) -> tuple[g.Graph, list[str]]:
    """The most pruning that leaves some of the gate's limits for rounding, and a note on it."""

    def ratio(pruned: g.Graph) -> float:
        return validator.ratio(validator.evaluate(OnnxRuntimeTarget("fp32"), pruned).scores)

    for share in _SHARES:
        smaller = prune(graph, subsample(images, _IMAGES), share)
        if smaller.multiply_adds() == graph.multiply_adds():
            break
        say(f"Pruning {share:.0%} of the channels")
        if (before := ratio(smaller)) > _HOPELESS:
            continue
        after = ratio(tuned := finetune(smaller, graph, validator.model.spec, images))
        if min(before, after) <= _BUDGET:
            note = f"pruned {share:.0%} of the channels between convolutions"
            return tuned if after < before else smaller, [note]
    return graph, ["not pruned: no amount of pruning stayed well within the gate"]
