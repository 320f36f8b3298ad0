"""Writing forms as the graph's operations: activations, convolutions and KAN layers."""

from collections import Counter
from dataclasses import replace
from math import prod
from typing import Any

import torch
from torch import Tensor

from kanedge.compiler import graph as g
from kanedge.compiler.frontend.forms import Form, Source, Window
from kanedge.compiler.frontend.functions import Functions, KANFunctions, activation


def sides_of(form: Form) -> tuple[int, ...]:
    if not (window := form.window):
        return form.source.sides
    geometry = window.kernel, window.stride, window.padding, window.dilation
    each = zip(form.source.sides, *geometry, strict=True)
    return tuple((side + 2 * p - d * (k - 1) - 1) // s + 1 for side, k, s, p, d in each)


class GraphBuilder:
    def __init__(self, axes: int) -> None:
        self.axes, self.ops = axes, list[g.Op]()
        self._taken: Counter[str] = Counter()
        self._written: dict[object, str] = {}

    def unique(self, name: str) -> str:
        self._taken[name] += 1
        return name if self._taken[name] == 1 else f"{name}#{self._taken[name]}"

    def add(self, op: type[g.Op], name: str, *inputs: str, **fields: Any) -> str:
        self.ops.append(op(name=self.unique(name), inputs=inputs, **fields))
        return self.ops[-1].name

    def written(self, form: Form, sides: tuple[int, ...] | None = None) -> str:
        """The name of a map (1, rows, *sides) that holds the form. Each is computed once."""
        key: object = form
        if not form.mixes and not form.window:
            key = form.source, *(t.numpy().tobytes() for t in (form.atom, form.scale, form.bias))
        if key not in self._written:
            write = self._mixed if form.mixes or form.window else self._each_channel
            self._written[key] = write(form)
        name = self._written[key]
        if sides is None or sides == sides_of(form):
            return name
        return self.add(g.Reshape, f"{name}.reshape", name, shape=(1, len(form), *sides))

    def _picked(self, name: str, count: int, channels: Tensor) -> str:
        if torch.equal(channels, torch.arange(count)):
            return name
        if (key := (name, *channels.tolist())) not in self._written:
            self._written[key] = self.add(g.Pick, f"{name}.part", name, channels=key[1:])
        return self._written[key]

    def _whole_step(self, form: Form) -> str | None:
        """Part of an activation's output is picked from all of it, which others may read too."""
        source, steps = form.source, form.source.step_of(form.used).unique()
        if not form.only_picks or len(steps) > 1 or steps[0] < 0:
            return None
        step = source.steps[int(steps[0])]
        rows = form.atom[:, 0] - step.first
        if step.operation is None:
            return self.written(step.args[0].pick(rows))
        if step.count > source.channels or torch.equal(rows, torch.arange(step.count)):
            return None
        whole = self.written(source.atoms(step.first + torch.arange(step.count)))
        return self._picked(whole, step.count, rows)

    def _each_channel(self, form: Form) -> str:
        if name := self._whole_step(form):
            return name
        source, channels = form.source, form.channel.clamp(min=0)
        name = self._picked(source.name, source.channels, channels)
        if form.is_linear and form.only_picks:
            return name
        if form.is_linear:
            weight = g.with_axes(form.scale.sum(1), self.axes + 1)
            fields = {"weight": weight, "bias": form.bias, "groups": len(form)}
            return self.add(g.Conv, form.layer or f"{name}.scale", name, **fields)
        function, curves, kind = activation(form, channels)
        fields = {"function": function, "channels": curves, "kind": kind}
        return self.add(g.Activation, f"{name}.{kind.lower()}", name, **fields)

    def _mixed(self, form: Form) -> str:
        """A convolution, of a `Basis` if any channel has more than one function."""
        source, present = form.source, form.atom.unique()
        # A plain convolution keeps the inputs that it gives no weight.
        used = present if present[-1] < source.channels or not len(form.used) else form.used
        channels, column = source.channel_of[used].unique(return_inverse=True)
        order, counts = column.argsort(stable=True), column.bincount()
        function = torch.empty_like(column)
        function[order] = torch.arange(len(used)) - (counts.cumsum(0) - counts)[column[order]]
        slots, slot = int(counts.max()) * len(channels), function * len(channels) + column
        functions = _in_slots(source, used, slot, slots)

        ones = (1,) * self.axes
        window = form.window or Window(ones, ones, (0,) * self.axes, ones, False)
        taps, slot_of = prod(window.kernel), torch.zeros_like(source.channel_of)
        slot_of[used] = slot
        weight = torch.zeros(len(form), slots * taps)
        weight.scatter_add_(1, slot_of[form.atom] * taps + form.tap, form.scale)
        weight, bias = weight.view(len(form), slots, *window.kernel), form.bias
        if window.pads_input and any(window.padding):
            at_zero = Functions(functions, channels)(torch.zeros(1, len(channels), 1)).flatten()
            functions, bias = (
                functions.affine(1, -at_zero),
                bias + weight.flatten(2).sum(2) @ at_zero,
            )

        name = self.unique(form.layer or f"{source.name}.mix")
        if slots == len(channels):
            given = self.written(functions)
        else:
            given = self._picked(source.name, source.channels, channels)
            layer, unit = KANFunctions(functions, channels), torch.ones(len(channels))
            given = self.add(g.Basis, f"{name}_basis", given, layer=layer, unit=unit)
        conv = g.Conv(name=name, inputs=(given,), weight=weight, bias=bias, stride=window.stride)
        self.ops.append(replace(conv, padding=window.padding, dilation=window.dilation))
        return name


def _in_slots(source: Source, atoms: Tensor, slot: Tensor, slots: int) -> Form:
    """A form with these atoms in these rows, and zero in the others."""
    index, present = torch.zeros(slots, dtype=torch.long), torch.zeros(slots)
    index[slot], present[slot] = atoms, 1
    return source.atoms(index).affine(present)
