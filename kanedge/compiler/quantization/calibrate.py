"""What a graph's tensors hold on real images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from kanedge.arrays import Rgb
from kanedge.compiler import graph as g
from kanedge.errors import InputError

_BINS = 512
_SAMPLES = 12288  # places at which each layer's input is sampled, over all images


@dataclass(frozen=True)
class Histogram:
    low: float
    high: float
    counts: Tensor

    def quant_params(self, clipping_penalty: float) -> g.QuantParams:
        """The range with the least squared error, in which clipping weighs `clipping_penalty`."""
        edges = torch.linspace(self.low, self.high, len(self.counts) + 1, dtype=torch.float64)
        centres, counts = (edges[1:] + edges[:-1]) / 2, self.counts.double()
        keep = torch.linspace(0.15, 1, 35, dtype=torch.float64)
        lows, highs = keep * min(self.low, 0), keep * max(self.high, 0)
        below = (lows[:, None] - centres).relu().square() @ counts
        above = (centres - highs[:, None]).relu().square() @ counts
        rounding = ((highs - lows[:, None]) / (g.LEVELS - 1)).square() / 12 * counts.sum()
        errors = clipping_penalty * (below[:, None] + above) + rounding
        low, high = divmod(int(errors.argmin()), len(keep))
        return g.QuantParams.over(float(lows[low]), float(highs[high]))


@dataclass(frozen=True)
class Calibration:
    histograms: dict[str, Histogram]
    """By tensor."""
    moments: dict[str, Tensor]
    """By convolution: (groups, n + 1, n + 1), the mean of x x' over its patches with a 1 added."""
    rows: dict[str, tuple[Tensor, Tensor]]
    """By KAN layer: sampled inputs (N, C), and whether each was on the coarse grid."""


def _patches(op: g.Conv, x: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """(groups, at most `count`, n): what the kernel sees at random places."""
    x = F.pad(x, [pad for pad in op.padding[::-1] for _ in range(2)])[0]
    for axis in range(op.axes):
        span = op.dilation[axis] * (op.weight.shape[2 + axis] - 1) + 1
        x = x.unfold(1 + axis, span, op.stride[axis])[..., :: op.dilation[axis]]
    sides = x.shape[1 : 1 + op.axes]
    places = torch.randperm(sides.numel(), generator=generator)[:count]
    chosen = x.movedim(0, op.axes)[np.unravel_index(places.numpy(), sides)]
    return chosen.reshape(len(places), op.groups, -1).transpose(0, 1)


def _is_measured(graph: g.Graph, name: str, value: Tensor) -> bool:
    return value.is_floating_point() and not isinstance(graph.by_name.get(name), g.Basis)


def _ranges(graph: g.Graph, images: Sequence[Rgb]) -> dict[str, tuple[float, float]]:
    ranges: dict[str, tuple[float, float]] = defaultdict(lambda: (0.0, 1e-20))
    for name, value in graph.activations(images):
        if _is_measured(graph, name, value):
            low, high = value.amin(), value.amax()
            if not (high - low).isfinite():
                raise InputError(f"the network gives NaN or infinite values at {name}")
            ranges[name] = min(ranges[name][0], float(low)), max(ranges[name][1], float(high))
    return ranges


@torch.no_grad()
def calibrate(graph: g.Graph, images: Sequence[Rgb]) -> Calibration:
    ranges, generator = _ranges(graph, images), torch.Generator().manual_seed(0)
    each = _SAMPLES // len(images) + 1
    counts = {name: torch.zeros(_BINS) for name in ranges}
    moments: dict[str, Tensor] = {}
    rows: dict[str, list[tuple[Tensor, Tensor]]] = defaultdict(list)
    for name, value in graph.activations(images):
        if not _is_measured(graph, name, value):
            continue
        flat = (value.movedim(1, -1) if value.dim() >= 4 else value).flatten()
        # A prime stride meets every channel, and is several times quicker.
        some = flat[::7] if len(flat) > 30_000 else flat
        counts[name] += torch.histc(some, _BINS, *ranges[name])
        for op in graph.readers[name]:
            if isinstance(op, g.Conv):
                seen = F.pad(_patches(op, value, each, generator), (0, 1), value=1)
                if op.name not in moments:
                    moments[op.name] = torch.zeros(op.groups, seen.shape[2], seen.shape[2])
                moments[op.name].baddbmm_(seen.mT, seen, alpha=1 / seen.shape[1] / len(images))
            elif isinstance(op, g.Basis):
                places = value.movedim(1, -1).flatten(0, -2)
                places = places[torch.randperm(len(places), generator=generator)[:each]]
                rows[op.name].append((places, op.is_coarse(value).expand(len(places))))
    return Calibration(
        {name: Histogram(*ranges[name], counts[name]) for name in counts},
        moments,
        {n: (torch.cat([r[0] for r in v]), torch.cat([r[1] for r in v])) for n, v in rows.items()},
    )
