"""Rules for calls that look at a pixel's neighbours. Each gives None where it does not apply."""

from itertools import product
from math import prod
from typing import Any

import torch

from kanedge.compiler import graph as g
from kanedge.compiler.frontend.forms import Form, Window, elementwise
from kanedge.compiler.frontend.layout import Value, as_map, counting
from kanedge.compiler.frontend.program import Node, aten, call
from kanedge.compiler.frontend.tracker import Tracker, label


def _each(t: Tracker, value: Any) -> tuple[int, ...]:
    values = tuple(value) if isinstance(value, list | tuple) else (value,)
    return values * t.axes if len(values) == 1 else values


def takes_a_map(t: Tracker, node: Node) -> bool:
    """A float region's single pixel, such as a squeeze-and-excitation's, stays in float."""
    given = node.args[0]
    if node.inputs != [given] or not t.is_map(given) or not given.like.is_floating_point():
        return False
    return given.shape[2:].numel() > 1 or not t.value(given).form.source.in_float


def _unwindowed(t: Tracker, node: Node) -> Form:
    """The map's form, each row a function of one channel at the same pixel."""
    if node in t.values:
        t.unmixed(node)
    value, sides = t.with_rows_on(node, [1], True), tuple(node.shape[2:])
    if value.form.window or value.form.source.sides != sides:
        value = t.settled(value, sides)
    return value.form


def convolution(t: Tracker, node: Node) -> Value | None:
    named, given = node.named, node.args[0]
    if named.get("transposed"):
        return transposed(t, node)
    weight, groups = named["weight"], named["groups"]
    bias = torch.zeros(len(weight)) if named["bias"] is None else named["bias"]
    stride, dilation, padding = (
        _each(t, named["stride"]),
        _each(t, named["dilation"]),
        named["padding"],
    )
    if isinstance(padding, str):
        spans = [
            (k - 1) * d * (padding == "same")
            for k, d in zip(weight.shape[2:], dilation, strict=True)
        ]
        if any(span % 2 for span in spans):
            return None
        padding = [span // 2 for span in spans]
    padding, form = _each(t, padding), _unwindowed(t, given)
    if groups > 1 and not form.expands:
        geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        return t.result(node, g.Conv, t.out.written(form), weight=weight, bias=bias, **geometry)
    if {*weight.shape[2:], *stride} != {1} or any(padding):
        if any(padding) and form.bias.any():  # The padding's zeros take the place of that too.
            form = elementwise(None, [form], [torch.float32]) or form
        form = form.through(Window(tuple(weight.shape[2:]), stride, padding, dilation, False))
    rows = torch.arange(len(form)).view(groups, -1).repeat_interleave(len(weight) // groups, 0)
    form = form.combined(rows, weight.flatten(1), node.layer).affine(1, bias)
    return as_map(form, node.shape)


def unfold(t: Tracker, node: Node) -> Value:
    form = _unwindowed(t, node.args[0])
    if not form.is_linear or form.bias.any():  # It is these values that are padded with zeros.
        form = t.settled(as_map(form, node.args[0].shape)).form
    keys = "kernel_size", "stride", "padding", "dilation"
    kernel, stride, padding, dilation = (_each(t, node.named[key]) for key in keys)
    window = Window(kernel, stride, padding, dilation, pads_input=True)
    return Value(form.through(window), node.shape, counting(node.shape, [2]))


def transposed(t: Tracker, node: Node) -> Value | None:
    """As a plain convolution that gives each phase of the output, and a shuffle."""
    named, given = node.named, node.args[0]
    weight, stride, padding = named["weight"], _each(t, named["stride"]), _each(t, named["padding"])
    grown = tuple(side * s for side, s in zip(given.shape[2:], stride, strict=True))
    if named["groups"] > 1 or set(_each(t, named["dilation"])) != {1} or grown != node.shape[2:]:
        return None
    # Tap k moves input i to output i * s + k - p: that is `phase` of the cell at `i + cells`.
    moves = [
        [divmod(k - p, s) for k in range(n)]
        for n, s, p in zip(weight.shape[2:], stride, padding, strict=True)
    ]
    reach = [max(abs(cells) for cells, _ in axis) for axis in moves]
    plain = torch.zeros(*stride, weight.shape[1], len(weight), *(2 * r + 1 for r in reach))
    for tap in product(*map(range, weight.shape[2:])):
        cells, phase = zip(*(axis[k] for axis, k in zip(moves, tap, strict=True)), strict=True)
        at = (r - cell for r, cell in zip(reach, cells, strict=True))
        plain[(*phase, ..., *at)] = weight[(..., *tap)].T
    bias = torch.zeros(weight.shape[1]) if named["bias"] is None else named["bias"]
    fields = {"weight": plain.flatten(0, t.axes), "bias": bias.repeat(prod(stride))}
    name = t.out.add(g.Conv, label(node), t.map(given), padding=tuple(reach), **fields)
    return t.result(node, g.Shuffle, name, factors=stride, by_pixel=True)


def _pooling(t: Tracker, node: Node) -> tuple[tuple[int, ...], ...] | None:
    """Kernel, stride and padding, if no window hangs over the end."""
    named, before, after = node.named, node.args[0].shape[2:], node.shape[2:]
    if "output_size" in named:
        kernel = tuple(old // new for old, new in zip(before, after, strict=True))
        whole = not any(old % new for old, new in zip(before, after, strict=True))
        return (kernel, kernel, (0,) * t.axes) if whole else None
    kernel, padding = _each(t, named["kernel_size"]), _each(t, named["padding"])
    stride = _each(t, named["stride"] or kernel)
    each = zip(before, after, kernel, stride, padding, strict=True)
    fits = all(new == (old + 2 * p - k) // s + 1 for old, new, k, s, p in each)
    return (
        (kernel, stride, padding)
        if fits and set(_each(t, named.get("dilation", 1))) == {1}
        else None
    )


def max_pool(t: Tracker, node: Node) -> Value | None:
    if not (found := _pooling(t, node)):
        return None
    kernel, stride, padding = found
    return t.result(
        node, g.MaxPool, t.map(node.args[0]), kernel=kernel, stride=stride, padding=padding
    )


def average_pool(t: Tracker, node: Node) -> Value | None:
    named, channels = node.named, node.shape[1]
    if node.shape[2:].numel() == 1 and "output_size" in named:
        channel_means(t, node)
        return None
    if not (found := _pooling(t, node)) or (any(found[2]) and not named["count_include_pad"]):
        return None
    kernel, stride, padding = found
    weight = torch.ones(channels, 1, *kernel) / (named.get("divisor_override") or prod(kernel))
    fields = {"weight": weight, "bias": torch.zeros(channels), "stride": stride, "padding": padding}
    return t.result(node, g.Conv, t.map(node.args[0]), groups=channels, **fields)


def channel_means(t: Tracker, node: Node) -> None:
    """They are exact sums of integers, and begin a float region."""
    given = node.args[0]
    means = call(aten.mean.dim, given, list(range(2, 2 + t.axes)), True)
    t.exact[means] = t.out.add(g.Mean, label(node), t.map(given))
    if node.shape == means.shape:
        t.exact[node] = t.exact[means]
    else:
        t.exact[node] = t.tensor(call(aten.reshape.default, means, node.shape, layer=node.layer))


def resize(t: Tracker, node: Node) -> Value | None:
    named, given = node.named, node.args[0]
    sides = zip(node.shape[2:], given.shape[2:], strict=True)
    ratios = [new / old for new, old in sides]
    # With a factor, torch samples by that and not by the sizes.
    factors = named.get("scale_factors") or [
        v for k, v in named.items() if k.startswith("scales") and v
    ]
    mode = node.kind.removeprefix("upsample_")[:-2]
    if (factors and list(factors) != ratios) or (mode == "nearest" and any(r % 1 for r in ratios)):
        return None
    if node.shape == given.shape:
        return t.value(given)
    fields = {
        "sides": tuple(node.shape[2:]),
        "mode": mode,
        "align_corners": named.get("align_corners"),
    }
    return t.result(node, g.Resize, t.map(given), **fields)


def pixel_shuffle(t: Tracker, node: Node) -> Value:
    return t.result(node, g.Shuffle, t.map(node.args[0]), factors=(node.args[1],) * 2)


def pixel_unshuffle(t: Tracker, node: Node) -> Value:
    size = (node.args[1],) * 2
    return as_map(
        _unwindowed(t, node.args[0]).through(Window(size, size, (0, 0), (1, 1), True)), node.shape
    )


def pad(t: Tracker, node: Node) -> Value | None:
    named = node.named
    pads, mode = tuple(named["pad"]), named.get("mode", "constant")
    if not any(pads):
        return t.value(node.args[0])
    if any(pads[2 * t.axes :]) or named["value"] or mode == "circular" or min(pads) < 0:
        return None
    pads = (*pads, *[0] * 2 * t.axes)[: 2 * t.axes]
    return t.result(node, g.Pad, t.map(node.args[0]), pads=pads, mode=mode)


def group_norm(t: Tracker, node: Node) -> Value | None:
    named, channels = node.named, node.shape[1]
    if not named.get("use_input_stats", True):
        return None
    return t.result(
        node,
        g.GroupNorm,
        t.map(node.args[0]),
        groups=named.get("num_groups", channels),
        weight=torch.ones(channels) if named["weight"] is None else named["weight"],
        bias=torch.zeros(channels) if named["bias"] is None else named["bias"],
        eps=named["eps"],
        unit=torch.ones(channels),
    )
