"""Folding and reordering that save work and leave the mask as it was."""

from dataclasses import replace
from math import prod

import torch

from kanedge.compiler import graph as g


def _without(graph: g.Graph, gone: g.Op, stand_in: g.Op) -> g.Graph:
    """Drop `gone`; its readers take `stand_in`, which replaces its namesake."""
    ops = []
    for op in graph.swapped([stand_in]).ops:
        inputs = tuple(stand_in.name if name == gone.name else name for name in op.inputs)
        if op.name != gone.name:
            ops.append(replace(op, inputs=inputs))
    return replace(graph, ops=tuple(ops))


def _never_negative(graph: g.Graph, name: str) -> bool:
    if (op := graph.by_name.get(name)) is None:
        return False
    keeps_sign = isinstance(op, g.Move | g.Add | g.Concat | g.Mean | g.Excite)
    return op.ends_in_relu or (keeps_sign and all(_never_negative(graph, n) for n in op.inputs))


def _rewrite(graph: g.Graph, op: g.Op) -> g.Graph | None:
    source = graph.by_name.get(op.inputs[0])
    if source is None:
        return None
    alone = len(graph.readers[source.name]) == 1
    match source, op:
        case _, g.Relu() if _never_negative(graph, source.name):
            return _without(graph, op, source)
        case g.Conv() | g.Add(), g.Relu() if alone:
            return _without(graph, op, replace(source, relu=True))
        case g.Conv(relu=False), g.Conv(depthwise=True, pointwise=True) if alone:
            gain = op.weight.flatten()
            weight = source.weight * g.along(gain, 0, source.weight)
            bias = source.bias * gain + op.bias
            return _without(graph, op, replace(source, weight=weight, bias=bias, relu=op.relu))
        case g.Conv(inputs=(g.PIXELS,), pointwise=True, relu=False, groups=1), g.Conv(groups=1) if (
            not source.bias.any()
        ):
            weight = torch.einsum("oi...,ip->op...", op.weight, source.weight.flatten(1))
            folded = graph.swapped([replace(op, weight=weight, inputs=source.inputs)])
            return _without(folded, source, folded.by_name[op.name]) if alone else folded
        case g.MaxPool(), g.Relu() if alone:
            return _exchanged(graph, source, op)
        case g.Resize(), g.Conv(pointwise=True, relu=False, groups=1) if alone and (
            op.weight.shape[0] <= op.weight.shape[1]
        ):
            return _exchanged(graph, source, op)
        case _, g.Resize(mode="bilinear") if op is graph.ops[-1] and not op.align_corners:
            # The runtime resizes logits this way itself, straight to the size that is wanted.
            return replace(graph, ops=graph.ops[:-1])
    return None


def _exchanged(graph: g.Graph, first: g.Op, second: g.Op) -> g.Graph:
    earlier = replace(second, name=first.name, inputs=first.inputs)
    return graph.swapped([earlier, replace(first, name=second.name, inputs=second.inputs)])


def _centre_logits(graph: g.Graph) -> g.Graph:
    """Only differences between classes matter, and they need a narrower range than the logits."""
    op, per_plane = graph.ops[-1], 1
    while isinstance(op, g.Shuffle | g.Resize) and len(graph.readers[op.inputs[0]]) == 1:
        per_plane *= prod(op.factors) if isinstance(op, g.Shuffle) else 1
        op = graph.by_name[op.inputs[0]]
    if not graph.classes or not isinstance(op, g.Conv) or op.relu or op.groups != 1:
        return graph
    weight, bias = op.weight.clone(), op.bias.clone()
    for values in (weight, bias):
        logits = values.unflatten(0, (-1, per_plane))[: graph.classes]
        logits -= logits.mean(0)
    return replace(graph.swapped([replace(op, weight=weight, bias=bias)]), centred=True)


def simplify(graph: g.Graph) -> g.Graph:
    while changed := next(filter(None, (_rewrite(graph, op) for op in graph.ops)), None):
        graph = changed
    return _centre_logits(graph)
