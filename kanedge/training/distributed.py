"""The processes that share one training run under `torchrun`. Without it, there is one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from kanedge.progress import console


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader keeps the time, validates, and reads and writes every file."""
        return self.rank == 0

    def in_step(self, network: nn.Module) -> nn.Module:
        """The network, starting from the leader's weights and averaging its gradients."""
        return nn.parallel.DistributedDataParallel(network) if self.size > 1 else network

    def sum(self, *values: float) -> list[float]:
        if self.size == 1:
            return list(values)
        total = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(total)
        return total.tolist()

    def leaders(self, content: bytes) -> bytes:
        """What the leader gave, which other machines may have no file of."""
        length = int(self.sum(len(content) * self.leads)[0])
        if self.size == 1 or not length:
            return content[:length]
        given = bytearray(content if self.leads else length)
        shared = torch.frombuffer(given, dtype=torch.uint8).to(self.device)
        distributed.broadcast(shared, 0)
        return shared.cpu().numpy().tobytes()


def alone() -> DistributedContext:
    return DistributedContext(torch.device("cuda" if torch.cuda.is_available() else "cpu"))


@contextmanager
def joined() -> Iterator[DistributedContext]:
    if not distributed.is_torchelastic_launched():
        yield alone()
        return
    device = alone().device
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    world = DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    console.quiet = not world.leads
    try:
        yield world
    finally:
        distributed.destroy_process_group()
