"""Ordinary layers in the forms that our models use."""

from torch import Tensor, nn
from torch.nn import functional as F

CONVS: dict[int, type[nn.Conv2d | nn.Conv3d]] = {2: nn.Conv2d, 3: nn.Conv3d}
_NORMS: dict[int, type[nn.BatchNorm2d | nn.BatchNorm3d]] = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}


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
    axes: int = 2,
) -> nn.Sequential:
    """Convolution, BatchNorm and ReLU, which the compiler makes one operation.

    (N, inputs, H, W) to (N, outputs, H / stride, W / stride), rounded up for an odd `kernel`.
    `axes=3` is for (N, inputs, D, H, W). `groups` and `bias` are the convolution's.
    """
    conv = CONVS[axes](inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=bias)
    return nn.Sequential(conv, _NORMS[axes](outputs), *([ReLU()] if relu else []))


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over the channels of each pixel of (N, C, ...). Its first argument is C."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, x.dim() - 1)).movedim(x.dim() - 1, 1)
