"""One frame's prediction. Whatever costs time is worked out when first asked for."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from kanedge.arrays import Array, Mask, Size
from kanedge.measure import severity
from kanedge.runtime.spec import ModelSpec


def resize_logits(logits: Array, size: Size) -> Array:
    return np.stack([cv2.resize(plane, size) for plane in logits])


def class_mask(logits: Array, size: Size) -> Mask:
    """Bring logits (classes, h, w) to `size` bilinearly, and take the best class of each pixel."""
    margins = (cv2.resize(plane - logits[0], size) for plane in logits[1:])
    best = next(margins)
    mask: Mask = (best > 0).view(np.uint8)
    for index, margin in enumerate(margins, 2):
        np.maximum(best, 0, out=best)
        np.maximum(mask, (margin > best).view(np.uint8) * np.uint8(index), out=mask)
        if index + 1 < len(logits):
            np.maximum(best, margin, out=best)
    return mask


@dataclass(frozen=True, eq=False)
class Result:
    spec: ModelSpec
    size: Size
    """Of the upright image."""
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
