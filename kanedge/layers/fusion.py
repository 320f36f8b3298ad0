"""A learned blend of two feature maps."""

import torch
from torch import Tensor, nn


class Fusion(nn.Module):
    """`share * first + (1 - share) * second`, with the share learned and kept within 0..1."""

    def __init__(self, share: float = 0.3) -> None:
        super().__init__()
        self.logit = nn.Parameter(torch.tensor(share).logit())

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return torch.lerp(second, first, self.logit.sigmoid())
