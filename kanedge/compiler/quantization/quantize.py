"""From a float graph and its calibration to an integer graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from kanedge.arrays import Rgb
from kanedge.compiler import graph as g
from kanedge.compiler.passes.equalize import equalize
from kanedge.compiler.passes.lowrank import with_splits
from kanedge.compiler.quantization.calibrate import Calibration, calibrate
from kanedge.compiler.quantization.ranges import Ranges
from kanedge.compiler.quantization.rounding import round_weights
from kanedge.compiler.quantization.tables import TableFactors


@dataclass(frozen=True)
class QuantConfig:
    columns: dict[str, int] = field(default_factory=dict)
    """By the name of a KAN layer's `Basis`. One that is not named keeps all of its own."""
    in_float: frozenset[str] = frozenset()
    """Convolutions left in float. A KAN layer goes by its convolution's name."""
    clipping_penalty: float = 8.0
    """How much worse clipping a value is held to be than rounding one."""
    headroom: float = 1.0
    """Widens every range, for a calibration set too small to have shown the extremes."""

    def widened(self, headroom: float) -> "QuantConfig":
        return replace(self, clipping_penalty=1000.0, headroom=headroom)  # Next to no clipping.


class Quantizer:
    """Converts a calibrated graph under any configuration, and caches what they share."""

    def __init__(self, graph: g.Graph, calibration: Calibration) -> None:
        self.graph, self.calibration = graph, calibration
        self.kan_layers = [op for op in self.graph.ops if isinstance(op, g.Basis)]
        self._factors: dict[tuple[str, g.QuantParams], TableFactors] = {}
        self._tables: dict[tuple[str, g.QuantParams, int], tuple[g.Basis, g.Conv, Tensor]] = {}
        self._rounded: dict[object, g.Conv] = {}

    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges(self.graph, self.calibration.histograms)

    def _quant(self, name: str, config: QuantConfig) -> g.QuantParams:
        return self._ranges.quant(name, config.clipping_penalty, config.headroom)

    @torch.no_grad()
    def factors(self, basis: g.Basis, config: QuantConfig | None = None) -> TableFactors:
        key = basis.name, self._quant(basis.inputs[0], config or QuantConfig())
        if key not in self._factors:
            rows = self.calibration.rows[basis.name]
            self._factors[key] = TableFactors(basis, self.graph.mixing(basis), key[1], rows)
        return self._factors[key]

    def _table(self, basis: g.Basis, config: QuantConfig) -> tuple[g.Basis, g.Conv, Tensor]:
        columns = config.columns.get(basis.name) or self.factors(basis, config).enough
        key = basis.name, self._quant(basis.inputs[0], config), columns
        if key not in self._tables:
            self._tables[key] = self.factors(basis, config).lowered(columns)
        return self._tables[key]

    @torch.no_grad()
    def tables_only(self, columns: dict[str, int]) -> g.Graph:
        """The float graph with tables for just these layers, which shows what they alone cost."""
        found = [self._table(b, QuantConfig(columns)) for b in self.kan_layers if b.name in columns]
        return self.graph.swapped([op for table in found for op in table[:2]])

    def _integer_conv(self, op: g.Conv, config: QuantConfig) -> list[g.Op]:
        source = self.graph.by_name.get(op.inputs[0])
        table: list[g.Op] = []
        if isinstance(source, g.Basis):
            basis, op, moments = self._table(source, config)
            table.append(basis)
        else:
            moments = self.calibration.moments[op.name]
        scale = self._quant(op.inputs[0], config).scale
        if (op, scale) not in self._rounded:
            self._rounded[op, scale] = round_weights(op, moments, scale)
        return [*table, self._rounded[op, scale]]

    def _integer_tensors(self, config: QuantConfig) -> set[str]:
        graph, origin, found = self.graph, self.graph.origin, {g.PIXELS}
        for op in graph.ops:
            if isinstance(op, g.Conv) and op.name not in config.in_float:
                source = graph.by_name.get(op.inputs[0])
                looked_up = source.inputs if isinstance(source, g.Basis) else ()
                found.update(map(origin, [op.name, *op.inputs, *looked_up]))
        for op in graph.ops:
            maps = op.inputs[:1] if isinstance(op, g.Excite | g.Mul) else op.inputs
            feeds_float = all(reader.always_float for reader in graph.readers[op.name])
            joins = isinstance(op, g.Add | g.Concat | g.Relu | g.Activation | g.Mul)
            if found.issuperset(map(origin, maps)) and (
                (joins and not feeds_float) or isinstance(op, g.Excite)
            ):
                found.add(op.name)
        for op in reversed(graph.ops):
            # One input in float would take all the others there, and back.
            mostly = isinstance(op, g.Concat | g.Mul) and found & {*map(origin, op.inputs)}
            if op.name in found and mostly:
                found.update(map(origin, op.inputs))
        return {op.name for op in graph.ops if origin(op.name) in found}

    @torch.no_grad()
    def convert(self, config: QuantConfig) -> g.Graph:
        convs = (op for op in self.graph.ops if isinstance(op, g.Conv))
        wanted = [op for op in convs if op.name not in config.in_float]
        graph = self.graph.swapped([op for c in wanted for op in self._integer_conv(c, config)])
        ops = (graph.by_name[name] for name in self._integer_tensors(config))
        return graph.swapped([replace(op, quant=self._quant(op.name, config)) for op in ops])

    def split(self, splits: dict[str, list[g.Op]], images: Sequence[Rgb]) -> "Quantizer":
        """With each of these convolutions as a narrow and a wide one. It shares the tables."""
        graph, known = with_splits(self.graph, splits), self.calibration
        narrow = {parts[0].name: name for name, parts in splits.items()}
        graph = equalize(graph, graph.affordable(images, 8, 16), only=narrow.keys())
        moments = {name: seen for name, seen in known.moments.items() if name not in splits}
        moments |= {name: known.moments[whole] for name, whole in narrow.items()}
        images = graph.affordable(images, 24, 48)
        other = Quantizer(graph, calibrate(graph, images, replace(known, moments=moments)))
        other._factors, other._tables, other._rounded = self._factors, self._tables, self._rounded
        return other


def prepare(graph: g.Graph, images: Sequence[Rgb]) -> Quantizer:
    """Equalize the channels, then observe every tensor."""
    graph = equalize(graph, graph.affordable(images, 8, 24, share=0.25))
    return Quantizer(graph, calibrate(graph, graph.affordable(images, 32, len(images))))
