"""Reading any traceable torch network as a graph of the compiler's operations."""

import copy
import operator
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional as F

from kanedge import layers
from kanedge.compiler import graph as g
from kanedge.errors import InputError
from kanedge.runtime.pixels import padded_channels
from kanedge.runtime.spec import Spec

_RELU = (F.relu, F.relu_, torch.relu, torch.relu_, "relu", "relu_")
_ADD = (operator.add, operator.iadd, torch.add, "add")
_UNCHANGED = (nn.Identity, nn.Dropout, nn.Dropout2d, nn.Dropout3d)
_OURS = tuple(kind for kind in vars(layers).values() if isinstance(kind, type))


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, _OURS) or super().is_leaf_module(module, name)


def _holds_tensors(value: Any) -> bool:
    nested = isinstance(value, tuple | list)
    return any(map(_holds_tensors, value)) if nested else isinstance(value, Tensor)


class _Reader:
    def __init__(self, traced: fx.GraphModule, values: dict[fx.Node, Any], axes: int) -> None:
        self._traced, self._values, self._axes = traced, values, axes
        self.names: dict[fx.Node, str] = {}
        """The tensor that stands for each node that depends on the pixels' values."""

    def read(self, node: fx.Node) -> list[g.Op]:
        if not isinstance(self._values[node], Tensor) or not self._depends_on_pixels(node):
            return []
        module = self._traced.get_submodule(str(node.target)) if node.op == "call_module" else None
        inputs = tuple(self.names[n] for n in node.all_input_nodes if n in self.names)
        if isinstance(module, _UNCHANGED) or node.target == "contiguous":
            self.names[node] = inputs[0]
            return []
        tensors = [n for n in node.all_input_nodes if _holds_tensors(self._values[n])]
        plain = all(n in self.names and self._values[n].dim() == self._axes + 2 for n in tensors)
        ops = None
        if plain and self._values[node].dim() == self._axes + 2:
            where: dict[str, Any] = {"name": node.name, "inputs": inputs}
            ops = self._call(node, where) if module is None else self._layer(node, module, where)
        ops = ops or [self._fallback(node, module)]
        # An in-place operation returns its input, which from here on has the new values too.
        changed = [other for other in self.names if self._values[other] is self._values[node]]
        self.names |= dict.fromkeys([node, *changed], node.name)
        return ops

    def _depends_on_pixels(self, node: fx.Node) -> bool:
        return any(
            n in self.names or (_holds_tensors(self._values[n]) and self._depends_on_pixels(n))
            for n in node.all_input_nodes
        )

    def _resize(self, node: fx.Node, mode: str, corners: Any, where: dict[str, Any]) -> list[g.Op]:
        before, after = self._values[node.all_input_nodes[0]].shape, self._values[node].shape
        # With a fractional factor, torch samples by the factor and not by the sizes.
        whole = not any(new % old for new, old in zip(after, before, strict=True))
        if mode not in ("nearest", "bilinear", "trilinear") or not whole:
            return []
        return [g.Resize(sides=tuple(after[2:]), mode=mode, align_corners=corners, **where)]

    def _max_pool(self, where: dict[str, Any], kernel: Any, stride: Any, pad: Any) -> list[g.Op]:
        kernel, stride, pad = (
            tuple(value) if isinstance(value, tuple | list) else (value,) * self._axes
            for value in (kernel, stride or kernel, pad)
        )
        return [g.MaxPool(kernel=kernel, stride=stride, padding=pad, **where)]

    def _layer(self, node: fx.Node, layer: nn.Module, where: dict[str, Any]) -> list[g.Op]:
        match layer:
            case nn.Conv2d() | nn.Conv3d() if type(layer) in (nn.Conv2d, nn.Conv3d):
                return _conv(layer, where)
            case nn.BatchNorm2d() | nn.BatchNorm3d() if layer.track_running_stats:
                return [_batch_norm(layer, self._axes, where)]
            case layers.KANLayer():
                name, weight = f"{node.name}_basis", layer.weight.detach()
                unit, bias = torch.ones(weight.shape[2]), torch.zeros(len(weight))
                mixing = g.with_axes(weight.flatten(1), self._axes)
                conv = g.Conv(name=node.name, inputs=(name,), weight=mixing, bias=bias)
                return [g.Basis(name=name, inputs=where["inputs"], layer=layer, unit=unit), conv]
            case nn.ReLU():
                return [g.Relu(**where)]
            case layers.ChannelNorm() if layer.bias is not None:
                weight, bias = layer.weight.data, layer.bias.data
                return [g.Norm(weight=weight, bias=bias, eps=layer.eps, **where)]
            case layers.Fusion() if len(node.args) == len(where["inputs"]) == 2:
                share = float(layer.logit.sigmoid())
                return [g.Add(shares=(share, 1 - share), **where)]
            case nn.MaxPool2d() | nn.MaxPool3d() if not layer.ceil_mode and layer.dilation == 1:
                return self._max_pool(where, layer.kernel_size, layer.stride, layer.padding)
            case nn.Upsample():
                return self._resize(node, layer.mode, layer.align_corners, where)
            case nn.PixelShuffle():
                return [g.Shuffle(factors=(layer.upscale_factor,) * 2, **where)]
            case layers.Shuffle():
                return [g.Shuffle(factors=layer.factors, **where)]
            case layers.Reshape():
                return [g.Reshape(shape=tuple(self._values[node].shape), **where)]
            case layers.Channels():
                picked = torch.eye(self._values[node.all_input_nodes[0]].shape[1])
                picked = g.with_axes(picked[layer.start : layer.stop], self._axes)
                return [g.Conv(weight=picked, bias=torch.zeros(len(picked)), **where)]
            case layers.SqueezeExcite():
                return _excite(layer, node.name, where["inputs"][0])
        return []

    def _call(self, node: fx.Node, where: dict[str, Any]) -> list[g.Op]:
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), self._values.__getitem__)
        if node.target in _RELU:
            return [g.Relu(**where)]
        if node.target in _ADD and len(where["inputs"]) == 2 and not kwargs:
            return [g.Add(**where)] if args[0].shape == args[1].shape else []  # type: ignore[union-attr]
        if node.target is torch.cat and (args[1:] == (1,) or kwargs == {"dim": 1}):
            return [g.Concat(**where)] if len(args[0]) == len(where["inputs"]) else []  # type: ignore[arg-type]
        if node.target is F.interpolate and not kwargs.get("antialias") and len(args) == 1:
            return self._resize(node, str(kwargs["mode"]), kwargs["align_corners"], where)
        if node.target is F.max_pool2d and not kwargs["ceil_mode"] and kwargs["dilation"] == 1:
            return self._max_pool(where, args[1], kwargs["stride"], kwargs["padding"])
        return []

    def _fallback(self, node: fx.Node, module: nn.Module | None) -> g.Op:
        """The node as a module of its own, with the constants and tuples that it reads."""
        subgraph, inputs = fx.Graph(), []
        copies: dict[fx.Node, Any] = {}

        def bring(other: fx.Node) -> Any:
            if other in copies:
                return copies[other]
            if other in self.names:
                inputs.append(self.names[other])
                with subgraph.inserting_before(None):
                    copies[other] = subgraph.placeholder(other.name)
            elif _holds_tensors(self._values[other]):
                copies[other] = subgraph.node_copy(other, bring)
            else:
                copies[other] = self._values[other]
            return copies[other]

        subgraph.output(subgraph.node_copy(node, bring))
        kind = getattr(node.target if module is None else type(module), "__name__", node.target)
        alone, sources = fx.GraphModule(self._traced, subgraph).eval(), tuple(inputs[::-1])
        return g.FloatFallback(name=node.name, inputs=sources, module=alone, kind=str(kind))


def _excite(layer: layers.SqueezeExcite, name: str, source: str) -> list[g.Op]:
    means = g.Mean(name=f"{name}_means", inputs=(source,))
    scaled = g.Excite(
        name=name,
        inputs=(source, means.name),
        squeeze=layer.squeeze.weight.data,
        squeeze_bias=layer.squeeze.bias.data,
        excite=layer.excite.weight.data,
        excite_bias=layer.excite.bias.data,
    )
    return [means, scaled]


def _conv(layer: nn.Conv2d | nn.Conv3d, where: dict[str, Any]) -> list[g.Op]:
    pads = layer._reversed_padding_repeated_twice[::-1]
    if pads[::2] != pads[1::2] or layer.padding_mode != "zeros":
        return []
    bias = torch.zeros(layer.out_channels) if layer.bias is None else layer.bias.data
    where = where | {"stride": layer.stride, "dilation": layer.dilation, "groups": layer.groups}
    return [g.Conv(weight=layer.weight.data, bias=bias, padding=tuple(pads[::2]), **where)]


def _batch_norm(layer: nn.BatchNorm2d | nn.BatchNorm3d, axes: int, where: dict[str, Any]) -> g.Conv:
    assert layer.running_mean is not None and layer.running_var is not None
    gain = (layer.running_var + layer.eps).rsqrt() * (layer.weight.data if layer.affine else 1)
    bias = (layer.bias.data if layer.affine else 0) - layer.running_mean * gain
    return g.Conv(weight=g.with_axes(gain, axes + 1), bias=bias, groups=len(gain), **where)


def _normaliser(spec: Spec, name: str) -> g.Conv:
    """Pixels to what the network takes. The offset rides on alpha, so that it folds exactly."""
    mean, std = map(torch.tensor, spec.scaling)
    offset = (g.PIXEL_QUANT.zero / 255 - mean) / std / (255 - g.PIXEL_QUANT.zero)
    weight = torch.eye(len(std), padded_channels(len(std))) / (255 * std[:, None])
    if len(std) < weight.shape[1]:  # Inputs that leave no room for alpha are centred already.
        weight[:, -1] = offset
    weight = g.with_axes(weight, len(spec.size))
    return g.Conv(name=name, inputs=(g.PIXELS,), weight=weight, bias=torch.zeros(len(std)))


@torch.no_grad()
def trace(network: nn.Module, spec: Spec) -> g.Graph:
    """The network, with its input's scaling in front. What has no `Op` is a `FloatFallback`."""
    if not getattr(network, "compiles", True):
        raise InputError(
            "a published SAM is too large for the edge, and runs only as a checkpoint. "
            "For a bundle, use `ultrasound`, or: kanedge train --model bayes-sam"
        )
    network = copy.deepcopy(network).cpu().float().eval().requires_grad_(False)
    try:
        traced = fx.GraphModule(network, _Tracer().trace(network))
        recorder = fx.Interpreter(traced, garbage_collect_values=False)  # It keeps every value.
        recorder.extra_traceback = False
        probe = torch.randn(1, *spec.shape, generator=torch.Generator().manual_seed(0))
        probe = probe.movedim(-1, 1).contiguous()
        logits, eager = recorder.run(probe.clone()), network(probe)
    except Exception as error:  # It runs the user's own code.
        raise InputError(f"the network cannot be traced on one RGB image: {error}") from None
    planes = logits.shape[1] if isinstance(logits, Tensor) and logits.dim() == probe.dim() else 0
    if not spec.fits_outputs(planes):
        raise InputError(
            f"the network must return one tensor of logits, (1, {len(spec.classes)}, H, W) for "
            f"the classes {', '.join(spec.classes)}"
        )
    if not torch.allclose(logits, eager, rtol=1e-3, atol=1e-5, equal_nan=True):
        raise InputError(
            "the network's trace computes something else than the network. Look for randomness, "
            "or for `a += b` on a tensor that is also used under another name."
        )
    first, *nodes, last = traced.graph.nodes
    reader = _Reader(traced, recorder.env, len(spec.size))
    reader.names[first] = "normalise"
    ops = [_normaliser(spec, "normalise"), *(op for node in nodes for op in reader.read(node))]
    needed = {reader.names[last.all_input_nodes[0]]}
    for op in reversed(ops):
        needed.update(op.inputs if op.name in needed else ())
    return g.Graph(spec.shape, tuple(op for op in ops if op.name in needed), len(spec.classes))
