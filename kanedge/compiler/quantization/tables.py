"""A KAN layer as a table look-up and a convolution.

A uint8 input has 256 values, so each edge's curve is a column of 256 numbers. The curves that
leave one input are nearly combinations of a few, which an SVD finds, weighted by how often each
value occurs. Every input gets its own columns, so any basis and any grid lower alike. In a
convolutional KAN, all the taps of an input share its columns.
"""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from kanedge.compiler import graph as g
from kanedge.compiler.passes.lowrank import lost_shares
from kanedge.compiler.quantization.calibrate import block_moments, in_blocks
from kanedge.errors import InputError
from kanedge.layers import CoarseToFineKAN

UNSEEN = 0.02  # Weight given to values that calibration never met, so they stay near right.
_RIDGE = 0.02
_MOST_COLUMNS, _NOTHING = 24, 1e-6
_AT_A_TIME = 1 << 21  # numbers


def by_input(weight: Tensor, channels: int) -> Tensor:
    """A mixing weight (O, functions * C, *kernel) as (C, functions, O * taps)."""
    weight = weight.flatten(2).unflatten(1, (-1, channels))
    return weight.permute(2, 1, 0, 3).flatten(2)


def as_mixing(weight: Tensor, like: g.Conv) -> Tensor:
    """The reverse of `by_input`."""
    weight = weight.unflatten(2, (len(like.weight), *like.weight.shape[2:]))
    return weight.transpose(0, 2).flatten(1, 2).float().contiguous()


class TableFactors:
    def __init__(
        self, basis: g.Basis, mixing: g.Conv, quant: g.QuantParams, rows: tuple[Tensor, Tensor]
    ) -> None:
        self._basis, self._mixing, self._quant = basis, mixing, quant
        samples, coarse = rows
        inputs = quant.values()[:, None] * basis.unit
        regimes = (False, True) if isinstance(basis.layer, CoarseToFineKAN) else (False,)
        full = torch.cat([basis.functions(inputs, coarse) for coarse in regimes])
        # (C, rows, functions). The last row is the convolution's padding.
        full = F.pad(full.permute(2, 0, 1).double(), (0, 0, 0, 1))
        index = quant.levels(samples) + g.LEVELS * coarse.view(-1, 1, 1)
        index = index.nan_to_num(full.shape[1] - 1).long()
        self._index = index + full.shape[1] * torch.arange(len(full))[:, None]
        """(N, C, taps): the row of each sample, among all inputs' rows."""
        counts = self._index.flatten().bincount(minlength=full.shape[:2].numel())
        counts = counts.view(len(full), -1, 1).double() / index[:, 0].numel()
        self._full, self._weight = self._finite(full), by_input(mixing.weight, len(full))

        counts[:, :-1] += UNSEEN / counts.shape[1]
        frequency, weight = counts / counts.sum(1, keepdim=True), self._weight.double()
        mean = (frequency * self._full).sum(1, keepdim=True)
        self._offset = (mean @ weight).sum((0, 1))
        # Outputs weigh the same, because each is about to fill the same integer range.
        whitener = torch.linalg.qr(frequency.sqrt() * (self._full - mean), mode="r").R
        _, strengths, self._directions = torch.linalg.svd(whitener @ weight, full_matrices=False)
        self._columns = (self._full - mean) @ (weight @ self._directions.mT)
        self.residual = lost_shares(strengths.square().sum(0))[:_MOST_COLUMNS]
        """For 1, 2, ... columns: the share of the layer's variance that is lost."""
        self.enough = min(len(self.residual), 1 + sum(lost > _NOTHING for lost in self.residual))
        """More columns than these would hold only what rounding loses anyway."""

    def _finite(self, full: Tensor) -> Tensor:
        """A curve such as sin(x) / x or log(x) has no value at some levels. Neighbours stand in."""
        defined, row = full.isfinite(), torch.arange(full.shape[1])[:, None]
        if not defined[:, :-1].any(1).all():
            raise InputError(f"the network gives NaN or infinite values at {self._basis.name}")
        above = row.where(defined, len(row)).flip(1).cummin(1).values.flip(1)
        below = row.where(defined, 0).cummax(1).values
        return full.gather(1, above.where(defined | (above < len(row) - 1), below))

    def _looked_up(self, table: Tensor, index: Tensor) -> Tensor:
        """(C, rows, columns) to (N, columns * C * taps), in the order of a mixing weight."""
        return F.embedding(index, table.flatten(0, 1)).permute(0, 3, 1, 2).flatten(1)

    @cached_property
    def _exact(self) -> Tensor:
        """(N, O): the layer's outputs on the samples."""
        full, weight = self._full.float(), self._mixing.weight.flatten(1)
        parts = self._index.split(_AT_A_TIME // weight.shape[1] + 1)
        return torch.cat([self._looked_up(full, index) @ weight.T for index in parts])

    def lowered(self, columns: int) -> tuple[g.Basis, g.Conv, Tensor]:
        """The look-up, its convolution with float weights, and that convolution's moments."""
        kept, directions = self._columns[..., :columns], self._directions[:, :columns]
        low, high = kept[:, :-1].amin(1, keepdim=True), kept[:, :-1].amax(1, keepdim=True)
        # The convolution pads with the table's zero, so the padding's row must lie there.
        centre = kept[:, -1:] if any(self._mixing.padding) else (low + high) / 2
        span = 2 * torch.maximum(high - centre, centre - low) + 1e-30
        # A weak column gets fewer levels, so that its weights do not round to nothing.
        step = (span * span.max()).sqrt() / (g.LEVELS - 2)
        levels = ((kept - centre) / step).round().float()
        table = (levels[:, :-1] + g.TABLE_QUANT.zero).byte()
        basis = replace(self._basis, table=table, input_quant=self._quant, quant=g.TABLE_QUANT)

        weight = as_mixing(step.mT * directions, self._mixing)
        bias = (self._offset + (centre @ directions).sum((0, 1))).view(len(weight), -1).sum(1)
        mixing = replace(self._mixing, weight=weight, bias=bias.float())
        mixing, moments = self._corrected(mixing, self._looked_up(levels, self._index))
        return basis, replace(mixing, bias=mixing.bias + self._mixing.bias), moments

    def _corrected(self, mixing: g.Conv, looked_up: Tensor) -> tuple[g.Conv, Tensor]:
        """Inputs move together, so one's kept columns can stand in for another's lost ones."""
        missed = self._exact - looked_up @ mixing.weight.flatten(1).T - mixing.bias
        blocks, changes = in_blocks(looked_up, mixing), []
        moments = block_moments(blocks)
        for block, own in zip(blocks, moments.double(), strict=True):
            ridge = (_RIDGE + looked_up.shape[1] / len(block)) * (own.diagonal() - own[-1] ** 2) + 1
            ridge[-1] = 0
            wanted = (block.T @ missed / len(block)).double()
            changes.append(torch.linalg.solve(own + ridge.diag(), wanted).float())
            missed -= block @ changes[-1]
        change = torch.stack(changes)
        weight = mixing.weight + change[:, :-1].flatten(0, 1).T.reshape(mixing.weight.shape)
        return replace(mixing, weight=weight, bias=mixing.bias + change[:, -1].sum(0)), moments
