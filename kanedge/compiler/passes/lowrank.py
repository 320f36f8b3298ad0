"""A wide convolution as a narrow one and a 1x1 that widens it again.

On real images a layer's outputs move together, so a few combinations of them carry nearly all.
This is to a convolution what fewer columns are to a KAN layer.
"""

from dataclasses import replace

import torch
from torch import Tensor

from kanedge.compiler import graph as g


class ConvFactors:
    def __init__(self, op: g.Conv, moments: Tensor) -> None:
        """`moments` are those of its outputs."""
        self._op, self._mean = op, moments[-1, :-1]
        covariance = moments[:-1, :-1] - self._mean.outer(self._mean)
        energy, directions = torch.linalg.eigh(covariance.double())
        self._directions = directions.flip(1).float()
        self.residual = lost_shares(energy.flip(0))
        """For 1, 2, ... narrow channels: the share of the layer's variance that is lost."""

    def split(self, rank: int) -> list[g.Op]:
        op, name, kept = self._op, f"{self._op.name}_narrow", self._directions[:, :rank]
        weight = torch.einsum("or,oi...->ri...", kept, op.weight)
        bias = -self._mean @ kept
        narrow = replace(op, name=name, weight=weight, bias=bias, relu=False, ceiling=None)
        weight, bias = g.with_axes(kept, op.axes).contiguous(), op.bias + self._mean
        widen = g.Conv(
            name=op.name, inputs=(name,), weight=weight, bias=bias, relu=op.relu, ceiling=op.ceiling
        )
        return [narrow, widen]


def lost_shares(energy: Tensor) -> list[float]:
    """What is left of the total after the first 1, 2, ... of these."""
    return (1 - energy.cumsum(0) / (energy.sum() + 1e-300)).clamp(min=0).tolist()


def with_splits(graph: g.Graph, splits: dict[str, list[g.Op]]) -> g.Graph:
    return replace(graph, ops=tuple(new for op in graph.ops for new in splits.get(op.name, [op])))
