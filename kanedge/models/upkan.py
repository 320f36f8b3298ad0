"""U-PKAN: convolution blocks, P-KAN blocks, D-KAN blocks, convolution blocks, joined by skips."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from kanedge.layers import conv_norm
from kanedge.models import mobile_encoder
from kanedge.models.upkan_blocks import DKAN, PKAN, BlockStyle, ConvUp


class _UShape(nn.Module):
    """(N, 3, H, W) to logits (N, classes, H / 2, W / 2)."""

    def __init__(self, down: list[nn.Module], up: list[nn.Module], head: nn.Module) -> None:
        super().__init__()
        self.down, self.up, self.head = nn.ModuleList(down), nn.ModuleList(up), head

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            x = block(x)
            skips.append(x)
        for block, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            x = block(x, skip)
        return self.head(x)


class UPKAN(_UShape):
    """The paper's network. Each entry of `kan_widths` is a P-KAN block and its D-KAN block."""

    def __init__(
        self,
        classes: int,
        conv_widths: Sequence[int] = (32, 64),
        kan_widths: Sequence[int] = (128, 256, 512),
        kan_layers: int = 3,
        grid_size: int = 10,
        fine_grid_size: int = 15,
        splines: bool = True,
    ) -> None:
        style = BlockStyle(kan_layers, grid_size, fine_grid_size, splines, layer_norm=True)
        convs, kans = list(pairwise([3, *conv_widths])), [conv_widths[-1], *kan_widths]
        down: list[nn.Module] = [nn.Sequential(conv_norm(a, b), nn.MaxPool2d(2)) for a, b in convs]
        down += [PKAN(a, b, 4, style) for a, b in pairwise(kans)]
        up: list[nn.Module] = [DKAN(a, b, b, style) for a, b in pairwise(kans[::-1])]
        up += [ConvUp(a, b, b) for a, b in pairwise(conv_widths[::-1])]
        first = conv_widths[0]
        super().__init__(
            down, up, nn.Sequential(conv_norm(first, first), nn.Conv2d(first, classes, 1))
        )
        self.stride = 2 ** len(down)


class CompactUPKAN(_UShape):
    """U-PKAN cut for the edge.

    KAN layers work where the map is small, LayerNorm is left out so that every feature stays an
    integer, and the head predicts 2x2 logits per cell instead of convolving at half size.
    """

    def __init__(
        self,
        classes: int,
        kan_widths: Sequence[int] = (48, 48),
        kan_layers: int = 1,
        bottlenecks: int = 3,
        grid_size: int = 10,
        fine_grid_size: int = 15,
        splines: bool = True,
        inner_widths: Sequence[int] = mobile_encoder.INNER_WIDTHS,
        decoder_width: int = 48,
    ) -> None:
        style = BlockStyle(kan_layers, grid_size, fine_grid_size, splines, layer_norm=False)
        quarter, eighth, sixteenth = mobile_encoder.WIDTHS
        down = list(mobile_encoder.mobile_stages(bottlenecks, inner_widths))
        down += [PKAN(a, b, 3, style) for a, b in pairwise([sixteenth, *kan_widths])]
        up: list[nn.Module] = [DKAN(a, b, b, style) for a, b in pairwise(kan_widths[::-1])]
        up += [
            DKAN(kan_widths[0], sixteenth, kan_widths[0], style),
            ConvUp(kan_widths[0], eighth, decoder_width),
            ConvUp(decoder_width, quarter, 32),
        ]
        head = nn.Sequential(nn.Conv2d(32, 4 * classes, 1), nn.PixelShuffle(2))
        super().__init__(down, up, head)
        self.stride = 2 ** (len(down) + 1)
