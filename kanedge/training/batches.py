"""Augmented batches. Batch n depends on the seed and n alone, so a resumed run repeats exactly."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from kanedge.training.distributed import DistributedContext
from kanedge.training.sources import Source


class Batch(NamedTuple):
    pixels: Tensor
    """uint8 (N, ..., C)"""
    codes: Tensor
    """uint8 (N, ...), or whatever else the objective learns from."""
    sources: Tensor
    """int64 (N,)"""


class Batches(data.Dataset[Batch]):
    """Under `torchrun`, each process makes its part of the batch that one process would make."""

    def __init__(
        self,
        sources: list[Source],
        size: tuple[int, ...],
        count: int,
        seed: int,
        world: DistributedContext,
    ) -> None:
        self._sources, self._size, self._seed = sources, size, seed
        self._count = count * world.size
        self._places = np.arange(world.rank, self._count, world.size)
        shares = np.array([source.share for source in sources])
        self._edges = np.cumsum(shares / shares.sum())[:-1]

    def __getitem__(self, step: int) -> Batch:
        # Evenly spaced draws give each batch the same mix of sources, which steadies BatchNorm.
        offset = np.random.default_rng([self._seed, step]).random()
        chosen = np.searchsorted(self._edges, (self._places + offset) / self._count)
        pixels, codes = [], []
        for place, index in zip(self._places.tolist(), chosen.tolist(), strict=True):
            source, rng = self._sources[index], np.random.default_rng([self._seed, step, place + 1])
            rgb, labels = source.read(int(rng.integers(source.count)), rng)
            rgb, labels = source.vary(rgb, labels, self._size, rng)
            pixels.append(rgb)
            codes.append(labels)
        return Batch(*(torch.from_numpy(np.stack(part)) for part in (pixels, codes, list(chosen))))

    def starting_at(self, step: int, workers: int) -> Iterator[Batch]:
        loader = data.DataLoader(self, batch_size=None, sampler=count(step), num_workers=workers)
        return iter(loader)
