"""One frame's prediction. Whatever costs time is worked out when first asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from kanedge.arrays import Array, Mask, Rgb, Size
from kanedge.metrics import severity
from kanedge.tasks.images.quality import marks
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.prompted.findings import Finding
from kanedge.tasks.prompted.prompts import part

_BAND_PIXELS = 1 << 23  # A larger mask is made in bands, to bound the memory that it takes.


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
    if height < (1 if huge else 4) * rows or rows < 2:
        return _best_class([cv2.resize(plane - logits[0], size) for plane in logits[1:]])
    y = ((np.arange(height) + 0.5) * (rows / height) - 0.5).clip(0, rows - 1)
    bands = []
    for band in np.array_split(y, min(height, width * height // _BAND_PIXELS + 1)):
        first = min(int(band[0]), rows - 2)
        some = logits[:, first : max(first + 2, math.ceil(band[-1]) + 1)]
        bands.append(_stretched(some[1:] - some[0], width, (band - first).astype(np.float32)))
    return np.concatenate(bands) if huge else bands[0]


@dataclass(frozen=True, eq=False)
class Result:
    spec: ImageSpec
    size: Size
    """Of the upright image."""
    pixels: Rgb
    """The whole image as the network saw it. A prompted one sees parts, so this is a small copy."""
    logits: Array | None
    """float32 (classes, h, w), over the whole image. A prompted model's are in `findings`."""
    network_mask: Mask
    """As fine as the network saw the image. Measurements are taken from this."""
    severity_pct: float | None
    reason: str | None
    """Why there is no severity or outline, from a model that usually gives one."""
    findings: tuple[Finding, ...] = ()
    """One for each box, in their order."""
    other_panes: tuple[Rgb, ...] = ()
    """Like `pixels`, where boxes lie in several scans of one screen."""

    def mask_at(self, size: Size) -> Mask:
        if size == self.network_mask.shape[::-1]:
            return self.network_mask
        if self.logits is None:
            return cv2.resize(self.network_mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return class_mask(self.logits, size)

    @cached_property
    def mask(self) -> Mask:
        """uint8 (H, W) at the image's own size: indices into the model's classes."""
        return self.mask_at(self.size)

    @cached_property
    def uncertainty(self) -> Array | None:
        """float32 (H, W): the probability's standard deviation, from a prompted model."""
        if not self.findings:
            return None
        spread = np.zeros(self.size[::-1], np.float32)
        for finding in self.findings:
            seen = part(spread, finding.window)
            np.maximum(seen, finding.window_moments[1], out=seen)
        return spread

    @cached_property
    def quality(self) -> tuple[str, ...]:
        """Any of blurred, underexposed, overexposed and unfamiliar. Empty if it gave a reason."""
        if self.reason:
            return ()
        found = (
            marks(seen, self.network_mask, self.spec) for seen in (self.pixels, *self.other_panes)
        )
        return tuple(dict.fromkeys(mark for some in found for mark in some))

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
