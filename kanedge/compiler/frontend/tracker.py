"""What the compiler knows of each of a program's tensors, and the float regions between them."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from itertools import combinations
from math import prod
from typing import Any

import torch
from torch import Tensor, nn

from kanedge.compiler import graph as g
from kanedge.compiler.frontend.builder import GraphBuilder, sides_of
from kanedge.compiler.frontend.forms import Form, Source
from kanedge.compiler.frontend.layout import FromMap, ToMap, Value, as_map, counting
from kanedge.compiler.frontend.program import Node, Region, call


class Tracker:
    """Nothing is written to the graph until something needs it, so that forms can still merge."""

    def __init__(self, nodes: Sequence[Node], axes: int) -> None:
        self.out, self.axes = GraphBuilder(axes), axes
        self.users = Counter(used for node in nodes for used in set(node.inputs))
        self.values: dict[Node, Any] = {}
        """A `Value`, or a list of them, for each node that has been understood."""
        self.exact: dict[Node, str] = {}
        """Tensors of the graph that have their node's own shape."""
        self._floats: dict[Node, Value] = {}
        self._grids: dict[int, tuple[int, ...]] = {}
        """The sides of the latest map with so many pixels."""

    def source(self, name: str, channels: int, sides: Sequence[int]) -> Form:
        self._grids[prod(sides)] = tuple(sides)
        return Source(lambda: name, channels, tuple(sides)).whole()

    def result(self, node: Node, op: type[g.Op], *inputs: str, **fields: Any) -> Value:
        """Add an operation that gives this node's map."""
        name = self.out.add(op, label(node), *inputs, **fields)
        return as_map(self.source(name, node.shape[1], node.shape[2:]), node.shape)

    def value(self, node: Node) -> Value:
        """A float region's result is the source of new forms, in the layout that is likeliest."""
        if node in self.values:
            return self.values[node]
        if node not in self._floats:
            self._floats[node] = self._entered(node, self._likely_pixel_axes(node.shape))
        return self._floats[node]

    def _likely_pixel_axes(self, shape: Sequence[int]) -> Sequence[int]:
        runs = [range(a, b) for a, b in combinations(range(len(shape) + 1), 2)]
        last = max((axis for axis, side in enumerate(shape) if side > 1), default=0)
        usual = (
            range(2, len(shape)) if len(shape) == self.axes + 2 and shape[0] == 1 else range(last)
        )
        known = (run for run in (usual, *runs) if prod(shape[a] for a in run) in self._grids)
        return next((run for run in known if prod(shape[a] for a in run) > 1), usual)

    def _entered(self, node: Node, axes: Sequence[int]) -> Value:
        place = counting(node.shape, axes)
        pixels, is_map = place.numel(), list(axes) == list(range(2, 2 + self.axes))
        is_map = is_map and len(node.shape) == self.axes + 2 and node.shape[0] == 1
        sides = self._grids.get(pixels, (*[1] * (self.axes - 1), pixels))
        sides = tuple(node.shape[2:]) if is_map else sides
        as_is = is_map and node.like.is_floating_point()
        channels = node.shape.numel() // pixels
        like = torch.empty(1, channels, *sides, device="meta")
        mapped = node if as_is else call(ToMap(axes, sides), node, layer=node.layer, like=like)
        return Value(
            Source(partial(self.tensor, mapped), channels, sides, True).whole(), node.shape, place
        )

    def with_rows_on(self, node: Node, axes: Collection[int], in_order: bool = False) -> Value:
        value = self.value(node)
        if value.has_rows_on(axes) and (value.in_order or not in_order):
            return value
        return self._entered(node, [axis for axis in range(len(node.shape)) if axis not in axes])

    def is_map(self, node: Any) -> bool:
        return isinstance(node, Node) and len(node.shape) == self.axes + 2 and node.shape[0] == 1

    def map(self, node: Node) -> str:
        """The name of this (1, C, ...) in the graph."""
        return self.out.written(self.with_rows_on(node, [1], True).form, tuple(node.shape[2:]))

    def settled(self, value: Value, sides: tuple[int, ...] | None = None) -> Value:
        """The same, written to the graph, as the source of new forms."""
        form = value.form
        name = self.out.written(form, sides)
        return value.with_form(self.source(name, len(form), sides or sides_of(form)))

    def unmixed(self, node: Node) -> Value:
        if self.value(node).form.mixes:
            self.values[node] = self.settled(self.values[node])
        return self.value(node)

    def _is_inner(self, node: Node) -> bool:
        """Whether a float region that needs this node computes it too."""
        if node in self.exact:
            return False
        if not isinstance(node.like, Tensor):
            return True
        if node not in self.values:
            return self.users[node] <= 1 and not isinstance(node.target, nn.Module)
        form = self.values[node].form
        if form.mixes or not node.inputs:
            return False
        return form.source.in_float or bool(form.window) or not (form.is_linear and form.only_picks)

    def tensor(self, node: Node) -> str:
        """The name of a tensor in the graph that is just what the network has at this node."""
        if node not in self.exact:
            understood = node in self.values and not self._is_inner(node)
            self.exact[node] = self._from_map(node) if understood else self._region(node)
        return self.exact[node]

    def _from_map(self, node: Node) -> str:
        value = self.values[node]
        if self.is_map(node) and value.has_rows_on([1]) and value.in_order:
            return self.map(node)
        name, module = self.out.written(value.form), FromMap(value, node.like.dtype)
        return self.out.add(g.FloatFallback, f"{name}.layout", name, module=module, kind="")

    def _region(self, node: Node) -> str:
        if (
            isinstance(node.target, nn.Module)
            and len(node.inputs) == len(node.args)
            and (not isinstance(node.target, ToMap))
        ):
            names = [self.tensor(used) for used in node.inputs]
            return self.out.add(
                g.FloatFallback, label(node), *names, module=node.target, kind=node.kind
            )
        inputs, seen, waiting = list[Node](), {node}, [node]
        while waiting:
            for used in waiting.pop().inputs:
                if used not in seen:
                    seen.add(used)
                    (waiting if self._is_inner(used) else inputs).append(used)
        region = Region(inputs, node)
        real = [n for n in region.nodes if n.kind not in ARRANGEMENTS] or [node]
        kinds = dict.fromkeys(
            n.kind for n in real if n not in self.values and n.kind not in ARRANGEMENTS
        )
        names = [self.tensor(used) for used in inputs]
        return self.out.add(
            g.FloatFallback, label(real[-1]), *names, module=region, kind=", ".join(kinds)
        )


ARRANGEMENTS = {
    *("reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "expand", "broadcast_to"),
    *("permute", "transpose", "t", "movedim", "moveaxis", "swapaxes", "numpy_T", "mT"),
    *("slice", "select", "narrow", "split", "split_with_sizes", "chunk", "unbind", "getitem"),
    *("repeat", "repeat_interleave", "tile", "flip", "roll", "channel_shuffle", "ToMap"),
}
"""Calls that only pick or move their first argument's elements."""


def label(node: Node) -> str:
    """A call with no weights may be one of many in its layer, so it is named too."""
    has_weights = any(isinstance(arg, Tensor) for arg in node.args)
    whole = has_weights or isinstance(node.target, nn.Module)
    return node.layer if whole and node.layer else f"{node.layer}.{node.kind}".lstrip(".")
