"""Rules for `kanedge.layers`, which the compiler knows by their class."""

import torch

from kanedge import layers
from kanedge.compiler import graph as g
from kanedge.compiler.frontend.builder import sides_of
from kanedge.compiler.frontend.layout import Value
from kanedge.compiler.frontend.program import Node
from kanedge.compiler.frontend.tracker import Tracker, label


def _kan(t: Tracker, node: Node, layer: layers.KANLayer) -> Value:
    value, weight = t.with_rows_on(node.args[0], [1]), layer.weight.data
    given, name = t.out.written(value.form), t.out.unique(label(node))
    given = t.out.add(
        g.Basis, f"{name}_basis", given, layer=layer, unit=torch.ones(weight.shape[2])
    )
    mixing, bias = g.with_axes(weight.flatten(1), t.axes), torch.zeros(len(weight))
    t.out.ops.append(g.Conv(name=name, inputs=(given,), weight=mixing, bias=bias))
    return Value(t.source(name, len(weight), sides_of(value.form)), node.shape, value.place)


def _excite(t: Tracker, node: Node, layer: layers.SqueezeExcite) -> Value:
    given = t.map(node.args[0])
    return t.result(
        node,
        g.Excite,
        given,
        t.out.add(g.Mean, f"{label(node)}_means", given),
        squeeze=layer.squeeze.weight.data,
        squeeze_bias=layer.squeeze.bias.data,
        excite=layer.excite.weight.data,
        excite_bias=layer.excite.bias.data,
    )


def own_layer(t: Tracker, node: Node) -> Value | None:
    layer, maps = node.target, all(map(t.is_map, (*node.args, node)))
    switches = isinstance(layer, layers.CoarseToFineKAN)
    if isinstance(layer, layers.KANLayer) and (maps or not switches):
        return _kan(t, node, layer)
    match layer if maps else None:
        case layers.ChannelNorm(weight=weight, bias=bias, eps=eps) if bias is not None:
            fields = {"weight": weight.data, "bias": bias.data, "eps": eps}
            return t.result(node, g.Norm, t.map(node.args[0]), **fields)
        case layers.Fusion(logit=logit) if node.args[0].shape == node.args[1].shape:
            share = float(logit.sigmoid())
            return t.result(node, g.Add, *map(t.map, node.args), shares=(share, 1 - share))
        case layers.Shuffle(factors=factors):
            return t.result(node, g.Shuffle, t.map(node.args[0]), factors=factors)
        case layers.Reshape():
            return t.result(node, g.Reshape, t.map(node.args[0]), shape=tuple(node.shape))
        case layers.SqueezeExcite() as excite:
            return _excite(t, node, excite)
    return None
