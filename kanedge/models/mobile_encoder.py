"""The compact U-PKAN's convolution blocks, shaped as MobileNetV4-Conv-Small's first stages."""

from collections.abc import Sequence

from torch import Tensor, nn

from kanedge.layers import conv_norm

WIDTHS = (32, 64, 96)
INNER_WIDTHS = (32, 96, 192)


class _Bottleneck(nn.Sequential):
    def __init__(self, width: int) -> None:
        wide = 2 * width
        super().__init__(
            conv_norm(width, wide, 1),
            conv_norm(wide, wide, groups=wide),
            conv_norm(wide, width, 1, relu=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def mobile_stages(bottlenecks: int, inner_widths: Sequence[int] = INNER_WIDTHS) -> nn.ModuleList:
    """Three stages, which end at 1/4, 1/8 and 1/16 of the image's size.

    `inner_widths` are those of the layer that first halves the size in each.
    """
    first, second, third = inner_widths
    return nn.ModuleList(
        [
            nn.Sequential(
                conv_norm(3, first, stride=2), conv_norm(first, 32, stride=2), conv_norm(32, 32, 1)
            ),
            nn.Sequential(conv_norm(32, second, stride=2), conv_norm(second, 64, 1)),
            nn.Sequential(
                conv_norm(64, 64, 5, groups=64, relu=False),
                conv_norm(64, third, 1),
                conv_norm(third, third, 5, stride=2, groups=third),
                conv_norm(third, 96, 1, relu=False),
                *(_Bottleneck(96) for _ in range(bottlenecks)),
            ),
        ]
    )
