"""Recording what each KAN layer is given, as a model runs on its deployed path."""

from functools import cached_property

import torch
from torch import Tensor, nn

from kanedge.explain.curves import LayerCurves
from kanedge.layers import BernsteinKAN, CoarseToFineKAN, KANLayer, SplineKAN

_MOST_ROWS = 4096


class ObservedLayer:
    """A forward pre-hook that keeps an even sample of its layer's inputs, of bounded size."""

    def __init__(self, layer: KANLayer) -> None:
        self.layer, self.calls, self.coarse_calls = layer, 0, 0
        self.rows, self._lots = torch.empty(0, layer.weight.shape[2]), torch.empty(0)
        self.polynomial = isinstance(layer, BernsteinKAN)
        self._generator = torch.Generator().manual_seed(0)

    def __call__(self, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        (x,) = inputs
        self.calls += len(x)
        if isinstance(layer, CoarseToFineKAN):
            self.coarse_calls += int(layer.is_coarse(x).sum())
        rows = x.movedim(1, -1).flatten(0, -2)
        lots = torch.cat([self._lots, torch.rand(len(rows), generator=self._generator)])
        self._lots, kept = lots.topk(min(len(lots), _MOST_ROWS))
        self.rows = torch.cat([self.rows, rows])[kept]

    @cached_property
    def curves(self) -> LayerCurves:
        return LayerCurves(self.layer, self.rows, coarse=2 * self.coarse_calls > self.calls)

    @property
    def coarse_pct(self) -> float | None:
        switches = isinstance(self.layer, CoarseToFineKAN)
        return 100 * self.coarse_calls / self.calls if switches else None

    @property
    def on_grid_pct(self) -> float | None:
        if isinstance(layer := self.layer, SplineKAN):
            low, high = layer.knots[:, layer.order], layer.knots[:, -layer.order - 1]
        elif isinstance(layer, BernsteinKAN):
            low, high = layer.span
        else:
            return None
        return 100 * float(((self.rows >= low) & (self.rows <= high)).float().mean())
