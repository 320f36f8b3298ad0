"""Which tensors share their channels, so that these can be rescaled or removed together."""

from dataclasses import dataclass

from kanedge.compiler import graph as g


@dataclass(frozen=True)
class ChannelGroup:
    tensors: frozenset[str]
    writers: list[g.Op]
    """Operations that make these channels from others."""
    readers: list[g.Op]
    """Operations that make other channels from these."""


def channel_groups(graph: g.Graph, through_depthwise: bool = False) -> list[ChannelGroup]:
    """Every group but those that hold the graph's input or output."""

    def passes(op: g.Op) -> bool:
        depthwise = through_depthwise and isinstance(op, g.Conv) and op.depthwise
        keeps = g.Add | g.Relu | g.MaxPool | g.Resize | g.Pad | g.Mean | g.Excite
        return depthwise or isinstance(op, keeps)

    groups = {name: frozenset([name]) for name in (g.PIXELS, *graph.by_name)}
    for op in filter(passes, graph.ops):
        joined = frozenset().union(*(groups[name] for name in (op.name, *op.inputs)))
        groups |= dict.fromkeys(joined, joined)
    others = [op for op in graph.ops if not passes(op)]
    return [
        ChannelGroup(
            tensors,
            [op for op in others if op.name in tensors],
            [op for op in others if tensors.intersection(op.inputs)],
        )
        for tensors in dict.fromkeys(groups.values())
        if not tensors & {g.PIXELS, graph.ops[-1].name}
    ]
