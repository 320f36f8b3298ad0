"""Which pixel and which row of a `Form` each element of a tensor holds.

Reshapes and transposes only change this record, so they cost nothing in the compiled graph.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from math import prod

import torch
from torch import Tensor, nn

from kanedge.compiler.frontend.forms import Form


def compact(values: Tensor) -> Tensor:
    """With a length of one on each axis along which it does not change."""
    for axis in sorted(range(values.dim()), key=values.stride):
        first = values.narrow(axis, 0, 1)
        if not values.stride(axis) or torch.equal(first.expand_as(values), values):
            values = first
    return values


def counting(shape: Sequence[int], axes: Collection[int]) -> Tensor:
    """0, 1, 2, ... over these axes, with a length of one on the others."""
    shape = [side if axis in axes else 1 for axis, side in enumerate(shape)]
    return torch.arange(prod(shape), dtype=torch.int32).view(shape)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the network. Each axis runs either over pixels or over the form's rows."""

    form: Form
    shape: torch.Size
    place: Tensor
    """Each element's pixel, with a length of one on the other axes. Each pixel occurs once."""

    @property
    def pixel_axes(self) -> list[int]:
        return [axis for axis, side in enumerate(self.place.shape) if side > 1]

    @property
    def row_axes(self) -> list[int]:
        return [a for a, side in enumerate(self.shape) if side > 1 and a not in self.pixel_axes]

    @property
    def rows(self) -> Tensor:
        return counting(self.shape, self.row_axes)

    @property
    def in_order(self) -> bool:
        return torch.equal(self.place, counting(self.shape, self.pixel_axes))

    def has_rows_on(self, axes: Collection[int]) -> bool:
        return set(self.row_axes) <= set(axes) and set(self.pixel_axes).isdisjoint(axes)

    def with_form(self, form: Form) -> "Value":
        return replace(self, form=form)


def as_map(form: Form, shape: torch.Size) -> Value:
    return Value(form, shape, counting(shape, range(2, len(shape))))


def row_shape(shape: Sequence[int], place: Tensor) -> list[int]:
    return [1 if pixels > 1 else side for side, pixels in zip(shape, place.shape, strict=True)]


def per_row(values: Tensor, shape: Sequence[int], place: Tensor) -> Tensor | None:
    """One value for each row, from a tensor that broadcasts. None if it differs between pixels."""
    values = compact(values.expand(shape))
    if any(a > 1 and b > 1 for a, b in zip(values.shape, place.shape, strict=True)):
        return None
    return values.expand(row_shape(shape, place)).flatten()


def rearranged(form: Form, rows: Tensor, place: Tensor, pixels: int) -> Value | None:
    """From each element's row and pixel, which is -1 for a constant. None unless they separate."""
    shape, rows, given = rows.shape, compact(rows), compact(place)
    varying = [axis for axis, side in enumerate(rows.shape) if side > 1]
    place = given.amax(varying, keepdim=True) if varying else given
    if not ((given == place) | (given < 0)).all():
        return None
    place = compact(place)
    if not torch.equal(place.flatten().sort().values, torch.arange(pixels, dtype=place.dtype)):
        return None
    return Value(form.pick(rows.expand(row_shape(shape, place)).flatten().long()), shape, place)


class FromMap(nn.Module):
    """A map of a value's rows, (1, rows, ...), to the tensor as the network has it."""

    def __init__(self, value: Value, dtype: torch.dtype) -> None:
        super().__init__()
        axes = value.row_axes + value.pixel_axes
        self._places = None if value.in_order else value.place.flatten().long()
        self._split, self._rows = [value.shape[axis] for axis in axes], len(value.form)
        self._order, self._shape = sorted(range(len(axes)), key=axes.__getitem__), value.shape
        self._dtype = dtype

    def forward(self, x: Tensor) -> Tensor:
        if self._places is not None:
            x = x.reshape(self._rows, -1).index_select(1, self._places)
        return x.reshape(self._split).permute(self._order).reshape(self._shape).to(self._dtype)


class ToMap(nn.Module):
    """A tensor with pixels on some axes, to (1, rows, *sides)."""

    def __init__(self, pixel_axes: Sequence[int], sides: Sequence[int]) -> None:
        super().__init__()
        self._axes, self._sides = pixel_axes, sides

    def forward(self, x: Tensor) -> Tensor:
        others = [axis for axis in range(x.dim()) if axis not in self._axes]
        return x.permute([*others, *self._axes]).reshape(1, -1, *self._sides).float()
