"""3D U-KAN, and UKAN-SE, which adds squeeze and excitation after each convolution block."""

from collections.abc import Sequence

from torch import Tensor, nn

from kanedge.layers import Shuffle, SplineKAN, SqueezeExcite, conv_norm
from kanedge.models.ukan import UKAN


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
        nn.Module.__init__(self)
        self.assemble(classes, modalities, 3, widths, grid_size, order, True, excite)

    def forward(self, x: Tensor) -> Tensor:
        return self.upsample(super().forward(x))


class _KANBlock(nn.Module):
    """U-KAN's tokenised block, with BatchNorm so that every feature stays an integer."""

    def __init__(self, width: int, layers: int, grid_size: int, order: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for left in reversed(range(layers)):
            self.layers.append(SplineKAN(width, width, grid_size, order))
            self.layers.append(conv_norm(width, width, groups=width, relu=left > 0, axes=3))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


class CompactUKAN3D(nn.Module):
    """Cut for the edge, and for small structures.

    One convolution stage at half size surrounds KAN stages at a quarter and an eighth. Each way up
    is a transposed convolution, and the last of them gives the logits.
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
        half, quarter, eighth = widths

        def block(first: nn.Module, width: int) -> nn.Sequential:
            gate = [SqueezeExcite(width)] if excite else []
            return nn.Sequential(first, *gate)

        def conv(
            inputs: int, outputs: int, kernel: int = 3, stride: int = 1, relu: bool = True
        ) -> nn.Module:
            return conv_norm(inputs, outputs, kernel, stride, relu=relu, axes=3)

        def kan(width: int) -> nn.Module:
            return _KANBlock(width, kan_layers, grid_size, order)

        self.down = nn.ModuleList(
            [
                block(nn.Sequential(conv(modalities, half, 4, 2), conv(half, half)), half),
                nn.Sequential(block(conv(half, quarter, stride=2), quarter), kan(quarter)),
                nn.Sequential(block(conv(quarter, eighth, stride=2), eighth), kan(eighth)),
            ]
        )
        self.rise = nn.ModuleList(
            nn.Sequential(nn.Conv3d(a, 8 * b, 1), Shuffle(2, 2, 2))
            for a, b in ((eighth, quarter), (quarter, half))
        )
        self.up = nn.ModuleList([kan(quarter), block(conv(half, 2 * half), 2 * half)])
        self.head = nn.Sequential(nn.Conv3d(2 * half, 8 * classes, 1), Shuffle(2, 2, 2))

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.down:
            x = stage(x)
            skips.append(x)
        for rise, stage, skip in zip(self.rise, self.up, reversed(skips[:-1]), strict=True):
            x = stage(rise(x) + skip)
        return self.head(x)
