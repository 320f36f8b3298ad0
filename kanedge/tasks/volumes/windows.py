"""Covering a volume with overlapping windows, and blending their logits a slab at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from kanedge.arrays import Array, Bounds
from kanedge.tasks.images.tiles import CELL, tile_shares, tile_starts
from kanedge.tasks.volumes.spec import MIDDLE, VolumeSpec

_OVERLAP = 4  # Neighbours share at least about a quarter of a side.


def starts_along(side: int, window: int) -> list[int]:
    """Any padding is shared between the two ends, so the first start may be below 0."""
    padded = max(window, side + -side % CELL)
    starts = sorted(set(tile_starts(padded, window, window // _OVERLAP)))
    return [start - (padded - side) // 2 for start in starts]


def meeting(corner: Sequence[int], window: Sequence[int], shape: Sequence[int]) -> list[Bounds]:
    """What a window shares with a volume: as a part of the volume, and as a part of the window."""
    spans = [
        (max(at, 0), min(at + w, s), at) for at, w, s in zip(corner, window, shape, strict=False)
    ]
    return [
        tuple(slice(a, b) for a, b, _ in spans),
        tuple(slice(a - at, b - at) for a, b, at in spans),
    ]


def window_at(volume: Array, corner: Sequence[int], sides: Sequence[int], fill: int) -> Array:
    window = np.full((*sides, *volume.shape[3:]), fill, np.uint8)
    there, here = meeting(corner, sides, volume.shape)
    window[here] = volume[there]
    return window


def _is_empty(part: Array) -> bool:
    rows = part.reshape(*part.shape[:2], -1)
    return bool((part[0, 0] == part[0, 0, 0]).all() and (rows == rows[0, 0]).all())


def _weights(starts: list[int], window: int) -> dict[int, Array]:
    shares = tile_shares([start - starts[0] for start in starts], window, 1)
    return dict(zip(starts, shares.values(), strict=True))


def blended_slabs(
    network: Callable[[Array], Array], levels: Array, spec: VolumeSpec
) -> Iterator[Array]:
    """float32 (classes, d, H, W), from foot to head. Only a window's depth is held at once.

    A window of one value is not run. Its logits are all 0, which reads as background.
    """
    sides, shape, classes = spec.size[::-1], levels.shape[:3], len(spec.classes)
    starts = [starts_along(*pair) for pair in zip(shape, sides, strict=True)]

    def logits(corner: Sequence[int]) -> Array:
        return network(window_at(levels, corner, sides, MIDDLE))[:classes]

    if max(map(len, starts)) == 1:
        corner = [along[0] for along in starts]
        yield logits(corner)[(slice(None), *meeting(corner, sides, shape)[1])]
        return
    up, down, across = map(_weights, starts, sides)
    held = np.zeros((classes, sides[0], *shape[1:]), np.float32)
    for z, next_z in zip(starts[0], [*starts[0][1:], shape[0]], strict=True):
        for y, x in product(*starts[1:]):
            there, here = meeting((z, y, x), sides, shape)
            if not _is_empty(levels[there]):
                weight = up[z][here[0], None, None] * (down[y][here[1], None] * across[x][here[2]])
                seen = logits((z, y, x))[(slice(None), *here)]
                for total, plane in zip(held, seen, strict=True):
                    total[here[0], there[1], there[2]] += plane * weight
        done = next_z - z
        yield held[:, max(0, -z) : done].copy()
        held[:, : sides[0] - done] = held[:, done:]
        held[:, sides[0] - done :] = 0
