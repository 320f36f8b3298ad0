"""Ordinary layers in the forms that our models use."""

from torch import Tensor, nn
from torch.nn import functional as F


class ReLU(nn.ReLU):
    """In-place ReLU that trains as a leaky one of slope 0, whose CPU gradient is vectorised."""

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu_(x, 0.0) if self.training else x.relu_()


def conv_norm(
    inputs: int,
    outputs: int,
    kernel: int = 3,
    stride: int = 1,
    groups: int = 1,
    relu: bool = True,
    bias: bool = False,
) -> nn.Sequential:
    """Convolution, BatchNorm and ReLU, which the compiler makes one operation."""
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=bias)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), *([ReLU()] if relu else []))


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over the channels of each pixel of (N, C, H, W)."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
