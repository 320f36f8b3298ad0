"""From a float graph and its calibration to an integer graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from kanedge.arrays import Rgb, subsample
from kanedge.compiler import graph as g
from kanedge.compiler.passes.equalize import equalize
from kanedge.compiler.quantization.calibrate import Calibration, calibrate
from kanedge.compiler.quantization.rounding import round_weights
from kanedge.compiler.quantization.tables import TableFactors

_EQUALIZED = 24  # images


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

    def _origin(self, name: str) -> str:
        """The tensor whose quantization this one shares."""
        op = self.graph.by_name.get(name)
        return self._origin(op.inputs[0]) if isinstance(op, g.Move) else name

    def _quant(self, name: str, config: QuantConfig) -> g.QuantParams:
        name = self._origin(name)
        if name == g.PIXELS:
            return g.PIXEL_QUANT
        if isinstance(self.graph.by_name[name], g.Basis):
            return g.TABLE_QUANT
        quant = self.calibration.histograms[name].quant_params(config.clipping_penalty)
        return replace(quant, scale=quant.scale * config.headroom)

    def mixing(self, basis: g.Basis) -> g.Conv:
        conv = self.graph.readers[basis.name][0]
        assert isinstance(conv, g.Conv)
        return conv

    @torch.no_grad()
    def factors(self, basis: g.Basis, config: QuantConfig | None = None) -> TableFactors:
        key = basis.name, self._quant(basis.inputs[0], config or QuantConfig())
        if key not in self._factors:
            rows = self.calibration.rows[basis.name]
            self._factors[key] = TableFactors(basis, self.mixing(basis), key[1], rows)
        return self._factors[key]

    def _table(self, basis: g.Basis, config: QuantConfig) -> tuple[g.Basis, g.Conv, Tensor]:
        columns = config.columns.get(basis.name) or len(self.factors(basis, config).residual)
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
        graph, found = self.graph, set[str]()
        for op in graph.ops:
            if isinstance(op, g.Conv) and op.name not in config.in_float:
                source = graph.by_name.get(op.inputs[0])
                looked_up = source.inputs if isinstance(source, g.Basis) else ()
                found.update([op.name, *op.inputs, *looked_up])
        found = {self._origin(name) for name in found}
        for op in graph.ops:
            maps = [name for name in op.inputs if not isinstance(graph.by_name.get(name), g.Mean)]
            whole = all(self._origin(name) in found for name in maps)
            feeds_float = all(reader.always_float for reader in graph.readers[op.name])
            joins = isinstance(op, g.Add | g.Concat | g.Relu) and not feeds_float
            if whole and (joins or isinstance(op, g.Excite)):
                found.add(op.name)
        return {op.name for op in graph.ops if self._origin(op.name) in found}

    @torch.no_grad()
    def convert(self, config: QuantConfig) -> g.Graph:
        convs = (op for op in self.graph.ops if isinstance(op, g.Conv))
        wanted = [op for op in convs if op.name not in config.in_float]
        graph = self.graph.swapped([op for c in wanted for op in self._integer_conv(c, config)])
        ops = (graph.by_name[name] for name in self._integer_tensors(config))
        return graph.swapped([replace(op, quant=self._quant(op.name, config)) for op in ops])


def prepare(graph: g.Graph, images: Sequence[Rgb]) -> Quantizer:
    """Equalize the channels, then observe every tensor."""
    graph = equalize(graph, subsample(images, _EQUALIZED))
    return Quantizer(graph, calibrate(graph, images))
