"""A forward and backward pass with our splines and with the recursion, on one thread. Prints JSON.

Memory is what autograd keeps for the backward pass.
"""

import json
import time

import numpy as np
import torch
import typer
from torch import Tensor, nn

from kanedge.layers import SplineKAN
from kanedge.layers.kan import with_recursion
from kanedge.models.architecture import OptimizerConfig
from kanedge.models.ukan import UKAN


def step(network: nn.Module, x: Tensor) -> tuple[float, float, float]:
    """Milliseconds, megabytes and the loss."""
    kept: dict[int, int] = {}

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    start = time.perf_counter()
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        loss = network(x).square().mean()
    loss.backward()
    return 1000 * (time.perf_counter() - start), sum(kept.values()) / 1e6, loss.item()


def main(quick: bool = False, batch_size: int = OptimizerConfig.batch_size) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    side, figures = 64 if quick else 256, {}
    images = torch.randn(batch_size, 3, side, side).contiguous(memory_format=torch.channels_last)
    cases = {
        "U-KAN": (UKAN(3).to(memory_format=torch.channels_last), images),
        "one KAN layer": (SplineKAN(128, 128), torch.randn(16 * side, 128, requires_grad=True)),
    }
    for name, (ours, x) in cases.items():
        networks = {"ours": ours, "recursion": with_recursion(ours)}
        runs = [
            [step(network, x) for network in networks.values()] for _ in range(1 if quick else 5)
        ]
        medians = np.median(runs, 0)
        np.testing.assert_allclose(*medians[:, 2], rtol=1e-3)
        for way, (milliseconds, megabytes, _) in zip(networks, medians, strict=True):
            figures |= {f"{name}, {way}, ms": milliseconds, f"{name}, {way}, MB": megabytes}
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
