"""From a network's logits to a mask of classes, at any size."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from kanedge.arrays import Array, Mask, Size

_BAND_PIXELS = 1 << 23  # A larger mask is made in bands, to bound the memory that it takes.
_FEW_PIXELS = 1 << 18  # Up to here, resizing whole planes is quicker than finding their edges.


def resize_logits(logits: Array, size: Size) -> Array:
    return np.stack([cv2.resize(plane, size) for plane in logits])


def _best_class(margins: Sequence[Array] | Array) -> Mask:
    """From each class's logit less the background's. Many times faster than NumPy's argmax."""
    best = margins[0]
    mask: Mask = (best > 0).view(np.uint8)
    for index in range(1, len(margins)):
        if index > 1:
            best = np.maximum(best, margins[index - 1])
        wins = (margins[index] > best) & (margins[index] > 0)
        np.maximum(mask, wins.view(np.uint8) * np.uint8(index + 1), out=mask)
    return mask


def _stretched(margins: Array, width: int, y: Array) -> Mask:
    """The mask's rows that lie at heights `y` among the rows of `margins`."""
    # A class that wins in two rows wins between them, so only its edges need interpolating.
    rows = margins.shape[1]
    wide = resize_logits(margins, (width, rows))
    winners = _best_class(wide)
    above = np.minimum(y.astype(np.intp), rows - 2)
    mask: Mask = winners[above]
    bands, x = np.divmod(np.flatnonzero(winners[:-1] != winners[1:]), width)
    starts = np.searchsorted(above, np.arange(rows))
    spans = np.minimum(starts[:-1, None] + np.arange(np.diff(starts).max()), starts[1:, None] - 1)
    top, bottom = wide[:, bands, x, None], wide[:, bands + 1, x, None]
    down = (y - above.astype(np.float32))[spans][bands]
    mask.ravel()[(spans * width)[bands] + x[:, None]] = _best_class(top + (bottom - top) * down)
    return mask


def class_mask(logits: Array, size: Size) -> Mask:
    """Bring logits (classes, h, w) to `size` bilinearly, and take the best class of each pixel."""
    (width, height), rows = size, logits.shape[1]
    huge = width * height > _BAND_PIXELS
    worth_stretching = huge or (height >= 4 * rows and width * height > _FEW_PIXELS)
    if not worth_stretching or height < rows or rows < 2:
        return _best_class([cv2.resize(plane - logits[0], size) for plane in logits[1:]])
    y = ((np.arange(height) + 0.5) * (rows / height) - 0.5).clip(0, rows - 1)
    bands = []
    for band in np.array_split(y, min(height, width * height // _BAND_PIXELS + 1)):
        first = min(int(band[0]), rows - 2)
        some = logits[:, first : max(first + 2, math.ceil(band[-1]) + 1)]
        bands.append(_stretched(some[1:] - some[0], width, (band - first).astype(np.float32)))
    return np.concatenate(bands) if huge else bands[0]
