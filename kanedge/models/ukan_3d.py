"""3D U-KAN, and UKAN-SE, which adds squeeze and excitation after each convolution block."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from torch import Tensor, nn

from kanedge.layers import Shuffle, SplineKAN, SqueezeExcite, conv_norm
from kanedge.models.ukan import UKAN

_conv = partial(conv_norm, axes=3)


class UKAN3D(UKAN):
    """The paper's network: (N, modalities, D, H, W) to logits (N, classes, D, H, W)."""

    def __init__(
        self,
        classes: int,
        modalities: int,
        widths: Sequence[int] = (128, 160, 256),
        grid_size: int = 5,
        order: int = 3,
        excite: bool = True,
    ) -> None:
        self.axes, self.channels, self.excite = 3, modalities, excite
        super().__init__(classes, widths, grid_size, order)

    def forward(self, x: Tensor) -> Tensor:
        return self.upsample(super().forward(x))


class _KANBlock(nn.Module):
    """U-KAN's tokenised block, without LayerNorm so that every feature stays an integer."""

    def __init__(self, width: int, layers: int, grid_size: int, order: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for left in reversed(range(layers)):
            self.layers.append(SplineKAN(width, width, grid_size, order))
            self.layers.append(_conv(width, width, groups=width, relu=left > 0))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


class CompactUKAN3D(nn.Module):
    """Cut for the edge, and for small structures.

    A convolution block at half size stands on each side of KAN blocks at a quarter and an eighth.
    The head gives 2x2x2 logits for each cell, so nothing works at full size.
    """

    stride = 8

    def __init__(
        self,
        classes: int,
        modalities: int,
        widths: Sequence[int] = (16, 48, 64),
        kan_layers: int = 2,
        grid_size: int = 5,
        order: int = 3,
        excite: bool = True,
    ) -> None:
        super().__init__()
        half, quarter, _ = widths
        kan = partial(_KANBlock, layers=kan_layers, grid_size=grid_size, order=order)

        def gate(width: int) -> nn.Module:
            return SqueezeExcite(width) if excite else nn.Identity()

        first = nn.Sequential(_conv(modalities, half, 4, 2), _conv(half, half), gate(half))
        deeper = (nn.Sequential(_conv(a, b, 3, 2), gate(b), kan(b)) for a, b in pairwise(widths))
        self.down = nn.ModuleList([first, *deeper])
        self.rise = nn.ModuleList(
            nn.Sequential(_conv(a, b, 1, relu=False), nn.Upsample(scale_factor=2))
            for a, b in pairwise(widths[::-1])
        )
        self.up = nn.ModuleList([kan(quarter), nn.Sequential(_conv(half, half), gate(half))])
        self.head = nn.Sequential(logits := nn.Conv3d(half, 8 * classes, 1), Shuffle(2, 2, 2))
        assert logits.bias is not None
        logits.bias.data[:8] += 3  # Nearly all is background, which would take long to learn.

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.down:
            x = stage(x)
            skips.append(x)
        for rise, stage, skip in zip(self.rise, self.up, reversed(skips[:-1]), strict=True):
            x = stage(rise(x) + skip)
        return self.head(x)
