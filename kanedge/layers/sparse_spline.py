"""A uniform-grid KAN layer's forward and backward pass, made for training.

Only `order + 1` basis functions are alive at any input, so only those are computed. Rows go
through in pieces that fit the cache, and nothing but the input is kept for the backward pass.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from kanedge.layers.bspline import grid_position, piece_polynomials

_CPU_PIECE = 1 << 15  # inputs at a time


def _horner(coefficients: Tensor, t: Tensor) -> Tensor:
    value = coefficients[-1].expand(len(t), -1, t.shape[2])
    for coefficient in coefficients[:-1].flip(0):
        value = torch.addcmul(coefficient, value, t)
    return value


class _Piece:
    """The basis at some rows (N, C). Slot 0 is SiLU; the splines follow, then a spare slot."""

    def __init__(self, x: Tensor, knots: Tensor, order: int) -> None:
        slots = knots.shape[1] - order + 1
        position, self.rate = grid_position(x, knots)
        position = position.clamp_(-1, knots.shape[1]).nan_to_num_(-1)
        interval = position.floor()
        self.t = position.sub_(interval)[:, None]
        alive = torch.arange(1 - order, 2, device=x.device)[:, None]
        # Functions that fall off either end land in slot 0, overwritten below, or the spare.
        self.slots = (interval.long()[:, None] + alive).clamp_(0, slots - 1)
        self.polynomials = piece_polynomials(order).to(x)[:, :, None]
        self.basis = x.new_zeros(len(x), slots, x.shape[1])
        self.basis.scatter_(1, self.slots, _horner(self.polynomials, self.t))
        self.basis[:, 0] = F.silu(x)
        self.columns = self.basis.flatten(1)[:, : -x.shape[1]]

    def input_gradient(self, x: Tensor, upstream: Tensor, weight: Tensor) -> Tensor:
        """Overwrites the basis, whose memory it reuses."""
        torch.mm(upstream, weight, out=self.columns)
        gradient: Tensor = torch.ops.aten.silu_backward(self.basis[:, 0], x)
        self.basis[:, 0] = self.basis[:, -1] = 0
        powers = torch.arange(1, len(self.polynomials), device=x.device)[:, None, None]
        slopes = _horner(self.polynomials[1:] * powers, self.t)
        return gradient.addcmul_(self.basis.gather(1, self.slots).mul_(slopes).sum(1), self.rate)


def _rows_at_a_time(x: Tensor) -> int:
    return max(1, _CPU_PIECE // x.shape[1] if x.device.type == "cpu" else len(x))


class SparseSpline(torch.autograd.Function):
    """x (N, C) and weight (outputs, functions * C) to (N, outputs)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, knots: Tensor, order: int) -> Tensor:
        ctx.save_for_backward(x, weight, knots)
        ctx.order = order
        y, step = x.new_empty(len(x), len(weight)), _rows_at_a_time(x)
        for rows, out in zip(x.split(step), y.split(step), strict=True):
            torch.mm(_Piece(rows, knots, order).columns, weight.T, out=out)
        return y

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        x, weight, knots = ctx.saved_tensors
        to_x, to_weight, step = [], torch.zeros_like(weight), _rows_at_a_time(x)
        for rows, above in zip(x.split(step), upstream.split(step), strict=True):
            piece = _Piece(rows, knots, ctx.order)
            to_weight.addmm_(above.T, piece.columns)
            to_x.append(piece.input_gradient(rows, above, weight))
        return torch.cat(to_x), to_weight, None, None
