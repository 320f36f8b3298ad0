"""Muon (Jordan et al., 2024) for layers that mix channels, and AdamW for the rest.

torch's own Muon takes no convolutions, and works in bfloat16, which most CPUs only emulate.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from kanedge.models.architecture import OptimizerConfig

_MOMENTUM = 0.95
_FEWEST = 16  # A matrix with a shorter side has too few directions to even out.


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The same directions, all about equally strong, by Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        square = x @ x.T
        x = torch.addmm(
            x, torch.addmm(square, square, square, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


def rate_at(config: OptimizerConfig, done: float) -> float:
    if done < config.warm_up:
        return config.learning_rate * (config.first + (1 - config.first) * done / config.warm_up)
    fall = (1 + math.cos(math.pi * (done - config.warm_up) / (1 - config.warm_up))) / 2
    return config.learning_rate * (config.last + (1 - config.last) * fall)


class Optimizer(torch.optim.AdamW):
    def __init__(self, network: nn.Module, config: OptimizerConfig) -> None:
        self._config = config
        learned = [p for p in network.parameters() if p.requires_grad]
        filters = [p for p in learned if p.dim() > 1]
        mixing = {p for p in filters if config.muon and min(len(p), p[0].numel()) >= _FEWEST}
        groups: list[dict[str, Any]] = [
            {"params": [p for p in filters if p in mixing]},
            {"params": [p for p in filters if p not in mixing]},
            {"params": [p for p in learned if p.dim() <= 1], "weight_decay": 0.0},
        ]
        super().__init__(groups, betas=(0.9, 0.99), weight_decay=config.decay, foreach=True)

    @torch.no_grad()
    def advance(self, done: float) -> None:
        """One step, with this share of the budget spent."""
        rate = rate_at(self._config, done)
        for group in self.param_groups:
            group["lr"] = rate
        for weight in self.param_groups[0]["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            self.state[weight].setdefault("step", torch.zeros(()))
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            update = _orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
            # Scaled to the size of AdamW's updates, so that one rate serves both.
            size = 0.2 * max(update.shape) ** 0.5
            weight.mul_(1 - rate * self._config.decay).sub_(
                update.reshape(weight.shape), alpha=rate * size
            )
            weight.grad = None  # So AdamW passes over it.
        self.step()
