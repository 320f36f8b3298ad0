"""A region's connected components, measured by runs of pixels, which are far fewer than pixels."""

import cv2
import numpy as np

from kanedge.arrays import Array, Box


class Components:
    """Of a uint8 (H, W) region of zeros and ones. They are numbered from 0, and join at corners."""

    def __init__(self, region: Array) -> None:
        # The rim ends each run within its row.
        padded = cv2.copyMakeBorder(region, 0, 0, 1, 1, cv2.BORDER_CONSTANT)
        flat, self._width = padded.ravel(), padded.shape[1]
        edges = np.flatnonzero(flat[1:] != flat[:-1]) + 1
        self._starts, self._lengths = edges[::2], edges[1::2] - edges[::2]
        self.count, self._labels = 0, self._starts
        """`_labels` has each run's component."""
        if len(edges):
            top, bottom = edges[0] // self._width, edges[-1] // self._width + 1
            count, labels = cv2.connectedComponents(padded[top:bottom])
            self.count, self._labels = count - 1, labels.take(self._starts - top * self._width) - 1

    def areas(self) -> Array:
        return np.bincount(self._labels, self._lengths, self.count)

    def box(self, label: int) -> Box:
        own = self._labels == label
        rows, columns = np.divmod(self._starts[own] - 1, self._width)
        right = (columns + self._lengths[own]).max()
        return int(columns.min()), int(rows[0]), int(right), int(rows[-1]) + 1

    def holdings(self, inner: "Components") -> tuple[Array, Array]:
        """For each component, the area and number of those of `inner`, a part of this region."""
        holders = self._labels[np.searchsorted(self._starts, inner._starts, "right") - 1]
        holder_of = np.empty(inner.count, np.intp)
        holder_of[inner._labels] = holders
        return (
            np.bincount(holders, inner._lengths, self.count),
            np.bincount(holder_of, minlength=self.count),
        )
