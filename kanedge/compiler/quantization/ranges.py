"""Choosing each tensor's integer range."""

from dataclasses import replace
from functools import cache

import torch

from kanedge.compiler import graph as g
from kanedge.compiler.quantization.calibrate import Histogram

_UNLIKE = 3  # Ranges that differ by more than this factor are never shared.


class Ranges:
    def __init__(self, graph: g.Graph, histograms: dict[str, Histogram]) -> None:
        self._graph, self._histograms = graph, histograms
        self._own = cache(self._best)
        self._sharing = {name: frozenset([name]) for name in histograms}
        """A concatenation only copies bytes if its inputs and its output share one range."""
        for op in graph.ops[:-1]:
            names = {graph.origin(name) for name in (op.name, *op.inputs)}
            if isinstance(op, g.Concat) and g.PIXELS not in names:
                joined = frozenset[str]().union(*(self._sharing.get(name, ()) for name in names))
                widths = [high - low for low, high in (self._own(name, 8.0) for name in joined)]
                if joined and max(widths) <= _UNLIKE * min(widths):
                    self._sharing |= dict.fromkeys(joined, joined)

    def _best(self, name: str, clipping_penalty: float) -> tuple[float, float]:
        low, high = self._histograms[name].best_range(clipping_penalty)
        match self._graph.readers[name]:
            case [g.Activation() as reader]:
                return _where_it_varies(reader, low, high)
        return low, high

    def quant(self, name: str, clipping_penalty: float, headroom: float) -> g.QuantParams:
        name = self._graph.origin(name)
        if name == g.PIXELS:
            return g.PIXEL_QUANT
        if isinstance(self._graph.by_name[name], g.Basis):
            return g.TABLE_QUANT
        ends = [end for other in self._sharing[name] for end in self._own(other, clipping_penalty)]
        quant = g.QuantParams.over(min(ends), max(ends))
        return replace(quant, scale=quant.scale * headroom)


def _where_it_varies(op: g.Activation, low: float, high: float) -> tuple[float, float]:
    """Levels are wasted where a function has gone flat, as SiLU has below -7."""
    x = torch.linspace(low, high, g.LEVELS)
    y = op.curves(x)
    tolerance = (y.max() - y.min()) / (4 * g.LEVELS)
    first, last = (
        int(((values - values[0]).abs() <= tolerance).all(1).cumprod(0).sum())
        for values in (y, y.flip(0))
    )
    if first + last >= g.LEVELS:
        return low, high
    return float(x[max(first - 1, 0)]), float(x[min(g.LEVELS - last, g.LEVELS - 1)])
