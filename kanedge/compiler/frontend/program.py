"""A network as a list of torch's ATen calls on tensors of fixed shapes, wherever it came from."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.node import map_aggregate

aten = torch.ops.aten


@dataclass(eq=False)
class Node:
    """A call that depends on the pixels. Constants stand among its arguments as plain tensors."""

    target: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    like: Any
    """What it gives, with no values: a tensor, or a list of them."""
    layer: str = ""
    """Where it is in the user's network."""

    @property
    def shape(self) -> torch.Size:
        return self.like.shape

    @cached_property
    def kind(self) -> str:
        """Such as `conv2d`."""
        if isinstance(self.target, nn.Module):
            return getattr(self.target, "kind", type(self.target).__name__)
        return self.target.__name__.split(".")[0]

    @cached_property
    def inputs(self) -> list["Node"]:
        return nodes_in((self.args, self.kwargs))

    @cached_property
    def named(self) -> dict[str, Any]:
        """An ATen call's arguments by name, with the defaults filled in."""
        schema = self.target._schema.arguments  # type: ignore[attr-defined]
        given = dict(zip((argument.name for argument in schema), self.args, strict=False))
        return {argument.name: argument.default_value for argument in schema} | given | self.kwargs

    def run(self, value_of: Callable[["Node"], Any]) -> Any:
        args, kwargs = replaced((self.args, self.kwargs), Node, value_of)
        return self.target(*args, **kwargs)


def replaced(tree: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    return map_aggregate(tree, lambda item: change(item) if isinstance(item, kind) else item)


def nodes_in(tree: Any) -> list[Node]:
    found: list[Node] = []
    replaced(tree, Node, found.append)
    return found


def blank(like: Any, device: str = "cpu") -> Any:
    return replaced(like, Tensor, lambda t: torch.zeros(t.shape, dtype=t.dtype, device=device))


def start(shape: Sequence[int]) -> Node:
    """The network's input."""
    return Node(aten.alias.default, (), {}, torch.empty(shape, device="meta"), "input")


def call(
    target: Callable[..., Any], *args: Any, layer: str = "", like: Any = None, **kwargs: Any
) -> Any:
    """A node, or if no argument is one, the constant that the call gives."""
    node = Node(target, args, kwargs, like, layer)
    if not node.inputs:
        return target(*args, **kwargs)
    node.like = blank(node.run(lambda n: blank(n.like)) if like is None else like, "meta")
    return node


def in_order(last: Iterable[Node], given: Collection[Node] = ()) -> list[Node]:
    """Everything that these need, each after its inputs, back to the nodes that are given."""
    done: dict[Node, None] = {}
    waiting = list(last)
    while waiting:
        missing = (n for n in waiting[-1].inputs if n not in done and n not in given)
        if (first := next(missing, None)) is None:
            done[waiting.pop()] = None
        else:
            waiting.append(first)
    return list(done)


class Region(nn.Module):
    """The calls that lead from some nodes to another, as a module."""

    def __init__(self, inputs: Sequence[Node], output: Node) -> None:
        super().__init__()
        self._inputs, self.nodes = inputs, in_order([output], set(inputs))
        self._last_use = {used: node for node in self.nodes for used in node.inputs}

    def forward(self, *x: Tensor) -> Tensor:
        values = dict(zip(self._inputs, x, strict=True))
        for node in self.nodes:
            values[node] = node.run(values.__getitem__) if node.inputs else values[node]
            for used in node.inputs:
                if self._last_use[used] is node:
                    values.pop(used, None)
        return values[self.nodes[-1]]


@dataclass(frozen=True)
class Program:
    input: Node
    """(1, C, ...), normalised."""
    outputs: dict[str, Node]
    """By key or position."""
    original: Callable[[Node], Callable[[Tensor], Tensor]]
    """Computes one of the nodes, as nearly as can be in the way that the user runs it."""
