"""A KAN layer's curves over the inputs that it really sees."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kanedge.arrays import Array
from kanedge.explain.symbolic import Formula, fit_formula
from kanedge.layers import CoarseToFineKAN, KANLayer

_POINTS, _BINS = 100, 30
_QUANTILES = (np.arange(_POINTS) + 0.5) / _POINTS


@dataclass(frozen=True)
class Curve:
    """f[output, input], over the middle 99% of its inputs."""

    output: int
    input: int
    importance: float
    """The standard deviation of what it adds to its output."""
    x: Array
    y: Array
    base: Array
    """What is left of y without the spline."""
    density: Array
    """Of the inputs, in even bins over x. The fullest is 1."""
    formula: Formula


class LayerCurves:
    def __init__(self, layer: KANLayer, rows: Tensor, coarse: bool = False) -> None:
        """`rows` are inputs, (N, inputs). `coarse` takes a switching layer's coarse grid."""
        self.rows, self.weight = rows, layer.weight.detach()
        self._basis = (
            layer.coarse_basis if coarse and isinstance(layer, CoarseToFineKAN) else layer.basis
        )
        # (inputs, functions + 1, functions + 1), with x itself last.
        columns = torch.cat([self._basis(rows), rows[:, None]], 1).permute(2, 1, 0).double()
        self._means = columns.mean(2)
        columns -= self._means[..., None]
        self._covariance = columns @ columns.mT / len(rows)

    def _variance(self, weight: Tensor) -> Tensor:
        return torch.einsum("ofi,ifg,ogi->oi", weight, self._covariance, weight).clamp(min=0)

    def _weight_with(self, slopes: Tensor) -> Tensor:
        return torch.cat([self.weight.double(), slopes[:, None]], 1)

    @cached_property
    def importance(self) -> Tensor:
        """(outputs, inputs)"""
        return self._variance(self._weight_with(0 * self.weight[:, 0].double())).sqrt()

    @cached_property
    def spline_lines(self) -> tuple[Tensor, Tensor]:
        """Slopes and offsets, (outputs, inputs), of the straight lines nearest the splines."""
        splines, spread = self.weight[:, 1:].double(), self._covariance[:, -1, -1]
        slopes = torch.einsum("ofi,if->oi", splines, self._covariance[:, 1:-1, -1])
        slopes = slopes / spread.clamp(min=1e-12)
        means = torch.einsum("ofi,if->oi", splines, self._means[:, 1:-1])
        return slopes, means - slopes * self._means[:, -1]

    @property
    def half_in(self) -> int:
        """So few curves hold half of the layer's variance."""
        running = self.importance.flatten().square().sort(descending=True).values.cumsum(0)
        return int((running < running[-1] / 2).sum()) + 1

    def spline_pct(self, beyond_lines: bool = False) -> float | None:
        """The splines' variance, or that of their bends alone, against the whole curves'."""
        weight = self._weight_with(-self.spline_lines[0] * beyond_lines)
        weight[:, 0] = 0
        whole = float(self.importance.square().sum())
        return 100 * float(self._variance(weight).sum()) / whole if whole else None

    def _parts(self, output: int, source: int, x: Array) -> Array:
        """(points, functions)"""
        rows = torch.tensor(x).to(self.rows)[:, None].expand(-1, self.rows.shape[1])
        return (
            self._basis(rows.contiguous())[:, :, source] * self.weight[output, :, source]
        ).numpy()

    def mean(self, output: int, source: int) -> float:
        return float(self.weight[output, :, source].double() @ self._means[source, :-1])

    def curve(self, output: int, source: int) -> Curve:
        seen = self.rows[:, source].numpy()
        usual = np.quantile(seen, _QUANTILES)
        x = np.linspace(usual[0], usual[-1], _POINTS)
        parts, counts = self._parts(output, source, x), np.histogram(seen, _BINS, (x[0], x[-1]))[0]
        formula = fit_formula(usual, self._parts(output, source, usual).sum(1))
        importance, density = float(self.importance[output, source]), counts / max(counts.max(), 1)
        return Curve(output, source, importance, x, parts.sum(1), parts[:, 0], density, formula)

    def strongest(self, count: int) -> list[Curve]:
        """The most important first. A curve that never moves is left out."""
        flat = self.importance.flatten()
        order = [i for i in flat.argsort(descending=True)[:count].tolist() if flat[i] > 1e-7]
        return [self.curve(*divmod(index, self.rows.shape[1])) for index in order]
