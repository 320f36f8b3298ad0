"""A recording's samples, left in their file if they are many, so that memory does not grow."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError

BLOCK_SAMPLES = 1 << 18
MAX_SAMPLES, MAX_IN_MEMORY = 1 << 30, 1 << 26
Reader = Callable[[int, int], Array]
"""From a first sample and an end, which is excluded, to those samples."""


class LazySamples:
    """Slices as an array of shape (n,) does, and keeps only the block that was last read."""

    ndim = 1

    def __init__(self, count: int, read: Reader) -> None:
        self._count, self._read = count, read
        self._start, self._block = 0, np.empty(0)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, part: slice) -> Array:
        start, end, _ = part.indices(self._count)
        if start < self._start or end > self._start + len(self._block):
            # Windows overlap, so the next one may begin a little before this.
            self._start = max(0, start - BLOCK_SAMPLES // 16)
            self._block = self._read(self._start, min(self._count, max(end, start + BLOCK_SAMPLES)))
        return self._block[start - self._start : end - self._start]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        if self._count > MAX_IN_MEMORY:
            raise InputError(
                f"it has {self._count:,} samples, and this takes up to {MAX_IN_MEMORY:,}. "
                "Give it in parts."
            )
        return np.concatenate([block for _, block in blocks(self)], dtype=dtype)


Samples = Array | LazySamples


def lazily(count: int, read: Reader) -> Samples:
    if not 0 < count <= MAX_SAMPLES:
        raise InputError(f"it has {count} samples, and must have 1 to {MAX_SAMPLES}")
    return read(0, count) if count <= BLOCK_SAMPLES else LazySamples(count, read)


def blocks(samples: Samples, start: int = 0, end: int | None = None) -> Iterator[tuple[int, Array]]:
    """Each with the place of its first sample."""
    end = len(samples) if end is None else end
    for first in range(start, end, BLOCK_SAMPLES):
        yield first, samples[first : min(end, first + BLOCK_SAMPLES)]


def first_missing(samples: Samples, start: int, end: int) -> int | None:
    for first, block in blocks(samples, start, end):
        if not (known := np.isfinite(block)).all():
            return first + int(known.argmin())
    return None
