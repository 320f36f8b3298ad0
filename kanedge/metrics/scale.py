"""Which scale, if any, a lesion may be measured with."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from kanedge.arrays import Mask
from kanedge.errors import InputError

_STRAY = 0.02
"""The share of a lesion that may cross a region's edge, as an outline does by a pixel or two."""


@dataclass(frozen=True)
class Scale:
    mm_per_px: tuple[float, float]
    """Across, and down."""
    surface_y: float | None = None
    """Where the probe's face is, in pixels from the image's top edge."""
    top_y: int | None = None
    """Where the scan begins, below the scanner's banner. `scale_for` sets it."""

    def __post_init__(self) -> None:
        if not all(0 < side < math.inf for side in self.mm_per_px):
            raise InputError("a pixel's sides must be lengths above 0")


@dataclass(frozen=True)
class Region:
    box: tuple[int, int, int, int]
    """x0, y0, x1, y1 in pixels, ends excluded."""
    scale: Scale | None
    """None where the axes are not both lengths, as in a Doppler strip."""


def scale_for(mask: Mask, regions: Iterable[Region]) -> Scale | None:
    """The scale of the region that holds the lesion, unless another that it lies on disagrees."""
    area, holding, touched = np.count_nonzero(mask), [], []
    for region in regions:
        x0, y0, x1, y1 = (max(0, edge) for edge in region.box)
        inside = np.count_nonzero(mask[y0:y1, x0:x1])
        if inside > _STRAY * area:
            touched.append(region.scale)
            if region.scale and inside >= (1 - _STRAY) * area:
                holding.append(replace(region.scale, top_y=y0))
    if not holding:
        return None
    scale = min(holding, key=lambda held: held.surface_y is None)
    # A colour box is a region too, within the scan's own.
    scale = replace(scale, top_y=min(held.top_y or 0 for held in holding))
    agreed = all(
        other and np.allclose(other.mm_per_px, scale.mm_per_px, rtol=0.002, atol=0)
        for other in touched
    )
    return scale if agreed else None
