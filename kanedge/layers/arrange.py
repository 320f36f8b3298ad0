"""Layers that only rearrange or pick values."""

from math import prod
from operator import mul

from torch import Tensor, nn


def shuffled(x: Tensor, factors: tuple[int, ...]) -> Tensor:
    axes, (channels, *sides) = len(factors), map(int, x.shape[1:])
    fewer = channels // prod(factors)
    order = [0, 1 + axes, *(at for axis in range(1, 1 + axes) for at in (axis, axis + axes + 1))]
    split = x.movedim(1, 1 + axes).reshape(-1, *sides, fewer, *factors)
    return split.permute(order).reshape(-1, fewer, *map(mul, sides, factors))


class Shuffle(nn.Module):
    """PixelShuffle with a factor for each axis: (N, C * a * b, H, W) to (N, C, H * a, W * b)."""

    def __init__(self, *factors: int) -> None:
        super().__init__()
        self.factors = factors

    def forward(self, x: Tensor) -> Tensor:
        return shuffled(x, self.factors)


class Reshape(nn.Module):
    """To (N, *shape), with as many axes as before: a dense layer is a 1x1 convolution."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(-1, *self.shape)


class Channels(nn.Module):
    """`x[:, start:stop]` of (N, C, ...). On a network's input, it costs nothing."""

    def __init__(self, start: int, stop: int) -> None:
        super().__init__()
        self.start, self.stop = start, stop

    def forward(self, x: Tensor) -> Tensor:
        return x[:, self.start : self.stop]
