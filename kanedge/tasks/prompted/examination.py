"""One ultrasound frame's lesions, measured, with where their boxes came from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from kanedge.arrays import Array, Box, Mask, Size
from kanedge.metrics.lengths import Measures, measure
from kanedge.metrics.scale import Region, scale_for
from kanedge.tasks.images.result import Result
from kanedge.tasks.prompted.panes import is_cut_off

Origin = Literal["operator", "followed", "openigtlink", "finder"]
OTHER_ANATOMY, UNFAMILIAR, CUT_OFF, CHECK = "other anatomy", "unfamiliar", "cut off", "check"


@dataclass(frozen=True, eq=False)
class Lesion:
    box: Box
    mask: Array
    """bool (H, W)."""
    measures: Measures
    check: bool
    """The model doubts this outline more than most."""


@dataclass(frozen=True, eq=False)
class Examination:
    size: Size
    origin: Origin
    lesions: tuple[Lesion, ...] = ()
    marks: tuple[str, ...] = ()
    """Reasons for distrust, which go wherever the figures do."""
    regions: tuple[Region, ...] = ()
    reason: str | None = None
    """Why there is no lesion."""
    model: str = ""

    @cached_property
    def mask(self) -> Mask:
        """uint8 (H, W): 1 in any lesion."""
        mask = np.zeros(self.size[::-1], bool)
        for lesion in self.lesions:
            mask |= lesion.mask
        return mask.view(np.uint8)

    def summary(self) -> dict[str, Any]:
        """All but the masks, ready for JSON."""
        return {
            "size": self.size,
            "origin": self.origin,
            "lesions": [
                {"box": lesion.box, "measures": asdict(lesion.measures), "check": lesion.check}
                for lesion in self.lesions
            ],
            "marks": self.marks,
            "regions": [asdict(region) for region in self.regions],
            "reason": self.reason,
            "model": self.model,
        }


def from_result(
    result: Result,
    origin: Origin,
    regions: Sequence[Region] = (),
    other_anatomy: bool = False,
    model: str = "",
) -> Examination:
    lesions = []
    for finding in result.findings:
        scale = scale_for(finding.mask, regions)
        if measures := measure(finding.mask, scale, finding.area_interval_px):
            lesions.append(Lesion(finding.box, finding.mask, measures, finding.check))
    marks = (OTHER_ANATOMY,) * other_anatomy + result.quality
    marks += (CUT_OFF,) * any(is_cut_off(lesion.mask, regions) for lesion in lesions)
    marks += (CHECK,) * any(lesion.check for lesion in lesions)
    reason = None if lesions else result.reason or "no lesion in the box"
    return Examination(result.size, origin, tuple(lesions), marks, tuple(regions), reason, model)
