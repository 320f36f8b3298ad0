"""Layers that only rearrange or pick values."""

from math import prod

from torch import Tensor, nn


def shuffle_plan(shape: tuple[int, ...], factors: tuple[int, ...]) -> tuple[list[int], ...]:
    """For (N, C, ...) with its channels last: how to split it, reorder that, and join it again."""
    count, channels, *sides = shape
    axes, fewer = len(sides), channels // prod(factors)
    order = [0, 1 + axes, *(at for axis in range(1, 1 + axes) for at in (axis, axis + axes + 1))]
    grown = [side * factor for side, factor in zip(sides, factors, strict=True)]
    return [count, *sides, fewer, *factors], order, [count, fewer, *grown]


def shuffled(x: Tensor, factors: tuple[int, ...]) -> Tensor:
    split, order, final = shuffle_plan(tuple(x.shape), factors)
    return x.movedim(1, x.dim() - 1).reshape(split).permute(order).reshape(final)


class Shuffle(nn.Module):
    """PixelShuffle with a factor for each axis. After a convolution, it makes a transposed one."""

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
    """Channels `start` to `stop`, excluded. On a network's input, it costs nothing."""

    def __init__(self, start: int, stop: int) -> None:
        super().__init__()
        self.start, self.stop = start, stop

    def forward(self, x: Tensor) -> Tensor:
        return x[:, self.start : self.stop]
