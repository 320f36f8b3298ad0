"""U-KAN (Li et al., 2024): three convolution stages around two tokenised KAN stages."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from kanedge.layers import ChannelNorm, SiLULayer, SplineKAN, SqueezeExcite, conv_norm
from kanedge.layers.conv import CONVS


class _KANBlock(nn.Module):
    def __init__(self, width: int, grid_size: int, order: int, splines: bool, axes: int) -> None:
        super().__init__()
        self.before, self.after = ChannelNorm(width), ChannelNorm(width)
        layers: list[nn.Module] = []
        for _ in range(3):
            kan = SplineKAN(width, width, grid_size, order) if splines else SiLULayer(width, width)
            layers += [kan, conv_norm(width, width, groups=width, bias=True, axes=axes)]
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.after(x + self.layers(self.before(x)))


class UKAN(nn.Module):
    """(N, 3, H, W) to logits (N, classes, H / 2, W / 2).

    The published network upsamples once more and then applies its 1x1 head. Both are linear, so
    the head can come first, which leaves that upsampling to whoever wants the mask.
    """

    stride, axes, channels, excite = 32, 2, 3, False

    def __init__(
        self,
        classes: int,
        widths: Sequence[int] = (128, 160, 256),
        grid_size: int = 5,
        order: int = 3,
        splines: bool = True,
    ) -> None:
        super().__init__()
        axes, channels, excite = self.axes, self.channels, self.excite

        def two_convs(*widths: int) -> nn.Sequential:
            convs = (conv_norm(a, b, bias=True, axes=axes) for a, b in pairwise(widths))
            return nn.Sequential(*convs, *([SqueezeExcite(widths[-1])] if excite else []))

        convs, conv = [widths[0] // 8, widths[0] // 4, widths[0]], CONVS[axes]
        self.encoders = nn.ModuleList(two_convs(a, b, b) for a, b in pairwise([channels, *convs]))
        self.embeds = nn.ModuleList(
            nn.Sequential(conv(a, b, 3, 2, 1), ChannelNorm(b)) for a, b in pairwise(widths)
        )
        self.blocks = nn.ModuleList(
            _KANBlock(width, grid_size, order, splines, axes)
            for width in (*widths[1:], *widths[1::-1])
        )
        rising = [widths[2], widths[1], *convs[::-1], convs[0]]
        self.decoders = nn.ModuleList(two_convs(a, a, b) for a, b in pairwise(rising))
        self.pool = nn.MaxPool2d(2) if axes == 2 else nn.MaxPool3d(2)
        self.upsample = nn.Upsample(scale_factor=2, mode="bilinear" if axes == 2 else "trilinear")
        self.head = conv(convs[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for encoder in self.encoders:
            x = self.pool(encoder(x))
            skips.append(x)
        for stage, embed in enumerate(self.embeds):
            x = self.blocks[stage](embed(x))
            skips.append(x)
        for stage, skip in enumerate(reversed(skips[:-1])):
            x = self.upsample(self.decoders[stage](x)) + skip
            if stage < 2:
                x = self.blocks[2 + stage](x)
        return self.head(self.decoders[-1](x))
