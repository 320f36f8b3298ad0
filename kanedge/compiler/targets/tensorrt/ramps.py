"""A KAN layer's table as a few ramps of each input, which a GPU computes in one pointwise kernel.

A ramp is a straight line that the quantizer cuts off at both ends. Ramps laid end to end give every
curve of straight pieces, and the 1x1 convolution's weights are how far each piece rises.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from kanedge.compiler import graph as g
from kanedge.compiler.quantization.calibrate import Histogram
from kanedge.compiler.quantization.tables import UNSEEN, as_mixing, by_input
from kanedge.layers import CoarseToFineKAN

_COUNTS = (2, 3, 4, 6, 8, 12, 16)
_PLACES = torch.linspace(0, g.LEVELS - 1, 52).round().long()
"""The levels at which one ramp may end and the next begin."""
_OFF = -1e6  # An offset that holds a ramp at its foot.
_RISE = g.LEVELS - 1


def _shares(histogram: Histogram, quant: g.QuantParams) -> Tensor:
    """How often each level occurs."""
    levels = quant.levels(histogram.centres).long()
    share = torch.bincount(levels, histogram.counts.double(), g.LEVELS)
    return (share / share.sum().clamp(min=1) + UNSEEN / g.LEVELS) / (1 + UNSEEN)


def _piece_costs(curves: Tensor, share: Tensor) -> Tensor:
    """(C, from, to): the squared error of the best straight piece between two places."""
    level = torch.arange(g.LEVELS).double()[:, None]

    def between(values: Tensor) -> Tensor:
        running = (share[:, None] * values).cumsum(-2)[..., _PLACES, :]
        return running[..., None, :, :] - running[..., :, None, :]

    n, x, y = between(level**0), between(level), between(curves)
    xx, xy = between(level**2) - x * x / n, between(level * curves) - x * y / n
    costs = (between(curves**2) - y * y / n - xy * xy / xx).sum(-1)
    return costs.where(_PLACES[:, None] < _PLACES, torch.inf)


def _knots(costs: Tensor, count: int) -> Tensor:
    """(C, count + 1): the levels that split each input's range at the least cost."""
    best, steps = costs[:, 0], []
    for _ in range(count - 1):
        best, came_from = (best[:, :, None] + costs).min(1)
        steps.append(came_from)
    path = [torch.full((len(costs), 1), len(_PLACES) - 1)]
    for came_from in reversed(steps):
        path.append(came_from.gather(1, path[-1]))
    return _PLACES[torch.cat([0 * path[0], *reversed(path)], 1)].double()


def _heights(knots: Tensor) -> Tensor:
    """(C, levels, ramps), from 0 to 1."""
    level = torch.arange(g.LEVELS)[:, None]
    return ((level - knots[:, None, :-1]) / knots.diff()[:, None]).clamp(0, 1)


def _fit(table: Tensor, weight: Tensor, share: Tensor, loss: float) -> tuple[Tensor, Tensor]:
    """The fewest knots that lose at most `loss` of the variance, and the rises (C, ramps, O)."""
    table = table - (share @ table)[:, None]
    strength = torch.linalg.qr(weight.mT, mode="r").R.mT
    curves, root = table @ strength, share.sqrt()[:, None]
    costs = _piece_costs(curves, share)
    for count in _COUNTS:
        knots = _knots(costs, count)
        heights = _heights(knots)
        heights = root * (heights - (share @ heights)[:, None])
        rises = torch.linalg.solve(heights.mT @ heights, heights.mT @ (root * table))
        lost = (heights @ rises @ strength - root * curves).square().sum()
        if lost <= loss * (root * curves).square().sum():
            break
    return knots, rises @ weight


def _rounded(values: Tensor, step: Tensor, axis: int) -> Tensor:
    """Rounding the running total keeps one value's error from adding to the next one's."""
    totals = (values.cumsum(axis) / step).round()
    return totals.diff(dim=axis, prepend=0 * totals.narrow(axis, 0, 1)) * step


def _feet(
    tables: Sequence[Tensor],
    knots: Sequence[Tensor],
    weight: Tensor,
    share: Tensor,
    rises: Sequence[Tensor],
) -> list[Tensor]:
    """For each table, the bias that makes the mean right."""
    return [
        ((share @ table)[:, None] @ weight - (share @ _heights(k))[:, None] @ r).sum((0, 1))
        for table, k, r in zip(tables, knots, rises, strict=True)
    ]


def as_ramps(
    basis: g.Basis, mixing: g.Conv, histogram: Histogram, shift: float, loss: float
) -> tuple[g.Ramps, g.Conv]:
    """The table and its convolution, for an input from which `shift` has been taken."""
    assert basis.table is not None and basis.input_quant is not None and mixing.step is not None
    quant, share = basis.input_quant, _shares(histogram, basis.input_quant)
    mixing = replace(mixing, weight=mixing.rounded_weight(), for_gpu=True)
    weight = by_input(mixing.weight.double(), len(basis.unit))
    tables = (basis.table.double() - g.TABLE_QUANT.zero).split(g.LEVELS, 1)  # fine, then coarse
    knots, rises = zip(*(_fit(table, weight, share, loss) for table in tables), strict=True)

    feet = partial(_feet, tables, knots, weight, share)
    padded, jump = any(mixing.padding), feet(rises)[-1] - feet(rises)[0]
    if padded:
        jump = 2 * (feet(rises)[0] + rises[0].sum((0, 1)) / 2)
    largest = torch.maximum(torch.cat(rises, 1).abs().amax((0, 1)), jump.abs() / len(weight))
    largest = largest.view(-1, mixing.taps).amax(1).repeat_interleave(mixing.taps)
    step = (largest / (mixing.weight_limit - 2)).clamp(min=1e-25)
    rounded = [_rounded(part, step, 1) for part in rises]
    bias = feet(rounded)
    slopes = [_RISE / k.diff() / quant.scale for k in knots]
    offsets = [
        (shift + (quant.zero - k[:, :-1]) * quant.scale) * slope - g.TABLE_QUANT.zero
        for k, slope in zip(knots, slopes, strict=True)
    ]
    coarse_offset, threshold = None, 0.0
    if isinstance(basis.layer, CoarseToFineKAN):
        # Each grid has ramps of its own. One more, either off or on, makes up their biases' gap.
        fine, coarse, off = *offsets, torch.full_like(offsets[0][:, :1], _OFF)
        gap = ((bias[1] - bias[0]) / len(weight)).expand(len(weight), 1, -1)
        rounded, slopes = [*rounded, _rounded(gap, step, 0)], [*slopes, 0 * off]
        offsets = [fine, off.expand_as(coarse), off]
        coarse_offset = torch.cat([off.expand_as(fine), coarse, -off], 1).T.float()
        threshold = basis.layer.threshold
    constant = bias[0] + torch.cat(rounded, 1).sum((0, 1)) * g.TABLE_QUANT.zero / _RISE
    if padded:
        # A tap in the padding adds nothing, so a ramp that is always on carries what it would.
        on, top = torch.full_like(offsets[0][:, :1], -_OFF), _RISE - g.TABLE_QUANT.zero
        carried = (constant * _RISE / top / len(weight)).expand(len(weight), 1, -1)
        rounded, constant = [*rounded, _rounded(carried, step, 0)], 0 * constant
        slopes, offsets = [*slopes, 0 * on], [*offsets, on]
    ramps = g.Ramps(
        name=basis.name,
        inputs=basis.inputs,
        quant=g.TABLE_QUANT,
        slope=torch.cat(slopes, 1).T.float(),
        offset=torch.cat(offsets, 1).T.float(),
        coarse_offset=coarse_offset,
        unit=basis.unit,
        shift=shift,
        threshold=threshold,
    )
    return ramps, replace(
        mixing,
        weight=as_mixing(torch.cat(rounded, 1) / _RISE, mixing),
        bias=mixing.bias + constant.view(-1, mixing.taps).sum(1).float(),
        step=(step[:: mixing.taps] / _RISE).float(),
    )
