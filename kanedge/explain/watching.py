"""Recording what each KAN layer is given, as a model runs on its deployed path."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from kanedge.layers import CoarseToFineKAN, KANLayer

_MOST_ROWS = 4096


class LayerInputs:
    """An even sample of one layer's inputs, of bounded size."""

    def __init__(self, layer: KANLayer) -> None:
        self.layer, self.calls, self.coarse_calls = layer, 0, 0
        self.rows, self._lots = torch.empty(0, layer.weight.shape[2]), torch.empty(0)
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


@contextmanager
def watching(network: nn.Module) -> Iterator[dict[str, LayerInputs]]:
    seen = {name: LayerInputs(m) for name, m in network.named_modules() if isinstance(m, KANLayer)}
    with ExitStack() as hooks:
        for record in seen.values():
            hooks.enter_context(record.layer.register_forward_pre_hook(record))
        yield seen
