"""A short distillation of a graph from the float network that it stands for. It needs no labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from kanedge.arrays import Rgb
from kanedge.compiler import graph as g
from kanedge.progress import tracked
from kanedge.runtime.spec import Spec

TUNING_STEPS = 200
_RATE = 2e-4  # relative to each filter's size


def _gap(outputs: Tensor, target: Tensor, classes: int) -> Tensor:
    if not classes:
        return F.mse_loss(outputs, target)
    return F.cross_entropy(outputs[:, :classes], target[:, :classes].softmax(1))


def finetune(student: g.Graph, teacher: g.Graph, spec: Spec, images: Sequence[Rgb]) -> g.Graph:
    """Quantization-aware: rounding and tables are simulated as it learns."""
    convs = [op for op in student.ops if isinstance(op, g.Conv)]
    sizes = [g.along(op.weight.square().flatten(1).mean(1).sqrt(), 0, op.weight) for op in convs]
    moves = [torch.zeros_like(t, requires_grad=True) for op in convs for t in (op.weight, op.bias)]

    def moved() -> g.Graph:
        changed: list[g.Op] = [
            replace(op, weight=op.weight + size * weight, bias=op.bias + size.flatten() * bias)
            for op, size, weight, bias in zip(convs, sizes, moves[::2], moves[1::2], strict=True)
        ]
        return student.swapped(changed)

    optimizer, rng = torch.optim.Adam(moves, _RATE, foreach=True), np.random.default_rng(0)
    steps = len(teacher.affordable(range(TUNING_STEPS), TUNING_STEPS // 4, TUNING_STEPS))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, steps, pct_start=0.15)
    for _ in tracked(range(steps), "fine-tuning"):
        pixels = images[int(rng.integers(len(images)))]
        pixels = np.flip(pixels, tuple(a for a in spec.flip_axes if rng.choice([False, True])))
        with torch.no_grad():
            target = teacher.logits(pixels)
        with torch.enable_grad():
            optimizer.zero_grad()
            _gap(moved().logits(pixels), target, student.classes).backward()
        torch.nn.utils.clip_grad_norm_(moves, 0.1, foreach=True)
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return moved()
