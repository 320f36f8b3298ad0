"""A uniform-grid KAN layer's forward and backward pass, made for training.

Only `order + 1` basis functions are alive at any input, so only those are computed. Rows go
through in pieces that fit the cache, and the backward pass needs none of the intermediate values.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from kanedge.layers.bspline import grid_position, piece_polynomials

_CPU_PIECE, _GPU_PIECE = 1 << 15, 1 << 22  # inputs at a time


def _horner(coefficients: Tensor, t: Tensor) -> Tensor:
    value = coefficients[-1].expand(len(t), -1, t.shape[2])
    for coefficient in coefficients[:-1].flip(0):
        value = torch.addcmul(coefficient, value, t)
    return value


class _Piece:
    """The basis at some rows (N, C), as (N, slots, C): SiLU, the splines, then a spare slot."""

    def __init__(self, x: Tensor, knots: Tensor, order: int) -> None:
        self._x, (rows, width) = x, x.shape
        self._shape = rows, knots.shape[1] - order + 1, width
        position, self._rate = grid_position(x, knots)
        position = position.clamp_(-1, knots.shape[1]).nan_to_num_(-1)
        interval = position.floor()
        self._t = position.sub_(interval)[:, None]
        self._polynomials = piece_polynomials(order).to(x)[:, :, None]
        # Functions that fall off either end land in SiLU's slot, written later, or in the spare.
        steps = partial(torch.arange, dtype=torch.int32, device=x.device)
        slots = (interval.int()[:, None] + steps(1 - order, 2)[:, None]).clamp_(
            0, self._shape[1] - 1
        )
        starts = steps(rows).view(-1, 1, 1) * (self._shape[1] * width) + steps(width)
        # Flat places, because torch scatters and gathers along one axis four times as fast.
        self._places = torch.add(starts, slots, alpha=width).flatten()

    def _without_spare(self, basis: Tensor) -> Tensor:
        return basis.flatten(1)[:, : -self._shape[2]]

    def columns(self) -> Tensor:
        basis, values = self._x.new_zeros(self._shape), _horner(self._polynomials, self._t)
        basis.view(-1).scatter_(0, self._places.long(), values.flatten())
        basis[:, 0] = F.silu(self._x)
        return self._without_spare(basis)

    def input_gradient(self, upstream: Tensor, weight: Tensor) -> Tensor:
        to_basis = self._x.new_empty(self._shape)
        torch.mm(upstream, weight, out=self._without_spare(to_basis))
        gradient: Tensor = torch.ops.aten.silu_backward(to_basis[:, 0], self._x)
        to_basis[:, 0] = to_basis[:, -1] = 0
        powers = torch.arange(1, len(self._polynomials), device=weight.device)[:, None, None]
        slopes = _horner(self._polynomials[1:] * powers, self._t)
        alive = to_basis.view(-1).index_select(0, self._places).view(slopes.shape)
        return gradient.addcmul_(alive.mul_(slopes).sum(1), self._rate)


def _rows_at_a_time(x: Tensor) -> int:
    return max(1, (_CPU_PIECE if x.device.type == "cpu" else _GPU_PIECE) // x.shape[1])


class SparseSpline(torch.autograd.Function):
    """x (N, C) and weight (outputs, functions * C) to (N, outputs)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, knots: Tensor, order: int) -> Tensor:
        ctx.order, step = order, _rows_at_a_time(x)
        y, kept = x.new_empty(len(x), len(weight)), []
        for rows, out in zip(x.split(step), y.split(step), strict=True):
            columns = _Piece(rows, knots, order).columns()
            torch.mm(columns, weight.T, out=out)
            if ctx.needs_input_grad[1]:
                kept.append(columns)
        ctx.save_for_backward(x, weight, knots, *kept)
        return y

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        x, weight, knots, *kept = ctx.saved_tensors
        step, to_weight = _rows_at_a_time(x), torch.zeros_like(weight)
        above = upstream.split(step)
        for part, columns in zip(above, kept, strict=False):
            to_weight.addmm_(part.T, columns)
        pieces = (_Piece(rows, knots, ctx.order) for rows in x.split(step))
        to_x = [
            piece.input_gradient(part, weight) for piece, part in zip(pieces, above, strict=True)
        ]
        return torch.cat(to_x), to_weight, None, None
