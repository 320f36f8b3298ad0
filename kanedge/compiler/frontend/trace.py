"""Reading any network as a graph of the compiler's operations."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from kanedge.compiler import graph as g
from kanedge.compiler.frontend import per_pixel, spatial
from kanedge.compiler.frontend.capture import capture
from kanedge.compiler.frontend.contractions import contraction
from kanedge.compiler.frontend.layout import Value, as_map
from kanedge.compiler.frontend.outputs import Logits
from kanedge.compiler.frontend.own_layers import own_layer
from kanedge.compiler.frontend.program import Node, in_order
from kanedge.compiler.frontend.tracker import ARRANGEMENTS, Tracker
from kanedge.errors import InputError
from kanedge.models.forward import normalise
from kanedge.runtime.pixels import padded_channels
from kanedge.runtime.spec import Spec

Rule = Callable[[Tracker, Node], Any]


def _rules(table: dict[str, Rule]) -> dict[str, Rule]:
    return {kind: rule for kinds, rule in table.items() for kind in kinds.split()}


_PER_PIXEL = dict.fromkeys(ARRANGEMENTS, per_pixel.arranged) | _rules(
    {
        "cat concat concatenate stack slice_scatter select_scatter copy": per_pixel.assembled,
        "linear matmul mm bmm addmm einsum sum mean": contraction,
        "index embedding gather": per_pixel.looked_up,
        "index_select": per_pixel.arranged,
        "prod amax amin logsumexp softmax _softmax": per_pixel.over_functions,
        "batch_norm _native_batch_norm_legit_no_training": per_pixel.batch_norm,
        "layer_norm": per_pixel.layer_norm,
    }
)
_SPATIAL = _rules(
    {
        "conv2d conv3d convolution": spatial.convolution,
        "conv_transpose2d conv_transpose3d": spatial.transposed,
        "im2col": spatial.unfold,
        "max_pool2d max_pool3d": spatial.max_pool,
        "avg_pool2d avg_pool3d adaptive_avg_pool2d adaptive_avg_pool3d": spatial.average_pool,
        "upsample_nearest2d upsample_nearest3d": spatial.resize,
        "upsample_bilinear2d upsample_trilinear3d": spatial.resize,
        "pixel_shuffle": spatial.pixel_shuffle,
        "pixel_unshuffle": spatial.pixel_unshuffle,
        "pad constant_pad_nd": spatial.pad,
        "group_norm instance_norm": spatial.group_norm,
    }
)


def _rule(t: Tracker, node: Node) -> Rule | None:
    if isinstance(node.target, nn.Module):
        return own_layer
    if node.kind == "mean" and spatial.takes_a_map(t, node):
        axes = sorted(axis % (t.axes + 2) for axis in node.named.get("dim") or ())
        if axes == list(range(2, t.axes + 2)) and node.args[0] in t.values:
            return spatial.channel_means
    if node.kind in _SPATIAL:
        return _SPATIAL[node.kind] if spatial.takes_a_map(t, node) else None
    return _PER_PIXEL.get(node.kind, per_pixel.pointwise if per_pixel.is_pointwise(node) else None)


def _normaliser(spec: Spec) -> dict[str, Any]:
    """Pixels to what the network takes. The offset rides on alpha, so that it folds exactly."""
    mean, std = map(torch.tensor, spec.scaling)
    offset = (g.PIXEL_QUANT.zero / 255 - mean) / std / (255 - g.PIXEL_QUANT.zero)
    weight = torch.eye(len(std), padded_channels(len(std))) / (255 * std[:, None])
    if len(std) < weight.shape[1]:  # Inputs that leave no room for alpha are centred already.
        weight[:, -1] = offset
    return {"weight": g.with_axes(weight, len(spec.size)), "bias": torch.zeros(len(std))}


def _lowered(first: Node, last: Node, spec: Spec) -> tuple[Tracker, str]:
    nodes = in_order([last])
    t = Tracker(nodes, len(spec.size))
    name = t.out.add(g.Conv, "normalise", g.PIXELS, **_normaliser(spec))
    t.values[first] = as_map(t.source(name, first.shape[1], first.shape[2:]), first.shape)
    for node in nodes:
        if node is first or not (rule := _rule(t, node)) or not (found := rule(t, node)):
            continue
        # Each user would otherwise fold its own copy of the weights.
        shared = isinstance(found, Value) and found.form.mixes and t.users[node] > 1
        t.values[node] = t.settled(found) if shared else found
    return t, t.map(last)


def _require_same(graph: g.Graph, network: nn.Module, spec: Spec) -> None:
    pixels = np.random.default_rng(0).integers(0, 256, spec.shape, np.uint8)
    expected = network(normalise(torch.tensor(pixels[None]), spec))
    if (graph.logits(pixels) - expected).norm() > 0.01 * expected.norm():
        raise InputError(
            "the captured network computes something else than the network. Look for randomness, "
            "or for state that it keeps from one call to the next."
        )


def input_shape(spec: Spec) -> tuple[int, ...]:
    return 1, spec.shape[-1], *spec.shape[:-1]


@torch.no_grad()
def trace(network: nn.Module, spec: Spec) -> g.Graph:
    """The network, with its input's scaling in front. What has no `Op` is a `FloatFallback`."""
    if not getattr(network, "compiles", True):
        raise InputError(
            "a published SAM is too large for the edge, and runs only as a checkpoint. "
            "For a bundle, use `ultrasound`, or: kanedge train --model bayes-sam"
        )
    if isinstance(network, Logits):
        t, name = _lowered(network.input, network.output, spec)
        if network.sigmoids:
            name = t.out.add(
                g.Conv, "background", name, weight=network.weight.data, bias=network.bias.data
            )
    else:
        program = capture(network, input_shape(spec))
        (last,) = program.outputs.values()
        if len(last.shape) != len(spec.size) + 2 or not spec.fits_outputs(last.shape[1]):
            raise InputError(f"a network of {spec.takes} cannot return {tuple(last.shape)}")
        t, name = _lowered(program.input, last, spec)
    needed = {name}
    for op in reversed(t.out.ops):
        needed.update(op.inputs if op.name in needed else ())
    graph = g.Graph(
        spec.shape, tuple(op for op in t.out.ops if op.name in needed), len(spec.classes)
    )
    if isinstance(network, Logits):
        _require_same(graph, network, spec)
    return graph
