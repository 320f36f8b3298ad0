"""The compiler's view of a network: a list of operations on (1, C, H, W) or (1, C, D, H, W).

One form serves every stage. Quantizing only fills in `quant`, `step` and `table`, and running a
graph simulates the integer arithmetic that those imply.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from typing_extensions import dataclass_transform

from kanedge.arrays import Rgb, subsample
from kanedge.layers import CoarseToFineKAN
from kanedge.layers.arrange import shuffled
from kanedge.runtime.pixels import with_alpha

PIXELS = "pixels"
"""The graph's input: RGBA minus 128. Alpha is opaque, so it shows a convolution its padding."""
LEVELS = 256
_STAGE_WORK = 6e10  # multiply-adds, a few seconds of one core
T = TypeVar("T")


def rounded(x: Tensor) -> Tensor:
    """Rounding with a straight-through gradient."""
    return x + (x.round() - x).detach() if x.requires_grad else x.round()


def with_axes(values: Tensor, axes: int) -> Tensor:
    """With so many more axes of length one: a matrix as a 1x1 convolution's weight."""
    return values[(..., *[None] * axes)]


def along(values: Tensor, axis: int, like: Tensor) -> Tensor:
    """One value for each place on an axis of `like`, shaped to broadcast against it."""
    return values.view(-1, *[1] * (like.dim() - axis - 1))


@dataclass(frozen=True)
class QuantParams:
    """The uint8 value q stands for (q - zero) * scale."""

    scale: float
    zero: int

    @staticmethod
    def over(low: float, high: float) -> "QuantParams":
        low, high = min(low, 0.0), max(high, 0.0)
        scale = float(torch.tensor(max(high - low, 1e-20) / (LEVELS - 1)))
        return QuantParams(scale, round(-low / scale))

    def levels(self, x: Tensor) -> Tensor:
        return (rounded(x / self.scale) + self.zero).clamp(0, LEVELS - 1)

    def fake_quantize(self, x: Tensor) -> Tensor:
        return rounded(x / self.scale).clamp(-self.zero, LEVELS - 1 - self.zero) * self.scale

    def values(self) -> Tensor:
        return (torch.arange(LEVELS) - self.zero) * self.scale


PIXEL_QUANT = QuantParams(1.0, 128)
TABLE_QUANT = QuantParams(1.0, 128)


@dataclass_transform(frozen_default=True, eq_default=False, kw_only_default=True)
@dataclass(frozen=True, eq=False, kw_only=True)
class Op:
    name: str
    """Also the name of its output."""
    inputs: tuple[str, ...]
    quant: QuantParams | None = None
    """Of its output, or None where that stays in float."""

    always_float: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, eq=False, kw_only=True)

    @property
    def ends_in_relu(self) -> bool:
        return isinstance(self, Relu) or (isinstance(self, Conv | Add) and self.relu)

    def run(self, *x: Tensor) -> Tensor:
        raise NotImplementedError

    def apply(self, *x: Tensor) -> Tensor:
        """`run`, with the output rounded as the integer graph rounds it."""
        y = self.run(*x)
        return self.quant.fake_quantize(y) if self.quant and not isinstance(self, Basis) else y


class Conv(Op):
    weight: Tensor
    bias: Tensor
    stride: tuple[int, ...] = ()
    padding: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    groups: int = 1
    relu: bool = False
    ceiling: float | None = None
    """The 6 of ReLU6."""
    step: Tensor | None = None
    """Per output channel, what one integer of weight is worth. None for float weights."""
    for_gpu: bool = False

    def __post_init__(self) -> None:
        for name, usual in (("stride", 1), ("padding", 0), ("dilation", 1)):
            object.__setattr__(self, name, getattr(self, name) or (usual,) * self.axes)

    @property
    def axes(self) -> int:
        return self.weight.dim() - 2

    @property
    def taps(self) -> int:
        return self.weight.shape[2:].numel()

    @property
    def depthwise(self) -> bool:
        return 1 < self.groups == len(self.weight) and self.weight.shape[1] == 1

    @property
    def pointwise(self) -> bool:
        return {*self.weight.shape[2:], *self.stride} == {1} and not any(self.padding)

    @property
    def weight_limit(self) -> int:
        # x86 without VNNI adds pairs of products in 16 bits: 2 * 255 * 64 fits, and no more.
        # Depthwise kernels widen first.
        return 127 if self.depthwise or self.for_gpu else 64

    def integer_weight(self) -> Tensor:
        assert self.step is not None
        limit = self.weight_limit
        return rounded(self.weight / along(self.step, 0, self.weight)).clamp(-limit, limit)

    def rounded_weight(self) -> Tensor:
        if self.step is None:
            return self.weight
        return self.integer_weight() * along(self.step, 0, self.weight)

    def run(self, *x: Tensor) -> Tensor:
        conv, weight = F.conv2d if self.axes == 2 else F.conv3d, self.rounded_weight()
        y = conv(x[0], weight, self.bias, self.stride, self.padding, self.dilation, self.groups)
        y = y.relu_() if self.relu else y
        return y if self.ceiling is None else y.clamp(max=self.ceiling)


class Basis(Op):
    """A KAN layer's functions of each input. The convolution after it does the mixing."""

    layer: nn.Module
    """Has `basis`, as a `KANLayer` does."""
    unit: Tensor
    """Per channel, what the input must be multiplied by to be in the layer's own units."""
    table: Tensor | None = None
    """uint8 (C, rows, columns): a row per input level, and as many again for a coarse grid."""
    input_quant: QuantParams | None = None

    def functions(self, rows: Tensor, coarse: bool = False) -> Tensor:
        """(N, C) in the layer's units, to (N, functions, C)."""
        if coarse and isinstance(self.layer, CoarseToFineKAN):
            return self.layer.coarse_basis(rows)
        return self.layer.basis(rows)  # type: ignore[operator]

    def is_coarse(self, x: Tensor) -> Tensor:
        if isinstance(self.layer, CoarseToFineKAN):
            return self.layer.is_coarse(x * along(self.unit, 1, x))
        return torch.tensor([False])

    def look_up(self, rows: Tensor, coarse: Tensor) -> Tensor:
        """(N, C) to (N, columns, C). Gradients follow the table's slope."""
        table, quant = self.table, self.input_quant
        assert table is not None and quant is not None
        level, flat = quant.levels(rows), table.flatten(0, 1).float() - TABLE_QUANT.zero
        starts = torch.arange(len(table)) * table.shape[1] + LEVELS * coarse.view(-1, 1)

        def at(offset: int) -> Tensor:
            row = (level.detach().round() + offset).clamp(0, LEVELS - 1).long()
            return F.embedding(row + starts, flat).mT

        if not rows.requires_grad:
            return at(0)
        return at(0) + (level - level.detach())[:, None] * (at(2) - at(-2)) / 4

    def run_on(self, x: Tensor, coarse: bool) -> Tensor:
        rows = x.movedim(1, x.dim() - 1).flatten(0, -2)
        if self.table is None:
            columns = self.functions(rows * self.unit, coarse)
        else:
            columns = self.look_up(rows, torch.tensor(coarse))
        return columns.reshape(1, *x.shape[2:], -1).movedim(x.dim() - 1, 1)

    def run(self, *x: Tensor) -> Tensor:
        return self.run_on(x[0], bool(self.is_coarse(x[0])))


class Ramps(Op):
    """A table's pointwise stand-in: straight lines of each input, which quantizing clips."""

    slope: Tensor
    offset: Tensor
    """(columns, C)"""
    coarse_offset: Tensor | None = None
    """Takes the place of `offset` if `(x + shift) * unit` has a variance of at most `threshold`."""
    unit: Tensor
    shift: float
    threshold: float = 0.0

    def run(self, *x: Tensor) -> Tensor:
        offset = self.offset
        if self.coarse_offset is not None:
            variance = ((x[0] + self.shift) * along(self.unit, 1, x[0])).var(correction=0)
            offset = self.coarse_offset if variance <= self.threshold else offset
        slope, offset = (with_axes(values, x[0].dim() - 2) for values in (self.slope, offset))
        return (x[0] * slope + offset).flatten(0, 1)[None]


class Add(Op):
    shares: tuple[float, float] = (1.0, 1.0)
    relu: bool = False

    def run(self, *x: Tensor) -> Tensor:
        y = self.shares[0] * x[0] + self.shares[1] * x[1]
        return y.relu_() if self.relu else y


class Relu(Op):
    def run(self, *x: Tensor) -> Tensor:
        return x[0].relu()


class Activation(Op):
    """Any function of each value alone. In integers it is a table of one column."""

    function: nn.Module
    """Takes and gives (1, C, ...)."""
    channels: int
    """How many curves it has: 1 where all channels share one."""
    kind: str

    def curves(self, x: Tensor) -> Tensor:
        """(N,) to (N, channels)."""
        y = self.function(x.view(1, 1, 1, -1).expand(1, self.channels, 1, -1))
        return y[0, :, 0].T.nan_to_num(0)

    def run(self, *x: Tensor) -> Tensor:
        return self.function(x[0])


class Mul(Op):
    """Of two maps, or of a map and its gates: one for each channel, or one for each pixel."""

    def run(self, *x: Tensor) -> Tensor:
        return x[0] * x[1]


class Concat(Op):
    def run(self, *x: Tensor) -> Tensor:
        return torch.cat(x, 1)


class Move(Op):
    """Picks, mixes or rearranges values within their range, so it is quantized as its input is."""


class MaxPool(Move):
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]

    def run(self, *x: Tensor) -> Tensor:
        pool = F.max_pool2d if len(self.kernel) == 2 else F.max_pool3d
        return pool(x[0], self.kernel, self.stride, self.padding)


class Resize(Move):
    sides: tuple[int, ...]
    mode: str
    align_corners: bool | None = None

    def run(self, *x: Tensor) -> Tensor:
        return F.interpolate(x[0], self.sides, None, self.mode, self.align_corners)


class Shuffle(Move):
    factors: tuple[int, ...]
    by_pixel: bool = False
    """Whether each output pixel's channels lie together in the input. In PixelShuffle, each
    output channel's pixels do."""

    def run(self, *x: Tensor) -> Tensor:
        y = x[0]
        if self.by_pixel:
            y = y.unflatten(1, (prod(self.factors), -1)).transpose(1, 2).flatten(1, 2)
        return shuffled(y, self.factors)


class Pick(Move):
    channels: tuple[int, ...]

    def run(self, *x: Tensor) -> Tensor:
        return x[0].movedim(1, -1)[..., list(self.channels)].movedim(-1, 1)


class Pad(Move):
    pads: tuple[int, ...]
    """As `F.pad` takes them. A negative one crops."""
    mode: str = "constant"

    def run(self, *x: Tensor) -> Tensor:
        return F.pad(x[0], self.pads, self.mode)


class Reshape(Move):
    shape: tuple[int, ...]

    def run(self, *x: Tensor) -> Tensor:
        return x[0].reshape(self.shape)


class Mean(Op):
    """Of each channel. It stays in float: an unusual input would fall outside any fitted range."""

    def run(self, *x: Tensor) -> Tensor:
        return x[0].mean(tuple(range(2, x[0].dim())), keepdim=True)


class Excite(Op):
    """Scales its first input's channels by gates, worked out in float from its second, a `Mean`."""

    squeeze: Tensor
    squeeze_bias: Tensor
    excite: Tensor
    excite_bias: Tensor

    def run(self, *x: Tensor) -> Tensor:
        hidden = F.linear(x[1].flatten(), self.squeeze, self.squeeze_bias).relu()
        return x[0] * along(F.linear(hidden, self.excite, self.excite_bias).sigmoid(), 1, x[0])


class Norm(Op):
    """LayerNorm over channels. It is computed in float, between integer neighbours."""

    weight: Tensor
    bias: Tensor
    eps: float
    always_float = True

    def run(self, *x: Tensor) -> Tensor:
        y = F.layer_norm(x[0].movedim(1, -1), self.weight.shape, self.weight, self.bias, self.eps)
        return y.movedim(-1, 1)


class GroupNorm(Op):
    """Also InstanceNorm, which has a group for each channel."""

    groups: int
    weight: Tensor
    bias: Tensor
    eps: float
    unit: Tensor
    """Per channel, what the input must first be multiplied by."""
    always_float = True

    def run(self, *x: Tensor) -> Tensor:
        y = x[0] * along(self.unit, 1, x[0])
        return F.group_norm(y, self.groups, self.weight, self.bias, self.eps)


class FloatFallback(Op):
    """Anything with no integer form. It stays in float, as torch exports it."""

    module: nn.Module
    kind: str
    always_float = True

    def run(self, *x: Tensor) -> Tensor:
        return self.module(*(value.clone() for value in x))  # It may work in place.


@dataclass(frozen=True)
class Graph:
    shape: tuple[int, ...]
    """Of the pixels that it takes."""
    ops: tuple[Op, ...]
    """In running order. The last gives the logits."""
    classes: int = 0
    """How many of the output's planes are class logits. Any after them pass through unchanged."""
    centred: bool = False
    """Whether the class logits have had their mean taken off."""
    by_name: dict[str, Op] = field(init=False)
    readers: dict[str, list[Op]] = field(init=False)

    def __post_init__(self) -> None:
        readers: dict[str, list[Op]] = defaultdict(list)
        for op in self.ops:
            for name in op.inputs:
                readers[name].append(op)
        object.__setattr__(self, "by_name", {op.name: op for op in self.ops})
        object.__setattr__(self, "readers", readers)

    def swapped(self, changed: list[Op]) -> "Graph":
        """A copy in which each changed operation takes the place of its namesake."""
        return replace(self, ops=tuple((self.by_name | {op.name: op for op in changed}).values()))

    def mixing(self, basis: Op) -> Conv:
        conv = self.readers[basis.name][0]
        assert isinstance(conv, Conv)
        return conv

    def feeds_activation(self, op: Op) -> bool:
        """Whether this is a convolution or a sum that only an `Activation` reads."""
        readers = self.readers[op.name]
        return isinstance(op, Conv | Add) and [type(r) for r in readers] == [Activation]

    def origin(self, name: str) -> str:
        """The tensor whose quantization this one shares."""
        op = self.by_name.get(name)
        return self.origin(op.inputs[0]) if isinstance(op, Move) else name

    def quant_of(self, name: str) -> QuantParams | None:
        return PIXEL_QUANT if name == PIXELS else self.by_name[name].quant

    def steps(self, pixels: Rgb) -> Iterator[tuple[str, Tensor]]:
        """Each tensor in turn, from an image at the graph's size."""
        rgba = torch.from_numpy(np.array(with_alpha(pixels)[None]))
        values = {PIXELS: (rgba.float() - PIXEL_QUANT.zero).movedim(-1, 1)}
        yield PIXELS, values[PIXELS]
        for op in self.ops:
            values[op.name] = op.apply(*(values[name] for name in op.inputs))
            for name in op.inputs:
                if self.readers[name][-1] is op:
                    values.pop(name, None)
            yield op.name, values[op.name]

    def activations(self, images: Sequence[Rgb]) -> Iterator[tuple[str, Tensor]]:
        return (step for pixels in images for step in self.steps(pixels))

    def logits(self, pixels: Rgb) -> Tensor:
        return next(value for name, value in self.steps(pixels) if name == self.ops[-1].name)

    @torch.no_grad()
    def examples(self) -> dict[str, Tensor]:
        """Every tensor on a blank input."""
        return dict(self.steps(np.zeros(self.shape, np.uint8)))

    @cached_property
    def shapes(self) -> dict[str, torch.Size]:
        return {name: value.shape for name, value in self.examples().items()}

    def multiply_adds(self) -> dict[str, int]:
        """Multiply-adds per frame, for each convolution."""
        convs = (op for op in self.ops if isinstance(op, Conv))
        return {op.name: op.weight.numel() * self.shapes[op.name][2:].numel() for op in convs}

    def affordable(self, inputs: Sequence[T], least: int, most: int, share: float = 1) -> list[T]:
        """As many of the inputs as a stage has time to run, so that a large network gets fewer."""
        work = sum(self.multiply_adds().values()) + 30 * sum(map(prod, self.shapes.values()))
        return subsample(inputs, min(most, max(least, int(share * _STAGE_WORK / work))))
