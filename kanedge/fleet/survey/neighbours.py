"""Which points lie near which."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from kanedge.arrays import Array

_EXACT_KD_TREE = {"algorithm": 4}


def nearest(points: Array, to: Array, rank: int = 1) -> tuple[Array, Array]:
    """For each of `to`, the index of its nearest among `points`, and the distance.

    Both are (n, 2), and near the origin. `rank` 2 gives the second nearest.
    """
    if len(points) < rank or not len(to):
        return np.zeros(len(to), int), np.full(len(to), np.inf)
    kept = points.astype(np.float32)
    # OpenCV 4.5 has only this name for it, which the type stubs leave out.
    tree = cv2.flann_Index(kept, _EXACT_KD_TREE)  # type: ignore[attr-defined]
    index, squared = tree.knnSearch(to.astype(np.float32), rank, params={})
    return index[:, -1].astype(int), np.sqrt(squared[:, -1])


def groups(labels: Array) -> list[Array]:
    """The indices of each label's members, from the lowest label up."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else []


def clusters(points: Array, tile: float) -> Iterator[Array]:
    """Indices of the points in each group of touching tiles."""
    tiles, inverse = np.unique(np.floor(points / tile) @ [1, 1j], return_inverse=True)
    left, labels = {complex(t): index for index, t in enumerate(tiles)}, np.empty(len(tiles), int)
    while left:
        start, label = left.popitem()
        labels[label], edge = label, [start]
        while edge:
            here = edge.pop()
            for near in (here + complex(*step) for step in product((-1, 0, 1), repeat=2)):
                if near in left:
                    labels[left.pop(near)] = label
                    edge.append(near)
    yield from groups(labels[inverse])
