"""What a graph's tensors hold on real images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from kanedge.arrays import Rgb
from kanedge.compiler import graph as g
from kanedge.errors import InputError
from kanedge.progress import tracked

_BINS = 512
_SAMPLES = 8192  # places at which each layer's input is sampled, over all images
_COUNTED = 16384  # values of each tensor that one image adds to its histogram, at least
_STRIDES = (1, 7, 13, 31, 61, 127)  # Primes, so that every channel is met.
_WIDEST_BLOCK = 768


@dataclass(frozen=True)
class Histogram:
    low: float
    high: float
    counts: Tensor

    @staticmethod
    def of(name: str, value: Tensor) -> "Histogram":
        flat = (value.movedim(1, -1) if value.dim() >= 4 else value).flatten()
        low, high = min(float(flat.amin()), 0.0), max(float(flat.amax()), 1e-20)
        if not np.isfinite(high - low):
            raise InputError(f"the network gives NaN or infinite values at {name}")
        stride = max(s for s in _STRIDES if s == 1 or s * _COUNTED <= len(flat))
        return Histogram(low, high, torch.histc(flat[::stride].float(), _BINS, low, high))

    @staticmethod
    def merged(parts: Sequence["Histogram"]) -> "Histogram":
        low, high = min(part.low for part in parts), max(part.high for part in parts)
        centres = torch.cat([part.centres for part in parts])
        counts = torch.cat([part.counts for part in parts]).double()
        total = torch.histogram(centres, _BINS, range=(low, high), weight=counts).hist
        return Histogram(low, high, total.float())

    @property
    def centres(self) -> Tensor:
        edges = torch.linspace(self.low, self.high, len(self.counts) + 1, dtype=torch.float64)
        return (edges[1:] + edges[:-1]) / 2

    def best_range(self, clipping_penalty: float) -> tuple[float, float]:
        """The range with the least squared error, in which clipping weighs `clipping_penalty`."""
        centres, counts = self.centres, self.counts.double()
        keep = torch.linspace(0.15, 1, 35, dtype=torch.float64)
        lows, highs = keep * min(self.low, 0), keep * max(self.high, 0)
        below = (lows[:, None] - centres).relu().square() @ counts
        above = (centres - highs[:, None]).relu().square() @ counts
        rounding = ((highs - lows[:, None]) / (g.LEVELS - 1)).square() / 12 * counts.sum()
        errors = clipping_penalty * (below[:, None] + above) + rounding
        low, high = divmod(int(errors.argmin()), len(keep))
        return float(lows[low]), float(highs[high])


@dataclass(frozen=True)
class Calibration:
    histograms: dict[str, Histogram] = field(default_factory=dict)
    """By tensor."""
    moments: dict[str, Tensor] = field(default_factory=dict)
    """By convolution: `block_moments` of its patches."""
    output_moments: dict[str, Tensor] = field(default_factory=dict)
    """By dense convolution: (O + 1, O + 1), the same of its outputs before their bias."""
    rows: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)
    """By KAN layer: sampled inputs (N, C, taps), NaN in the padding, and whether each was on the
    coarse grid."""


def in_blocks(patches: Tensor, op: g.Conv) -> Tensor:
    """(N, inputs * taps) to (blocks, N, n + 1), with a 1 added.

    A block is a group, or some of its channels: whole, wide layers would cost their width cubed.
    """
    channels, taps = op.weight.shape[1], op.taps
    divisors = (count for count in range(1, channels) if channels % count == 0)
    count = next((n for n in divisors if channels // n * taps <= _WIDEST_BLOCK), channels)
    return F.pad(patches.view(len(patches), op.groups * count, -1), (0, 1), value=1).transpose(0, 1)


def block_moments(blocks: Tensor) -> Tensor:
    """(blocks, n + 1, n + 1): the mean of x x'."""
    return blocks.mT @ blocks / blocks.shape[1]


def _patches(
    op: g.Conv, x: Tensor, count: int, rng: np.random.Generator, padding: float = 0
) -> Tensor:
    """(at most `count`, C, taps): what the kernel sees at random places."""
    if any(op.padding):
        x = F.pad(x, [pad for pad in op.padding[::-1] for _ in range(2)], value=padding)
    x = x[0]
    for axis in range(op.axes):
        span = op.dilation[axis] * (op.weight.shape[2 + axis] - 1) + 1
        x = x.unfold(1 + axis, span, op.stride[axis])[..., :: op.dilation[axis]]
    sides = x.shape[1 : 1 + op.axes]
    places = rng.choice(sides.numel(), min(count, sides.numel()), replace=False)
    return x.movedim(0, op.axes)[np.unravel_index(places, sides)].flatten(2)


class _Observer:
    def __init__(self, graph: g.Graph, images: int, known: Calibration) -> None:
        self._graph, self._images, self._known = graph, images, known
        self._rng, self._each = np.random.default_rng(0), _SAMPLES // images + 1
        self._histograms: dict[str, list[Histogram]] = defaultdict(list)
        self._rows: dict[str, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        self._moments: dict[str, Tensor] = {}
        self._outputs: dict[str, Tensor] = {}

    def _add(self, totals: dict[str, Tensor], name: str, blocks: Tensor) -> None:
        if name not in totals:
            totals[name] = torch.zeros(len(blocks), blocks.shape[2], blocks.shape[2])
        totals[name].baddbmm_(blocks.mT, blocks, alpha=1 / blocks.shape[1] / self._images)

    def see(self, name: str, value: Tensor) -> None:
        graph, known = self._graph, self._known
        if not value.is_floating_point() or isinstance(graph.by_name.get(name), g.Basis):
            return
        if name not in known.histograms:
            self._histograms[name].append(Histogram.of(name, value))
        for op in graph.readers[name]:
            if isinstance(op, g.Conv) and op.name not in known.moments:
                patches = _patches(op, value, self._each, self._rng).flatten(1)
                self._add(self._moments, op.name, in_blocks(patches, op))
                if op.groups == 1 and not known.moments:
                    outputs = F.pad(patches @ op.weight.flatten(1).T, (0, 1), value=1)
                    self._add(self._outputs, op.name, outputs[None])
            elif isinstance(op, g.Basis) and op.name not in known.rows:
                rows = _patches(graph.mixing(op), value, self._each, self._rng, torch.nan)
                self._rows[op.name].append((rows, op.is_coarse(value).expand(len(rows))))

    def result(self) -> Calibration:
        known = self._known
        rows = {
            name: (torch.cat([r[0] for r in seen]), torch.cat([r[1] for r in seen]))
            for name, seen in self._rows.items()
        }
        return Calibration(
            known.histograms | {n: Histogram.merged(h) for n, h in self._histograms.items()},
            known.moments | self._moments,
            {name: total[0] for name, total in self._outputs.items()},
            known.rows | rows,
        )


@torch.no_grad()
def calibrate(
    graph: g.Graph, images: Sequence[Rgb], known: Calibration | None = None
) -> Calibration:
    """In one pass over the images. What is `known` already is not measured again."""
    observer = _Observer(graph, len(images), known or Calibration())
    for pixels in tracked(images, "calibrating"):
        for name, value in graph.steps(pixels):
            observer.see(name, value)
    return observer.result()
