"""Rescaling channels so that each makes good use of its tensor's one integer range."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from kanedge.arrays import Rgb
from kanedge.compiler import graph as g
from kanedge.compiler.passes.channels import ChannelGroup, channel_groups

_MOST_GAIN = 32


def _reach(graph: g.Graph, images: Sequence[Rgb]) -> dict[str, Tensor]:
    """Each channel's largest magnitude."""
    reach: dict[str, Tensor] = {}
    for pixels in images:
        for name, value in graph.steps(pixels):
            if not isinstance(graph.by_name.get(name), g.Basis | g.Foreign):
                others = (0, *range(2, value.dim()))
                seen = torch.maximum(value.amax(others), -value.amin(others))
                reach[name] = torch.maximum(seen, reach.get(name, seen))
    return reach


def _can_rescale(group: ChannelGroup) -> bool:
    return all(isinstance(op, g.Conv | g.Norm) for op in group.writers) and all(
        isinstance(op, g.Basis) or (isinstance(op, g.Conv) and (op.groups == 1 or op.depthwise))
        for op in group.readers
    )


def _gain(group: ChannelGroup, reach: dict[str, Tensor]) -> Tensor:
    width = torch.stack([reach[name] / (reach[name].max() + 1e-30) for name in group.tensors]).amax(
        0
    )
    gain = 1 / width.clamp(min=1 / _MOST_GAIN)
    dense = [op.weight for op in group.readers if isinstance(op, g.Conv) and op.groups == 1]
    if not dense:
        return gain
    # A dense convolution pays for a wider channel with coarser weights, so the two meet halfway.
    rows = torch.cat([weight.abs().flatten(2).amax(2) for weight in dense])
    rows = rows / (rows.amax(1, True) + 1e-30)
    use = rows.square().mean(0).sqrt()
    return gain**0.75 * (use / (use.max() + 1e-30)).clamp(min=1 / _MOST_GAIN) ** 0.25


@torch.no_grad()
def equalize(graph: g.Graph, images: Sequence[Rgb]) -> g.Graph:
    """The same function in float, with each gain undone by whatever reads the channel."""
    reach = _reach(graph, images)
    ops = dict(graph.by_name)
    for group in filter(_can_rescale, channel_groups(graph)):
        gain = _gain(group, reach)
        for op in (ops[writer.name] for writer in group.writers):
            assert isinstance(op, g.Conv | g.Norm)
            weight = op.weight * g.along(gain, 0, op.weight)
            ops[op.name] = replace(op, weight=weight, bias=op.bias * gain)
        for op in (ops[reader.name] for reader in group.readers):
            if isinstance(op, g.Basis):
                ops[op.name] = replace(op, unit=op.unit / gain)
            elif isinstance(op, g.Conv):
                undone = op.weight / g.along(gain, 0 if op.depthwise else 1, op.weight)
                ops[op.name] = replace(op, weight=undone)
        for op in (ops[name] for name in group.tensors):
            if isinstance(op, g.Excite):
                ops[op.name] = replace(op, squeeze=op.squeeze / gain)
    return graph.swapped(list(ops.values()))
