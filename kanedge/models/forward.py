"""Running a torch network on pixels."""

from typing import Any

import torch
from torch import Tensor, nn

from kanedge.arrays import Array, Rgb
from kanedge.models.sam.bayes import BayesSAM
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.spec import Spec


def normalise(pixels: Tensor, spec: Spec) -> Tensor:
    """uint8 (N, ..., C) to what a network takes: float (N, C, ...), channels last in memory."""
    mean, std = (torch.tensor(value, device=pixels.device) for value in spec.scaling)
    return ((pixels / 255 - mean) / std).movedim(-1, 1)


@torch.no_grad()
def through_trunk(network: BayesSAM, spec: Spec, pixels: Rgb) -> tuple[Tensor, Tensor]:
    """One view to a SAM's output token (1, 1, width) and its features."""
    tokens, features = network.trunk(normalise(torch.tensor(pixels[None]), spec))
    return tokens[:, :1].clone(), features


class TorchBackend(Backend):
    """A checkpoint behind the runtime's back-end interface, so it is judged on the same path."""

    name = "pytorch"

    def __init__(self, network: nn.Module, spec: Spec) -> None:
        self._network, self._spec = network, spec
        self._device: Any = next(network.parameters()).device

    def logits(self, pixels: Rgb) -> Array:
        with torch.no_grad():
            batch = torch.tensor(pixels[None].copy(), device=self._device)
            output: Tensor = self._network(normalise(batch, self._spec))
        return output[0].contiguous().cpu().numpy()
