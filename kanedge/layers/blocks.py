"""Small blocks that the compiler knows by their class."""

import torch
from torch import Tensor, nn


class SqueezeExcite(nn.Module):
    """Squeeze and excitation (Hu et al., 2018): scales each channel of (N, channels, ...).

    The gates come from all channels' means, through `channels // reduction` units (at least 8).
    """

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__()
        hidden = max(8, channels // reduction)
        self.squeeze, self.excite = nn.Linear(channels, hidden), nn.Linear(hidden, channels)

    def forward(self, x: Tensor) -> Tensor:
        means = x.mean(tuple(range(2, x.dim())))
        gates = self.excite(self.squeeze(means).relu()).sigmoid()
        return x * gates[(..., *[None] * (x.dim() - 2))]


class Fusion(nn.Module):
    """`share * first + (1 - share) * second` for two maps of one shape. `share` is learned."""

    def __init__(self, share: float = 0.3) -> None:
        super().__init__()
        self.logit = nn.Parameter(torch.tensor(share).logit())

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return torch.lerp(second, first, self.logit.sigmoid())


class FloatModule(nn.Module):
    """The compiler keeps a subclass whole and in float. Its forward must return one tensor."""
