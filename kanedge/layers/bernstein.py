"""U-KABS's KAN layer of Bernstein polynomials."""

from math import comb

import torch
from torch import Tensor
from torch.nn import functional as F

from kanedge.layers.kan import KANLayer

_MOMENTUM = 0.1


class BernsteinKAN(KANLayer):
    """(N, inputs, ...) to (N, outputs, ...), by SiLU and polynomials of degree `order`.

    They span the input's range, which training takes from each batch. Inference takes its running
    mean, so that a frame's result does not depend on its neighbours.
    """

    span: Tensor

    def __init__(self, inputs: int, outputs: int, order: int = 4) -> None:
        if order < 1:
            raise ValueError("a Bernstein polynomial needs order >= 1")
        super().__init__(inputs, outputs, order + 2)
        self.order = order
        self.register_buffer("span", torch.tensor([-3.0, 3.0]))

    def basis(self, x: Tensor) -> Tensor:
        span = self.span
        if self.training:
            span = torch.stack(x.detach().aminmax()).to(span)
            self.span.lerp_(span, _MOMENTUM)
        z = ((x - span[0]) / (span[1] - span[0] + 1e-6)).clamp(0, 1)
        rising, falling = [z], [1 - z]
        for _ in range(self.order - 1):
            rising.append(rising[-1] * z)
            falling.append(falling[-1] * falling[0])
        inner = [
            comb(self.order, r) * rising[r - 1] * falling[self.order - r - 1]
            for r in range(1, self.order)
        ]
        return torch.stack([F.silu(x), falling[-1], *inner, rising[-1]], 1)
