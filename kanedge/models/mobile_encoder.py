"""The compact U-PKAN's convolution blocks, shaped as MobileNetV4-Conv-Small's first stages."""

from torch import Tensor, nn

from kanedge.layers import conv_norm

WIDTHS = (32, 64, 96)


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


def mobile_stages(bottlenecks: int) -> nn.ModuleList:
    """Three stages, which end at 1/4, 1/8 and 1/16 of the image's size."""
    return nn.ModuleList(
        [
            nn.Sequential(
                conv_norm(3, 32, stride=2), conv_norm(32, 32, stride=2), conv_norm(32, 32, 1)
            ),
            nn.Sequential(conv_norm(32, 96, stride=2), conv_norm(96, 64, 1)),
            nn.Sequential(
                conv_norm(64, 64, 5, groups=64, relu=False),
                conv_norm(64, 192, 1),
                conv_norm(192, 192, 5, stride=2, groups=192),
                conv_norm(192, 96, 1, relu=False),
                *(_Bottleneck(96) for _ in range(bottlenecks)),
            ),
        ]
    )
