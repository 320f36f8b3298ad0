"""A frame's findings and its area, as `kanedge run` reports them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kanedge.arrays import Box
from kanedge.metrics.lengths import measure
from kanedge.metrics.scale import Region, scale_for
from kanedge.tasks.images.result import Result
from kanedge.tasks.prompted.findings import Finding


@dataclass(frozen=True)
class Outline:
    box: Box
    area_px: int
    area_interval_px: tuple[float, float] | None
    check: bool
    area_mm2: float | None = None
    area_interval_mm2: tuple[float, float] | None = None
    unit: str | None = None
    """Of the three lengths."""
    longest: float | None = None
    perpendicular: float | None = None
    depth: float | None = None
    depth_from: str | None = None


def outline_of(finding: Finding, regions: Sequence[Region]) -> Outline:
    basics = finding.box, finding.area_px, finding.area_interval_px, finding.check
    scale = scale_for(finding.mask, regions)
    if not (found := measure(finding.mask, scale, finding.area_interval_px)):
        return Outline(*basics)
    area, interval = (found.area, found.area_interval) if scale else (None, None)
    lengths = found.longest, found.perpendicular, found.depth
    return Outline(*basics, area, interval, found.unit, *lengths, found.depth_from)


def area_mm2(result: Result, regions: Sequence[Region]) -> float | None:
    """Of all that was found, each finding at its own scale. None if any of it has none."""
    spec = result.spec
    if result.reason or not any(region.scale for region in regions):
        return None
    masks = [finding.mask for finding in result.findings] or [
        np.isin(result.mask, spec.indices(spec.lesion or spec.classes[1:]))
    ]
    total, counted = 0.0, np.zeros_like(masks[0])
    for mask in filter(np.any, masks):
        if not (scale := scale_for(mask, regions)):
            return None
        total += np.count_nonzero(mask & ~counted) * float(np.prod(scale.mm_per_px))
        counted |= mask
    return float(total)
