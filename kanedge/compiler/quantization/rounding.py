"""Rounding a convolution's weights to integers with the least change to its output."""

from dataclasses import replace

import torch
from torch import Tensor

from kanedge.compiler import graph as g

_DAMPING = 0.01
_BLOCK = 64
_BIAS_LIMIT = 2**30


def round_weights(op: g.Conv, moments: Tensor, input_scale: float) -> g.Conv:
    """Round one input at a time, and let the inputs still to come make up for each error.

    This is Frantar et al.'s GPTQ. The mean error that is left goes into the bias.
    """
    limit = op.weight_limit
    step = op.weight.abs().flatten(1).amax(1) / limit
    # The bias must fit 32 bits at this step too, even where the weights are all but zero.
    step = torch.maximum(step, op.bias.abs() / (input_scale * _BIAS_LIMIT))
    step = step.clamp(min=1e-30 / input_scale).clamp(min=1e-30)
    exact = (op.weight.flatten(1) / step[:, None]).unflatten(0, (op.groups, -1))
    # (blocks, outputs, inputs), as the moments are.
    exact = exact.unflatten(2, (-1, moments.shape[1] - 1)).transpose(1, 2).flatten(0, 1)

    mean = moments[:, -1:, :-1].double()
    covariance = moments[:, :-1, :-1].double() - mean.mT @ mean
    power = moments[:, :-1, :-1].diagonal(0, 1, 2).mean(1).double() + 1e-300
    covariance = covariance / power.view(-1, 1, 1)
    floor = _DAMPING * covariance.diagonal(0, 1, 2).mean(1).clamp(min=1e-2)
    covariance = covariance + floor.view(-1, 1, 1) * torch.eye(covariance.shape[1])
    # Row i says how the inputs after i best absorb an error at i.
    lower = torch.linalg.cholesky(covariance.flip(1, 2)).flip(1, 2)
    absorb = torch.linalg.solve_triangular(lower, torch.eye(lower.shape[1]).double(), upper=True)
    absorb = (absorb / absorb.diagonal(0, 1, 2)[..., None]).float()

    weight = exact.mT.contiguous()
    for start in range(0, weight.shape[1], _BLOCK):
        end = min(start + _BLOCK, weight.shape[1])
        errors = []
        for i in range(start, end):
            errors.append(weight[:, i] - weight[:, i].round().clamp(-limit, limit))
            weight[:, i:end] -= absorb[:, i, i:end, None] * errors[-1][:, None]
        weight[:, end:] -= absorb[:, start:end, end:].mT @ torch.stack(errors, 1)
    whole = weight.mT.round().clamp(-limit, limit)
    whole, lost = (
        values.unflatten(0, (op.groups, -1)).transpose(1, 2).reshape(len(step), -1) * step[:, None]
        for values in (whole, (exact - whole) * mean.float())
    )
    weights, bias = whole.view(op.weight.shape), op.bias + lost.sum(1)
    return replace(op, weight=weights, bias=bias, step=step)
