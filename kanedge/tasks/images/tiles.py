"""Covering a frame with overlapping tiles, and blending their logits so that no seam shows."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from kanedge.arrays import Array, Rgb, Size
from kanedge.io.resize import squash
from kanedge.tasks.images.spec import ImageSpec

CELL = 8  # Sides and steps are multiples of this, so that tiles' logits fall on one grid.


def scaled_size(size: Size, spec: ImageSpec) -> Size:
    """The size at which a tiled model sees a frame."""
    assert spec.tiling is not None
    width, height = (CELL * max(1, round(side * spec.tiling.scale / CELL)) for side in size)
    return width, height


def scaled(rgb: Rgb, size: Size, spec: ImageSpec) -> Rgb:
    """`rgb` stands for a frame of `size`, and may have been decoded smaller."""
    return squash(rgb, scaled_size(size, spec))


def tile_starts(side: int, tile: int, overlap: int) -> list[int]:
    if side <= tile:
        return [0]
    count = math.ceil((side - overlap) / (tile - overlap))
    return [CELL * round(i * (side - tile) / (count - 1) / CELL) for i in range(count)]


def corners(pixels: Rgb, spec: ImageSpec) -> list[tuple[int, int]]:
    assert spec.tiling is not None
    xs, ys = (
        tile_starts(side, tile, spec.tiling.overlap)
        for side, tile in zip(pixels.shape[1::-1], spec.size, strict=True)
    )
    return [(x, y) for y in ys for x in xs]


def tile_at(image: Array, x: int, y: int, size: Size) -> Array:
    """Past the frame's edge is its mirror image."""
    tile = image[y : y + size[1], x : x + size[0]]
    below, beside = size[1] - tile.shape[0], size[0] - tile.shape[1]
    return cv2.copyMakeBorder(tile, 0, below, 0, beside, cv2.BORDER_REFLECT)


def tile_shares(starts: list[int], cells: int, per: int) -> dict[int, Array]:
    """Along one axis: each tile's weight, which falls to nothing at its ends. They sum to one."""
    middle = np.arange(cells, dtype=np.float32) + 0.5
    weight = np.minimum(middle, cells - middle) ** 2
    total = np.zeros(starts[-1] // per + cells, np.float32)
    for start in starts:
        total[start // per :][:cells] += weight
    return {start: weight / total[start // per :][:cells] for start in starts}


def tiled_logits(network: Callable[[Rgb], Array], pixels: Rgb, spec: ImageSpec) -> Array:
    """float32 (classes, h, w) over all of `pixels`, a scaled frame."""
    places, blended = corners(pixels, spec), None
    for x, y in places:
        logits = network(tile_at(pixels, x, y, spec.size))
        if blended is None:
            per = math.gcd(CELL, spec.size[0] // logits.shape[2])
            cells = spec.size[0] // per, spec.size[1] // per
            across, down = (
                tile_shares(sorted(set(starts)), count, per)
                for starts, count in zip(zip(*places, strict=True), cells, strict=True)
            )
            shape = (len(logits), pixels.shape[0] // per, pixels.shape[1] // per)
            blended = np.zeros(shape, np.float32)
        if logits.shape[:0:-1] != cells:
            logits = np.stack([cv2.resize(plane, cells) for plane in logits])
        target = blended[:, y // per :, x // per :][:, : cells[1], : cells[0]]
        target += (logits * (down[y][:, None] * across[x]))[:, : target.shape[1], : target.shape[2]]
    assert blended is not None
    return blended
