"""One frame's prediction. Whatever costs time is worked out when first asked for."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from kanedge.arrays import Array, Mask, Rgb, Size
from kanedge.io.resize import part
from kanedge.metrics import severity
from kanedge.metrics.components import Components
from kanedge.runtime.forks import FORK_GUARD, lazy
from kanedge.runtime.masks import class_mask
from kanedge.tasks.images.quality import marks
from kanedge.tasks.images.spec import ImageSpec

if TYPE_CHECKING:
    from kanedge.tasks.prompted.findings import Finding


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
    findings: tuple["Finding", ...] = ()
    """One for each box, in their order."""
    other_panes: tuple[Rgb, ...] = ()
    """Like `pixels`, where boxes lie in several scans of one screen."""
    ood_score: float | None = None
    """Higher for an image less like those that the model learned from. The worst of its boxes'."""
    leaf_pct: float | None = None
    """The share of the frame that is leaf or lesion. None with no host, or an unusable frame."""
    leaf_cm2: float | None = None
    lesion_cm2: float | None = None
    """Areas as seen from the camera, where its distance is known."""

    @FORK_GUARD
    def mask_at(self, size: Size) -> Mask:
        if size == self.network_mask.shape[::-1]:
            return self.network_mask
        if self.logits is None:
            return cv2.resize(self.network_mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return class_mask(self.logits, size)

    @lazy
    def mask(self) -> Mask:
        """uint8 (H, W) at the image's own size: indices into the model's classes."""
        return self.mask_at(self.size)

    @lazy
    def uncertainty(self) -> Array | None:
        """float32 (H, W): the probability's standard deviation, from a prompted model."""
        if not self.findings:
            return None
        spread = np.zeros(self.size[::-1], np.float32)
        for finding in self.findings:
            seen = part(spread, finding.window)
            np.maximum(seen, finding.window_moments[1], out=seen)
        return spread

    @lazy
    def quality(self) -> tuple[str, ...]:
        """Any of blurred, underexposed, overexposed and unfamiliar. Empty if it gave a reason."""
        if self.reason:
            return ()
        panes = self.pixels, *self.other_panes
        found = (marks(seen, self.network_mask, self.spec, self.ood_score) for seen in panes)
        return tuple(dict.fromkeys(mark for some in found for mark in some))

    @property
    def basis(self) -> str | None:
        return severity.basis(self.spec)

    @property
    def grade(self) -> str | None:
        return None if self.severity_pct is None else severity.grade(self.severity_pct, self.spec)

    @lazy
    def severity_by_class(self) -> dict[str, float]:
        """Each lesion class's part of `severity_pct`. Empty where that is None."""
        if self.severity_pct is None:
            return {}
        return severity.severity_by_class(self.network_mask, self.spec)

    @lazy
    def _lesions(self) -> Components:
        return severity.lesions(self.network_mask, self.spec)

    @property
    def lesion_count(self) -> int | None:
        return None if self.severity_pct is None else self._lesions.count

    @lazy
    def leaves(self) -> tuple[severity.Leaf, ...]:
        if self.severity_pct is None or not self.spec.host:
            return ()
        return severity.leaves(self.network_mask, self.spec, self.size, self._lesions)
