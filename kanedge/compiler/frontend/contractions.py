"""Linear layers, matrix products, einsums and sums, as weighted sums of a form's rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from kanedge.compiler.frontend.layout import Value, compact, per_row
from kanedge.compiler.frontend.program import Node
from kanedge.compiler.frontend.tracker import Tracker

_FEWEST_PIXELS = 16  # For fewer, a trip from float to integers and back costs more than it saves.
Labels = Sequence[Hashable]


@dataclass(frozen=True)
class _Einsum:
    operands: list[tuple[Any, Labels]]
    output: Labels
    bias: Tensor | None = None


def _batch(count: int) -> list[Hashable]:
    return list(range(-count, 0))


def _labels(term: str, rank: int) -> list[Hashable]:
    before, dots, after = term.partition("...")
    return [*before, *_batch(rank - len(before + after) if dots else 0), *after]


def _as_einsum(node: Node) -> _Einsum | None:
    named, rank = node.named, len(node.shape)
    if node.kind == "linear":
        operands = [(named["input"], _labels("...i", rank)), (named["weight"], "oi")]
        return _Einsum(operands, _labels("...o", rank), named["bias"])
    if node.kind == "einsum":
        terms, arrow, output = named["equation"].replace(" ", "").partition("->")
        pairs = zip(named["tensors"], terms.split(","), strict=True)
        operands = [(x, _labels(term, len(x.shape))) for x, term in pairs]
        return _Einsum(operands, _labels(output, rank)) if arrow else None
    if node.kind in ("sum", "mean"):
        x, axes = named["self"], named.get("dim") or []
        summed, labels = {axis % len(x.shape) for axis in axes}, range(len(x.shape))
        share = node.shape.numel() / x.shape.numel() if node.kind == "mean" else 1.0
        output = [
            f"new {a}" if a in summed else a
            for a in labels
            if named.get("keepdim") or a not in summed
        ]
        return _Einsum([(x, labels), (torch.tensor(share), "")], output) if summed else None
    bias, (a, b) = node.args[0] if node.kind == "addmm" else None, node.args[-2:]
    if node.kwargs or min(len(a.shape), len(b.shape)) < 2:
        return None
    operands = [(a, _labels("...ij", len(a.shape))), (b, _labels("...jk", len(b.shape)))]
    return _Einsum(operands, _labels("...ik", rank), bias)


def _aligned(values: Tensor, labels: Labels, order: Labels) -> Tensor:
    labels = list(labels)
    values = values.permute([labels.index(label) for label in order if label in labels])
    return values[tuple(slice(None) if label in labels else None for label in order)]


def contraction(t: Tracker, node: Node) -> Value | None:
    einsum = _as_einsum(node)
    if not einsum or len(node.inputs) > 1 or any(len({*s}) < len(s) for _, s in einsum.operands):
        return None
    given, labels = next(pair for pair in einsum.operands if isinstance(pair[0], Node))
    value, is_sum = t.value(given), node.kind in ("sum", "mean")
    summed = [axis for axis, label in enumerate(labels) if label not in einsum.output]
    if value.form.source.in_float and not is_sum and set(summed) & set(value.pixel_axes):
        value = t.with_rows_on(given, summed)
    form = value.form
    plain = not form.expands and not form.mixes
    # The mean of plain channels begins a normalisation, which integers would spoil.
    few = form.source.in_float and value.place.numel() < _FEWEST_PIXELS
    if set(summed) & set(value.pixel_axes) or (plain and (is_sum or few)):
        return None
    if form.mixes and not is_sum:
        value = t.unmixed(given)

    every = (label for _, own in einsum.operands for label in own)
    order, rank = list(dict.fromkeys([*einsum.output, *every])), len(einsum.output)
    place, weight = _aligned(value.place, labels, order), torch.ones([1] * len(order))
    for operand, own in einsum.operands:
        if operand is not given:
            weight = weight * _aligned(operand.float(), own, order)
    for axis, pixels in enumerate(place.shape):
        if pixels > 1 and compact(weight).shape[axis] > 1:
            return None
        weight = weight.narrow(axis, 0, 1) if pixels > 1 else weight
    rows, weight = torch.broadcast_tensors(_aligned(value.rows, labels, order).long(), weight)
    count, place = rows.shape[:rank].numel(), place.reshape(place.shape[:rank])
    form = value.form.combined(rows.reshape(count, -1), weight.reshape(count, -1), node.layer)
    bias = per_row(torch.tensor(0.0) if einsum.bias is None else einsum.bias, node.shape, place)
    return None if bias is None else Value(form.affine(1, bias), node.shape, place)
