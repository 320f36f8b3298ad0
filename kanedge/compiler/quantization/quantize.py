"""From a float graph and its calibration to an integer graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from kanedge.arrays import Rgb, subsample
from kanedge.compiler import graph as g
from kanedge.compiler.passes.equalize import equalize
from kanedge.compiler.quantization.calibrate import calibrate
from kanedge.compiler.quantization.rounding import round_weights
from kanedge.compiler.quantization.tables import TableFactors

_EQUALIZED = 24  # images


@dataclass(frozen=True)
class Plan:
    columns: dict[str, int]
    """By the name of each KAN layer's `Basis`."""
    in_float: frozenset[str] = frozenset()
    """Convolutions left in float. A KAN layer goes by its convolution's name."""
    caution: float = 8.0
    """How much worse clipping a value is held to be than rounding one."""
    headroom: float = 1.0
    """Widens every range, for a calibration set too small to have shown the extremes."""


class Quantizer:
    """Calibrates once, then makes the graph for any plan, reusing what plans share."""

    def __init__(self, graph: g.Graph, images: Sequence[Rgb]) -> None:
        self.graph = equalize(graph, subsample(images, _EQUALIZED))
        self.calibration = calibrate(self.graph, images)
        self.kan_layers = [op for op in self.graph.ops if isinstance(op, g.Basis)]
        self._factors: dict[tuple[str, g.Grid], TableFactors] = {}
        self._tables: dict[tuple[str, g.Grid, int], tuple[g.Basis, g.Conv, Tensor]] = {}
        self._rounded: dict[object, g.Conv] = {}

    def _origin(self, name: str) -> str:
        """The tensor whose grid this one shares."""
        op = self.graph.by_name.get(name)
        return self._origin(op.inputs[0]) if isinstance(op, g.Move) else name

    def _grid(self, name: str, plan: Plan) -> g.Grid:
        name = self._origin(name)
        if name == g.PIXELS:
            return g.PIXEL_GRID
        if isinstance(self.graph.by_name[name], g.Basis):
            return g.TABLE_GRID
        grid = self.calibration.histograms[name].grid(plan.caution)
        return replace(grid, scale=grid.scale * plan.headroom)

    def mixing(self, basis: g.Basis) -> g.Conv:
        conv = self.graph.readers[basis.name][0]
        assert isinstance(conv, g.Conv)
        return conv

    @torch.no_grad()
    def factors(self, basis: g.Basis, plan: Plan | None = None) -> TableFactors:
        key = basis.name, self._grid(basis.inputs[0], plan or Plan({}))
        if key not in self._factors:
            rows = self.calibration.rows[basis.name]
            self._factors[key] = TableFactors(basis, self.mixing(basis), key[1], rows)
        return self._factors[key]

    def _table(self, basis: g.Basis, plan: Plan) -> tuple[g.Basis, g.Conv, Tensor]:
        key = basis.name, self._grid(basis.inputs[0], plan), plan.columns[basis.name]
        if key not in self._tables:
            self._tables[key] = self.factors(basis, plan).lowered(key[2])
        return self._tables[key]

    @torch.no_grad()
    def tables_only(self, plan: Plan) -> g.Graph:
        """The float graph with tables for the layers in `plan.columns`: their cost, seen alone."""
        chosen = [basis for basis in self.kan_layers if basis.name in plan.columns]
        return self.graph.swapped([op for basis in chosen for op in self._table(basis, plan)[:2]])

    def _integer_conv(self, op: g.Conv, plan: Plan) -> list[g.Op]:
        source = self.graph.by_name.get(op.inputs[0])
        table: list[g.Op] = []
        if isinstance(source, g.Basis):
            basis, op, moments = self._table(source, plan)
            table.append(basis)
        else:
            moments = self.calibration.moments[op.name]
        scale = self._grid(op.inputs[0], plan).scale
        if (op, scale) not in self._rounded:
            self._rounded[op, scale] = round_weights(op, moments, scale)
        return [*table, self._rounded[op, scale]]

    def _integer_tensors(self, plan: Plan) -> set[str]:
        graph = self.graph
        found: set[str] = set()
        for op in graph.ops:
            if isinstance(op, g.Conv) and op.name not in plan.in_float:
                source = graph.by_name.get(op.inputs[0])
                found.update(
                    [op.name, *op.inputs, *(source.inputs if isinstance(source, g.Basis) else ())]
                )
        found = {self._origin(name) for name in found}
        for op in graph.ops:
            maps = [name for name in op.inputs if not isinstance(graph.by_name.get(name), g.Mean)]
            whole = all(self._origin(name) in found for name in maps)
            feeds_float = all(isinstance(r, g.Norm | g.Foreign) for r in graph.readers[op.name])
            joins = isinstance(op, g.Add | g.Concat | g.Relu) and not feeds_float
            if whole and (joins or isinstance(op, g.Excite)):
                found.add(op.name)
        return {op.name for op in graph.ops if self._origin(op.name) in found}

    @torch.no_grad()
    def quantized(self, plan: Plan) -> g.Graph:
        convs = [
            op for op in self.graph.ops if isinstance(op, g.Conv) and op.name not in plan.in_float
        ]
        graph = self.graph.swapped([op for conv in convs for op in self._integer_conv(conv, plan)])
        return graph.swapped(
            [
                replace(graph.by_name[name], grid=self._grid(name, plan))
                for name in self._integer_tensors(plan)
            ]
        )
