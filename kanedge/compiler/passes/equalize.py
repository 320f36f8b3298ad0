"""Cross-layer equalization: rescaling channels so that each fills its tensor's integer range."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from kanedge.arrays import Rgb
from kanedge.compiler import graph as g
from kanedge.compiler.passes.channels import ChannelGroup, channel_groups

_MOST_GAIN = 32


def _abs_max(graph: g.Graph, images: Sequence[Rgb], names: set[str]) -> dict[str, Tensor]:
    """Each channel's largest magnitude."""
    abs_max: dict[str, Tensor] = {}
    for name, value in graph.activations(images if names else ()):
        if name in names:
            rows = value.movedim(1, -1).flatten(0, -2)
            seen = torch.maximum(rows.amax(0), -rows.amin(0))
            abs_max[name] = torch.maximum(seen, abs_max.get(name, seen))
    return abs_max


def _can_rescale(group: ChannelGroup) -> bool:
    def writes(op: g.Op) -> bool:
        return isinstance(op, g.Norm) or (isinstance(op, g.Conv) and op.ceiling is None)

    def reads(op: g.Op) -> bool:
        if isinstance(op, g.Conv):
            return op.groups == 1 or op.depthwise
        return isinstance(op, g.Basis | g.GroupNorm)

    return all(map(writes, group.writers)) and all(map(reads, group.readers))


def _gain(group: ChannelGroup, abs_max: dict[str, Tensor]) -> Tensor:
    widths = [abs_max[name] / (abs_max[name].max() + 1e-30) for name in group.tensors]
    gain = 1 / torch.stack(widths).amax(0).clamp(min=1 / _MOST_GAIN)
    dense = [op.weight for op in group.readers if isinstance(op, g.Conv) and op.groups == 1]
    if not dense:
        return gain
    # A dense convolution pays for a wider channel with coarser weights, so the two meet halfway.
    rows = torch.cat([weight.abs().flatten(2).amax(2) for weight in dense])
    rows = rows / (rows.amax(1, True) + 1e-30)
    use = rows.square().mean(0).sqrt()
    return gain**0.75 * (use / (use.max() + 1e-30)).clamp(min=1 / _MOST_GAIN) ** 0.25


@torch.no_grad()
def equalize(graph: g.Graph, images: Sequence[Rgb], only: Collection[str] = ()) -> g.Graph:
    """The same function in float, with each gain undone by whatever reads the channel."""
    groups = [group for group in channel_groups(graph) if _can_rescale(group)]
    groups = [group for group in groups if not only or group.tensors.intersection(only)]
    abs_max = _abs_max(graph, images, {name for group in groups for name in group.tensors})
    ops = dict(graph.by_name)
    for group in groups:
        gain = _gain(group, abs_max)
        for op in (ops[writer.name] for writer in group.writers):
            assert isinstance(op, g.Conv | g.Norm)
            weight = op.weight * g.along(gain, 0, op.weight)
            ops[op.name] = replace(op, weight=weight, bias=op.bias * gain)
        for op in (ops[reader.name] for reader in group.readers):
            if isinstance(op, g.Basis | g.GroupNorm):
                ops[op.name] = replace(op, unit=op.unit / gain)
            elif isinstance(op, g.Conv):
                undone = op.weight / g.along(gain, 0 if op.depthwise else 1, op.weight)
                ops[op.name] = replace(op, weight=undone)
        for op in (ops[name] for name in group.tensors):
            if isinstance(op, g.Excite):
                ops[op.name] = replace(op, squeeze=op.squeeze / gain)
    return graph.swapped(list(ops.values()))
