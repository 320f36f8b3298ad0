"""An integer graph made symmetric, because TensorRT takes no zero points. It needs no images."""

from dataclasses import replace
from typing import TypeGuard

import torch

from kanedge.compiler import graph as g
from kanedge.compiler.quantization.calibrate import Histogram
from kanedge.compiler.targets.tensorrt.ramps import as_ramps

_MIDDLE = 128
"""uint8 with this zero point is int8 with none."""


def _flow(graph: g.Graph, op: g.Op) -> tuple[list[g.Op], list[g.Op | None]]:
    """The operations that are quantized as this one is, and what reads them. None is the output."""
    sharing: list[g.Op] = [op]
    users: list[g.Op | None] = [] if graph.readers[op.name] else [None]
    for reader in graph.readers[op.name]:
        more = _flow(graph, reader) if isinstance(reader, g.Move) else ([], [reader])
        sharing += more[0]
        users += more[1]
    return sharing, users


def _takes_shift(op: g.Op | None) -> bool:
    """Padding would add zeros that are not shifted."""
    if isinstance(op, g.Basis):
        return op.table is not None
    return isinstance(op, g.Conv) and not any(op.padding)


def _may_shift(op: g.Op, sharing: list[g.Op]) -> TypeGuard[g.Conv | g.Norm]:
    padded = any(isinstance(other, g.Pad) and other.mode == "constant" for other in sharing)
    return isinstance(op, g.Conv | g.Norm) and not padded


def _fuses_with_add(graph: g.Graph, op: g.Op) -> bool:
    """TensorRT adds inside a convolution if only the other term is quantized."""

    def may(name: str, add: g.Op) -> bool:
        conv = graph.by_name.get(name)
        plain = isinstance(conv, g.Conv) and conv.groups == 1 and not conv.relu
        return plain and graph.readers[name] == [add]

    add = next(iter(graph.readers[op.name]), None)
    if not isinstance(add, g.Add) or add.shares != (1.0, 1.0):
        return False
    # The later one, because the other term must be ready when it runs.
    return [o for o in graph.ops if o.name in add.inputs and may(o.name, add)][-1:] == [op]


def _with_bias_moved(op: g.Conv, shift: float) -> g.Conv:
    return replace(op, bias=op.bias + shift * op.rounded_weight().flatten(1).sum(1))


@torch.no_grad()
def symmetric(graph: g.Graph, histograms: dict[str, Histogram], loss: float) -> g.Graph:
    """`loss` is the share of each KAN layer's variance that its ramps may lose."""
    ops, shifts = dict(graph.by_name), dict.fromkeys([g.PIXELS, *graph.by_name], 0.0)
    for op in graph.ops:
        if op.quant is None or isinstance(op, g.Move | g.Basis):
            continue
        sharing, users = _flow(graph, op)
        scale, zero, shift = op.quant.scale, op.quant.zero, 0.0
        wider = max(zero / 128, (255 - zero) / 127)
        quant: g.QuantParams | None = g.QuantParams(scale * wider, _MIDDLE)
        dense = not isinstance(op, g.Conv) or op.groups == 1
        in_float = all(user is None or user.always_float for user in users)
        if (dense and in_float) or _fuses_with_add(graph, op) or graph.feeds_activation(op):
            quant = None
        elif _may_shift(op, sharing) and all(map(_takes_shift, users)):
            # Biases can centre the range, which keeps all 8 bits. Its lower end is then the ReLU.
            quant, shift = g.QuantParams(scale, _MIDDLE), (_MIDDLE - zero) * scale
            ops[op.name] = replace(op, bias=op.bias - shift)
            if isinstance(op, g.Conv):
                ceiling = None if op.ceiling is None else op.ceiling - shift
                ops[op.name] = replace(op, bias=op.bias - shift, relu=False, ceiling=ceiling)
        for other in sharing:
            ops[other.name], shifts[other.name] = replace(ops[other.name], quant=quant), shift

    for op in list(ops.values()):
        shift = shifts[op.inputs[0]]
        if isinstance(op, g.Conv) and shift:
            ops[op.name] = _with_bias_moved(op, shift)
        elif isinstance(op, g.Basis) and op.table is not None:
            mixing = ops[graph.readers[op.name][0].name]
            assert isinstance(mixing, g.Conv)
            histogram = histograms[op.inputs[0]]
            ops[op.name], ops[mixing.name] = as_ramps(op, mixing, histogram, shift, loss)
    return graph.swapped(list(ops.values()))
