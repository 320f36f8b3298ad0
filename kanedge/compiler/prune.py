"""Removing the channels between convolutions that matter least."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from kanedge.arrays import Rgb
from kanedge.compiler import graph as g
from kanedge.compiler.channels import ChannelGroup, channel_groups

_MULTIPLE = 8
_FEWEST = 16  # Integer kernels make this many outputs at a time, so fewer are no faster.


def _channel_statistics(graph: g.Graph, images: Sequence[Rgb]) -> dict[str, tuple[Tensor, Tensor]]:
    """Mean and standard deviation, by tensor."""
    sums: dict[str, Tensor] = {}
    for pixels in images:
        for name, value in graph.steps(pixels):
            if any(isinstance(op, g.Conv) for op in graph.readers[name]):
                powers = torch.stack([value.mean((0, 2, 3)), value.square().mean((0, 2, 3))])
                sums[name] = sums.get(name, 0) + powers / len(images)
    return {name: (s[0], (s[1] - s[0] ** 2).clamp(min=0).sqrt()) for name, s in sums.items()}


def _is_plain(group: ChannelGroup) -> bool:
    return all(isinstance(op, g.Conv) and op.groups == 1 for op in group.writers + group.readers)


@torch.no_grad()
def prune(graph: g.Graph, images: Sequence[Rgb], share: float) -> g.Graph:
    """Drop about `share` of each group's channels. What they gave on average joins the bias."""
    statistics = _channel_statistics(graph, images)
    convs = {op.name: op for op in graph.ops if isinstance(op, g.Conv)}
    for group in filter(_is_plain, channel_groups(graph, through_depthwise=True)):
        readers = [convs[op.name] for op in group.readers]
        effects = [
            op.weight.square().sum((0, 2, 3)).sqrt() * statistics[op.inputs[0]][1] for op in readers
        ]
        order = (
            torch.stack([e / (e.sum() + 1e-30) for e in effects]).sum(0).argsort(descending=True)
        )
        count = max(_FEWEST, _MULTIPLE * round(len(order) * (1 - share) / _MULTIPLE))
        kept, dropped = order[:count].sort().values, order[count:]
        for op in readers:
            average = op.weight[:, dropped].sum((2, 3)) @ statistics[op.inputs[0]][0][dropped]
            convs[op.name] = replace(op, weight=op.weight[:, kept], bias=op.bias + average)
        for op in [convs[name] for name in group.tensors if name in convs]:
            groups = len(kept) if op.depthwise else 1
            convs[op.name] = replace(op, weight=op.weight[kept], bias=op.bias[kept], groups=groups)
    return graph.swapped(list(convs.values()))
