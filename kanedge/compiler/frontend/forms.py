"""What a network computes at each pixel, in a form that shows whether it is a KAN.

An *atom* is a function of one channel of one map. A `Form` is a list of rows, each a weighted sum
of atoms. Linear operations only change the weights. Any other operation makes new atoms, provided
that each row it reads depends on a single channel. So whatever stays a `Form` is, provably, a sum
of functions of one input each.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

CONSTANT, MANY = -1, -2
"""What a row depends on, where that is not one channel."""


@dataclass(frozen=True)
class Window:
    """A convolution's geometry."""

    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    pads_input: bool
    """Whether the padding's zeros go through the functions, as after `unfold`."""


@dataclass(frozen=True, eq=False)
class Step:
    """A run of atoms that one elementwise operation made."""

    first: int
    count: int
    operation: Callable[..., Tensor] | None
    """None passes its one argument on."""
    args: Sequence["Form"]
    dtypes: Sequence[torch.dtype]


@dataclass(eq=False)
class Source:
    """A map in the graph, and the atoms of it so far. The first are its channels themselves."""

    make: Callable[[], str]
    channels: int
    sides: tuple[int, ...]
    in_float: bool = False
    """Whether a float fallback made it."""
    steps: list[Step] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.channel_of = torch.arange(self.channels)

    @cached_property
    def name(self) -> str:
        return self.make()

    def atoms(self, index: Tensor) -> "Form":
        index = index[:, None]
        return Form(self, index, 0 * index, torch.ones(index.shape), torch.zeros(len(index)))

    def whole(self) -> "Form":
        return self.atoms(torch.arange(self.channels))

    def constants(self, values: Tensor) -> "Form":
        return self.atoms(torch.zeros(len(values), dtype=torch.long)).affine(0, values.float())

    def step_of(self, atoms: Tensor) -> Tensor:
        """Each atom's place in `steps`, or -1 for a channel."""
        firsts = torch.tensor([step.first for step in self.steps], dtype=torch.long)
        return torch.bucketize(atoms, firsts, right=True) - 1


@dataclass(frozen=True, eq=False)
class Form:
    source: Source
    atom: Tensor
    tap: Tensor
    scale: Tensor
    """(rows, terms): each term's atom, its place in the window, and its weight."""
    bias: Tensor
    window: Window | None = None
    layer: str = ""
    """The part of the user's network that gave it its weights."""

    def __len__(self) -> int:
        return len(self.bias)

    def _common(self, values: Tensor) -> Tensor:
        live = self.scale != 0
        most = values.where(live, CONSTANT).amax(1)
        return most.where(((values == most[:, None]) | ~live).all(1), MANY)

    @cached_property
    def channel(self) -> Tensor:
        """That each row depends on."""
        return self._common(self.source.channel_of[self.atom])

    @cached_property
    def row_tap(self) -> Tensor:
        return self._common(self.tap)

    @cached_property
    def mixes(self) -> bool:
        """Whether any row depends on more than one number."""
        if self.window and not self.window.pads_input:
            return True
        return bool((self.channel == MANY).any() or (self.row_tap == MANY).any())

    @cached_property
    def used(self) -> Tensor:
        return self.atom[self.scale != 0].unique()

    @property
    def is_linear(self) -> bool:
        return bool((self.used < self.source.channels).all())

    @property
    def only_picks(self) -> bool:
        """Whether each row is one atom as it is."""
        single = self.atom.shape[1] == 1 and not self.window
        return single and bool((self.scale == 1).all() and not self.bias.any())

    @property
    def expands(self) -> bool:
        """Whether some channel has more than one function."""
        return len(self.used) > len(self.source.channel_of[self.used].unique())

    def pick(self, rows: Tensor) -> "Form":
        if len(rows) == len(self) and torch.equal(rows, torch.arange(len(rows))):
            return self
        parts = {key: getattr(self, key)[rows] for key in ("atom", "tap", "scale", "bias")}
        return replace(self, **parts)

    def affine(self, gain: Tensor | float, offset: Tensor | float = 0) -> "Form":
        gain = torch.as_tensor(gain).float().reshape(-1)
        return replace(self, scale=self.scale * gain[:, None], bias=self.bias * gain + offset)

    def combined(self, rows: Tensor, weight: Tensor, layer: str) -> "Form":
        """Each new row is a weighted sum of some of these. Both arguments are (new rows, n)."""
        return replace(
            self,
            atom=self.atom[rows].flatten(1),
            tap=self.tap[rows].flatten(1),
            scale=(self.scale[rows] * weight[..., None]).flatten(1),
            bias=(self.bias[rows] * weight).sum(1),
            layer=layer,
        )

    def plus(self, other: "Form") -> "Form":
        atom, tap, scale = (
            torch.cat([getattr(f, key) for f in (self, other)], 1) for key in _TERMS
        )
        paths = zip(self.layer.split("."), other.layer.split("."), strict=False)
        shared = ".".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], paths))
        layer = shared or self.layer or other.layer
        return Form(self.source, atom, tap, scale, self.bias + other.bias, self.window, layer)

    def through(self, window: Window) -> "Form":
        """Each row at each tap of a window, as `unfold` orders them."""
        taps = torch.Size(window.kernel).numel()
        form = self.pick(torch.arange(len(self)).repeat_interleave(taps))
        tap = torch.arange(taps).repeat(len(self))[:, None].expand_as(form.atom)
        return replace(form, tap=tap, window=window)


_TERMS = ("atom", "tap", "scale")


def joined(forms: Sequence[Form]) -> Form:
    """The rows of each in turn. They share a source."""
    width = max(form.atom.shape[1] for form in forms)

    def padded(values: Tensor) -> Tensor:
        return F.pad(values, (0, width - values.shape[1]))

    atom, tap, scale = (torch.cat([padded(getattr(form, key)) for form in forms]) for key in _TERMS)
    window = next((form.window for form in forms if form.window), None)
    return Form(
        forms[0].source,
        atom,
        tap,
        scale,
        torch.cat([f.bias for f in forms]),
        window,
        forms[0].layer,
    )


def _agreed(values: Sequence[Tensor]) -> Tensor | None:
    stacked = torch.stack(list(values))
    most = stacked.amax(0)
    return most.clamp(min=0) if ((stacked == most) | (stacked == CONSTANT)).all() else None


def elementwise(operation: Any, args: Sequence[Form], dtypes: Sequence[torch.dtype]) -> Form | None:
    """New atoms, or None unless each row's arguments all depend on the same one number."""
    source, live = args[0].source, [form for form in args if len(form.used)]
    window = live[0].window if live else None
    if any(f.source is not source for f in args) or any(
        f.mixes or f.window != window for f in live
    ):
        return None
    channel, tap = _agreed([f.channel for f in args]), _agreed([f.row_tap for f in args])
    if channel is None or tap is None:
        return None
    index = kept = torch.arange(len(channel))
    if window:  # The same function at each tap is one atom.
        described = [part for f in args for part in (f.atom, f.scale, f.bias[:, None])]
        rows = torch.cat([part.double() for part in described], 1).numpy()
        _, firsts, inverse = np.unique(rows, True, True, axis=0)
        kept, index = torch.from_numpy(firsts), torch.from_numpy(inverse).flatten()
    first = len(source.channel_of)
    source.steps.append(Step(first, len(kept), operation, [f.pick(kept) for f in args], dtypes))
    source.channel_of = torch.cat([source.channel_of, channel[kept]])
    return replace(source.atoms(first + index), tap=tap[:, None], window=window)
