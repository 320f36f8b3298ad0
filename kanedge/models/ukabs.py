"""U-KABS: ConvSE blocks around KABS blocks, which chain a Bernstein and a spline KAN layer."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from kanedge.layers import BernsteinKAN, ChannelNorm, SplineKAN, SqueezeExcite, conv_norm


def _conv_se(inputs: int, outputs: int, convs: int = 1, stride: int = 1) -> nn.Sequential:
    more = (conv_norm(outputs, outputs) for _ in range(convs - 1))
    return nn.Sequential(conv_norm(inputs, outputs, stride=stride), *more, SqueezeExcite(outputs))


class _KABS(nn.Module):
    """Tokenises, and then: LN(DwConv(KAS(KAB(SE(z)))) + z)."""

    def __init__(
        self, inputs: int, width: int, stride: int, degree: int, grid_size: int, order: int
    ) -> None:
        super().__init__()
        self.tokenise = conv_norm(inputs, width, 3 if stride > 1 else 1, stride, relu=False)
        self.layers = nn.Sequential(
            SqueezeExcite(width),
            BernsteinKAN(width, width, degree),
            SplineKAN(width, width, grid_size, order),
            conv_norm(width, width, groups=width),
        )
        self.norm = ChannelNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.tokenise(x)
        return self.norm(x + self.layers(x))


class UKABS(nn.Module):
    """(N, 3, H, W) to logits (N, classes, H, W).

    `lean` leaves the fine scales little work. Its ConvSE blocks stride where the paper's pool, and
    its head gives 2x2 logits for each cell at a quarter size, in place of the last two blocks.
    """

    stride = 32

    def __init__(
        self,
        classes: int,
        conv_widths: Sequence[int] = (32, 64, 256),
        kan_widths: Sequence[int] = (320, 512),
        bernstein_order: int = 4,
        grid_size: int = 5,
        order: int = 3,
        convs: int = 1,
        lean: bool = False,
    ) -> None:
        super().__init__()
        (half, quarter, eighth), (sixteenth, _) = conv_widths, kan_widths
        kabs = partial(_KABS, degree=bernstein_order, grid_size=grid_size, order=order)
        self.upsample = nn.Upsample(scale_factor=2, mode="bilinear")
        self.down = nn.ModuleList(
            _conv_se(a, b, convs if a > 3 else 1, stride=2)
            if lean
            else _conv_se(a, b, convs).append(nn.MaxPool2d(2))
            for a, b in pairwise([3, *conv_widths])
        )
        self.down.extend(kabs(a, b, 2) for a, b in pairwise([eighth, *kan_widths]))
        self.up = nn.ModuleList(
            [
                kabs(sum(kan_widths), sixteenth, 1),
                kabs(sixteenth + eighth, eighth, 1),
                _conv_se(eighth + quarter, quarter),
            ]
        )
        if lean:
            self.head = nn.Sequential(nn.Conv2d(quarter, 4 * classes, 1), nn.PixelShuffle(2))
        else:
            self.up.append(_conv_se(quarter + half, half))
            last = self.upsample, _conv_se(half, half), nn.Conv2d(half, classes, 1)
            self.head = nn.Sequential(*last)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            x = block(x)
            skips.append(x)
        for block, skip in zip(self.up, reversed(skips[:-1]), strict=False):
            x = block(torch.cat([self.upsample(x), skip], 1))
        return self.head(x)


CompactUKABS = partial(UKABS, conv_widths=(16, 32, 64), kan_widths=(96, 128), convs=2, lean=True)
