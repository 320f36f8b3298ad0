"""One frame's prediction. Whatever costs time is worked out when first asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from kanedge.arrays import Array, Mask, Rgb, Size
from kanedge.measure import severity
from kanedge.runtime.quality import marks
from kanedge.runtime.spec import ModelSpec


def resize_logits(logits: Array, size: Size) -> Array:
    return np.stack([cv2.resize(plane, size) for plane in logits])


def _best_class(margins: Sequence[Array] | Array) -> Mask:
    """From each class's logit less the background's. Many times faster than NumPy's argmax."""
    best = margins[0]
    mask: Mask = (best > 0).view(np.uint8)
    for index in range(1, len(margins)):
        best = np.maximum(best, margins[index - 1] if index > 1 else 0)
        np.maximum(mask, (margins[index] > best).view(np.uint8) * np.uint8(index + 1), out=mask)
    return mask


def class_mask(logits: Array, size: Size) -> Mask:
    """Bring logits (classes, h, w) to `size` bilinearly, and take the best class of each pixel."""
    margins, (width, height), rows = logits[1:] - logits[0], size, logits.shape[1]
    if height < 4 * rows or rows < 2:
        return _best_class([cv2.resize(plane, size) for plane in margins])
    # A class that wins in two rows wins between them, so only its edges need interpolating.
    wide = resize_logits(margins, (width, rows))
    winners = _best_class(wide)
    y = ((np.arange(height, dtype=np.float32) + 0.5) * (rows / height) - 0.5).clip(0, rows - 1)
    above = np.minimum(y.astype(np.intp), rows - 2)
    mask: Mask = winners[above]
    bands, x = np.divmod(np.flatnonzero(winners[:-1] != winners[1:]), width)
    starts = np.searchsorted(above, np.arange(rows))
    spans = np.minimum(starts[:-1, None] + np.arange(np.diff(starts).max()), starts[1:, None] - 1)
    top, bottom = wide[:, bands, x, None], wide[:, bands + 1, x, None]
    down = (y - above.astype(np.float32))[spans][bands]
    mask.ravel()[(spans * width)[bands] + x[:, None]] = _best_class(top + (bottom - top) * down)
    return mask


@dataclass(frozen=True, eq=False)
class Result:
    spec: ModelSpec
    size: Size
    """Of the upright image."""
    pixels: Rgb
    """What the network saw."""
    logits: Array
    """float32 (classes, h, w), over the whole image."""
    network_mask: Mask
    """At the network's input size. Measurements are taken from this."""
    severity_pct: float | None
    reason: str | None
    """Why there is no severity, for a model that usually gives one."""

    @cached_property
    def mask(self) -> Mask:
        """uint8 (H, W) at the image's own size: indices into the model's classes."""
        if self.size == self.spec.size:
            return self.network_mask
        return class_mask(self.logits, self.size)

    @cached_property
    def quality(self) -> tuple[str, ...]:
        """Any of blurred, underexposed, overexposed and unfamiliar. Empty with no severity."""
        if self.severity_pct is None:
            return ()
        return marks(self.pixels, self.network_mask, self.spec)

    @property
    def basis(self) -> str | None:
        return severity.basis(self.spec)

    @property
    def grade(self) -> str | None:
        return None if self.severity_pct is None else severity.grade(self.severity_pct, self.spec)

    @cached_property
    def lesion_count(self) -> int | None:
        if self.severity_pct is None:
            return None
        return severity.lesion_count(self.network_mask, self.spec)

    @cached_property
    def leaves(self) -> tuple[severity.Leaf, ...]:
        if self.severity_pct is None or not self.spec.host:
            return ()
        return severity.leaves(self.network_mask, self.spec, self.size)
