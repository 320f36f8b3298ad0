"""A KAN layer as a table look-up and a 1x1 convolution.

A uint8 input has 256 values, so each edge's curve is a column of 256 numbers. The curves that
leave one input are nearly combinations of a few, which an SVD finds, weighted by how often each
value occurs. Every input gets its own columns, so any basis and any grid lower alike.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from kanedge.compiler import graph as g
from kanedge.compiler.passes.lowrank import lost_shares
from kanedge.layers import CoarseToFineKAN

UNSEEN = 0.02  # Weight given to values that calibration never met, so they stay near right.
_RIDGE = 0.02


class TableFactors:
    def __init__(
        self, basis: g.Basis, mixing: g.Conv, quant: g.QuantParams, rows: tuple[Tensor, Tensor]
    ) -> None:
        self._basis, self._mixing, self._quant = basis, mixing, quant
        self._rows, self._coarse = rows
        inputs = quant.values()[:, None] * basis.unit
        regimes = (False, True) if isinstance(basis.layer, CoarseToFineKAN) else (False,)
        # (C, rows, functions) and (C, functions, outputs)
        full = torch.cat([basis.functions(inputs, coarse) for coarse in regimes])
        weight = mixing.weight.view(len(mixing.weight), -1, len(basis.unit))
        full, weight = full.permute(2, 0, 1).double(), weight.permute(2, 1, 0).double()

        index = (quant.levels(self._rows).long() + g.LEVELS * self._coarse[:, None]).T
        counts = torch.zeros(full.shape[:2]).scatter_add_(1, index, torch.ones(index.shape))
        frequency = (counts / len(self._rows) + UNSEEN / counts.shape[1]).double()
        frequency = frequency[..., None] / (1 + UNSEEN)
        mean = (frequency * full).sum(1, keepdim=True)
        self._offset = (mean @ weight).sum((0, 1))

        # Outputs weigh the same, because each is about to fill the same integer range.
        whitener = torch.linalg.qr(frequency.sqrt() * (full - mean), mode="r").R
        _, strengths, self._directions = torch.linalg.svd(whitener @ weight, full_matrices=False)
        self._columns = (full - mean) @ weight @ self._directions.mT
        self.residual = lost_shares(strengths.square().sum(0))
        """For 1, 2, ... columns: the share of the layer's variance that is lost."""
        self._exact = sum((full[c] @ weight[c]).float()[index[c]] for c in range(len(weight)))

    def lowered(self, columns: int) -> tuple[g.Basis, g.Conv, Tensor]:
        """The look-up, its convolution with float weights, and that convolution's moments."""
        kept = self._columns[..., :columns]
        low, high = kept.amin(1, keepdim=True), kept.amax(1, keepdim=True)
        # A weak column gets fewer levels, so that its weights do not round to nothing.
        span = high - low + 1e-30
        step = (span * span.max()).sqrt() / (g.LEVELS - 1)
        levels = (kept - (low + high) / 2) / step + g.TABLE_QUANT.zero - 0.5
        table = levels.round().clamp(0, 255).byte()
        centre = (low + high) / 2 + step / 2
        directions = self._directions[:, :columns]
        bias = self._offset + (centre @ directions).sum((0, 1))
        prior = torch.cat([(step.mT * directions).transpose(0, 1).flatten(0, 1), bias[None]])

        basis = replace(self._basis, table=table, input_quant=self._quant, quant=g.TABLE_QUANT)
        looked_up = F.pad(basis.look_up(self._rows, self._coarse).flatten(1), (0, 1), value=1)
        moments = (looked_up.T @ looked_up / len(looked_up)).double()
        fitted = prior + self._correction(looked_up, moments, prior.float())
        weight = g.with_axes(fitted[:-1].T.float(), self._mixing.axes)
        bias = fitted[-1].float() + self._mixing.bias
        return basis, replace(self._mixing, weight=weight, bias=bias), moments[None]

    def _correction(self, looked_up: Tensor, moments: Tensor, prior: Tensor) -> Tensor:
        """Inputs move together, so one's kept columns can stand in for another's lost ones."""
        missed = (looked_up.T @ (self._exact - looked_up @ prior) / len(looked_up)).double()
        covariance = moments.diagonal() - moments[-1].square()
        ridge = (_RIDGE + len(moments) / len(looked_up)) * covariance + 1.0
        ridge[-1] = 0
        return torch.linalg.solve(moments + ridge.diag(), missed)
