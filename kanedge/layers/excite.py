"""Squeeze and excitation (Hu et al., 2018)."""

from torch import Tensor, nn


class SqueezeExcite(nn.Module):
    """Scales each channel of (N, C, ...) by a gate that all channels' means decide."""

    def __init__(self, channels: int, reduction: int = 8) -> None:
        super().__init__()
        hidden = max(8, channels // reduction)
        self.squeeze, self.excite = nn.Linear(channels, hidden), nn.Linear(hidden, channels)

    def forward(self, x: Tensor) -> Tensor:
        means = x.mean(tuple(range(2, x.dim())))
        gates = self.excite(self.squeeze(means).relu()).sigmoid()
        return x * gates[(..., *[None] * (x.dim() - 2))]
