"""Folding and reordering that save work and leave the mask as it was."""

from dataclasses import replace
from math import prod

import torch

from kanedge.compiler import graph as g

_LANES = 16  # Integer kernels make this many outputs at a time, so fewer are no faster.


def _without(graph: g.Graph, gone: g.Op, stand_in: g.Op) -> g.Graph:
    """Drop `gone`; its readers take `stand_in`, which replaces its namesake."""
    readers = [
        replace(op, inputs=tuple(stand_in.name if n == gone.name else n for n in op.inputs))
        for op in graph.readers[gone.name]
    ]
    ops = graph.swapped([*readers, stand_in]).ops
    return replace(graph, ops=tuple(op for op in ops if op.name != gone.name))


def _bypassing(graph: g.Graph, source: g.Op, op: g.Op) -> g.Graph:
    """`op` no longer reads `source`, which goes if nothing else does."""
    graph = graph.swapped([replace(op, inputs=source.inputs)])
    return graph if graph.readers[source.name] else _without(graph, source, graph.by_name[op.name])


def _never_negative(graph: g.Graph, name: str) -> bool:
    if (op := graph.by_name.get(name)) is None:
        return False
    keeps_sign = isinstance(op, g.Move | g.Add | g.Concat | g.Mean | g.Excite)
    return op.ends_in_relu or (keeps_sign and all(_never_negative(graph, n) for n in op.inputs))


def _composed(first: g.Conv, second: g.Conv) -> g.Conv:
    """The second is pointwise."""
    mixing = second.weight.flatten(1)
    if second.depthwise:
        weight, bias = first.weight * g.along(mixing, 0, first.weight), first.bias * mixing[:, 0]
    else:
        weight, bias = torch.einsum("po,oi...->pi...", mixing, first.weight), mixing @ first.bias
    bias = bias + second.bias
    return replace(first, weight=weight, bias=bias, relu=second.relu, ceiling=second.ceiling)


def _folded(graph: g.Graph, source: g.Op, op: g.Op) -> g.Graph | None:
    """Two operations as one."""
    alone = len(graph.readers[source.name]) == 1
    match source, op:
        case _, g.Relu() if _never_negative(graph, source.name):
            return _without(graph, op, source)
        case g.Conv() | g.Add(), g.Relu() if alone:
            return _without(graph, op, replace(source, relu=True))
        case g.Conv(), g.Activation(kind="ReLU6") if alone:
            return _without(graph, op, replace(source, relu=True, ceiling=6.0))
        case g.Conv(relu=False), g.Conv(depthwise=True, pointwise=True) if alone:
            return _without(graph, op, _composed(source, op))
        case g.Conv(inputs=(g.PIXELS,), pointwise=True, relu=False, groups=1), g.Conv(groups=1) if (
            not source.bias.any()
        ):
            weight = torch.einsum("oi...,ip->op...", op.weight, source.weight.flatten(1))
            return _bypassing(graph, source, replace(op, weight=weight))
        case g.Conv(relu=False, groups=1), g.Conv(pointwise=True, groups=1) if alone and (
            len(op.weight) <= max(len(source.weight), _LANES)
        ):
            return _without(graph, op, _composed(source, op))
        case g.Conv(groups=1), g.Pick() if _only_parts_are_read(graph, source):
            weight, bias = source.weight[list(op.channels)], source.bias[list(op.channels)]
            return _bypassing(
                graph, source, replace(source, name=op.name, weight=weight, bias=bias)
            )
        case g.Pad(mode="constant", pads=pads), g.Conv() if pads[::2] == pads[1::2]:
            padding = tuple(a + b for a, b in zip(op.padding, pads[::-2], strict=True))
            return _bypassing(graph, source, replace(op, padding=padding))
    return None


def _only_parts_are_read(graph: g.Graph, op: g.Conv) -> bool:
    if op.inputs == (g.PIXELS,) and op.pointwise:
        return True  # The input's scaling, which will fold into each reader.
    parts = [r.channels for r in graph.readers[op.name] if isinstance(r, g.Pick)]
    apart = len(parts) == len(graph.readers[op.name]) and sum(map(len, parts)) <= len(op.weight)
    return apart and not isinstance(graph.by_name.get(op.inputs[0]), g.Basis)


def _reordered(graph: g.Graph, source: g.Op, op: g.Op) -> g.Graph | None:
    """The second before the first, where it then does less work or can be folded."""
    match source, op:
        case g.MaxPool() | g.Shuffle(), g.Relu():
            return _exchanged(graph, source, op)
        case g.Shuffle(by_pixel=True), g.Conv(depthwise=True, pointwise=True):
            rows = torch.arange(op.groups).repeat(prod(source.factors))
            wide = replace(op, weight=op.weight[rows], bias=op.bias[rows], groups=len(rows))
            return _exchanged(graph, source, wide)
        case g.Resize(), g.Conv(pointwise=True, groups=1) if len(op.weight) <= max(
            op.weight.shape[1], _LANES
        ) and (source.mode == "nearest" or not op.relu):
            return _exchanged(graph, source, op)
    return None


def _rewrite(graph: g.Graph, op: g.Op) -> g.Graph | None:
    source = graph.by_name.get(op.inputs[0])
    if source is None:
        return None
    if (
        op is graph.ops[-1]
        and isinstance(op, g.Resize)
        and op.mode == "bilinear"
        and not op.align_corners
    ):
        # The runtime resizes logits this way itself, straight to the size that is wanted.
        return replace(graph, ops=graph.ops[:-1])
    alone = len(graph.readers[source.name]) == 1
    return _folded(graph, source, op) or (_reordered(graph, source, op) if alone else None)


def _exchanged(graph: g.Graph, first: g.Op, second: g.Op) -> g.Graph:
    """Each keeps its name."""
    later = replace(first, inputs=(second.name,))
    rest = _without(graph, second, later).ops
    pair = replace(second, inputs=first.inputs), later
    return replace(graph, ops=tuple(new for op in rest for new in (pair if op is later else [op])))


def _centre_logits(graph: g.Graph) -> g.Graph:
    """Only differences between classes matter, and they need a narrower range than the logits."""
    op, per_plane = graph.ops[-1], 1
    while isinstance(op, g.Shuffle | g.Resize) and len(graph.readers[op.inputs[0]]) == 1:
        if isinstance(op, g.Shuffle) and op.by_pixel:
            return graph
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
