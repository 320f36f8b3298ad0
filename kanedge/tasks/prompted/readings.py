"""A frame's findings, as `kanedge run` reports them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from kanedge.arrays import Box
from kanedge.errors import Failure
from kanedge.io.frames import Frame
from kanedge.metrics.lengths import measure
from kanedge.metrics.scale import Region, scale_for
from kanedge.tasks.images import readings as images
from kanedge.tasks.images.outputs import UNCERTAINTY
from kanedge.tasks.images.result import Result
from kanedge.tasks.prompted.examination import CUT_OFF, OTHER_ANATOMY, Origin
from kanedge.tasks.prompted.findings import Finding
from kanedge.tasks.prompted.panes import is_cut_off

_COLUMNS = (
    "finding box_origin x0 y0 x1 y1 area_px area_low_px area_high_px area_mm2 area_low_mm2 "
    "area_high_mm2 unit longest perpendicular depth depth_from check reason quality mask overlay "
    "uncertainty error"
)
_FINDING_CELLS = "{:<19}  {:>11}  {:>16}  {:>15}  {:<5}  {}"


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


@dataclass(frozen=True)
class Prompted:
    """What a prompted model adds."""

    box_origin: Origin
    findings: tuple[Outline, ...]
    uncertainty: str | None


@dataclass(frozen=True)
class PromptedReading(images.Reading):
    prompted: Prompted


def _finding_row(number: int, finding: dict[str, Any]) -> dict[str, Any]:
    row = finding | dict(zip(("x0", "y0", "x1", "y1"), finding["box"], strict=True))
    for unit in ("px", "mm2"):
        ends = finding[f"area_interval_{unit}"] or (None, None)
        row[f"area_low_{unit}"], row[f"area_high_{unit}"] = ends
    return row | {"finding": number}


class Readings(images.Readings):
    heading = _FINDING_CELLS.format("box", "area", "90% interval", "diameters", "flag", "source")

    def __init__(self, origin: Origin = "operator") -> None:
        self._origin, self.columns = origin, images.FRAME_COLUMNS + _COLUMNS.split()

    def reading(self, frame: Frame, result: Result, files: dict[str, str]) -> PromptedReading:
        cut_off = any(f.area_px and is_cut_off(f.mask, frame.regions) for f in result.findings)
        marks = (OTHER_ANATOMY,) * frame.other_anatomy + result.quality + (CUT_OFF,) * cut_off
        findings = tuple(outline_of(finding, frame.regions) for finding in result.findings)
        return PromptedReading(
            **vars(replace(super().reading(frame, result, files), quality=marks)),
            prompted=Prompted(self._origin, findings, files.get(UNCERTAINTY)),
        )

    def fields(self, item: images.Reading | Failure) -> dict[str, Any]:
        prompted = (fields := super().fields(item)).pop("prompted", {})
        return fields | prompted

    def _parts(self, fields: dict[str, Any]) -> list[dict[str, Any]]:
        return [_finding_row(*numbered) for numbered in enumerate(fields.get("findings", ()), 1)]

    def line(self, row: dict[str, Any]) -> str:
        where, box = images.place_of(row), ",".join(map(str, row.get("box", "-")))
        where += f" ({row['quality']})" if row["quality"] else ""
        if not row.get("unit"):
            cause = row.get("error") or row["reason"] or "no lesion in the box"
            state = "failed" if "error" in row else "-"
            return _FINDING_CELLS.format(box, state, "-", "-", "", f"{where}: {cause}")
        unit, digits = ("mm2", 1) if row["unit"] == "mm" else ("px", 0)
        ends = row[f"area_interval_{unit}"] or ()
        return _FINDING_CELLS.format(
            box,
            f"{row[f'area_{unit}']:.{digits}f} {unit}",
            " to ".join(f"{end:.{digits}f}" for end in ends) or "-",
            f"{row['longest']:.{digits}f} x {row['perpendicular']:.{digits}f} {row['unit']}",
            "check" if row["check"] else "",
            where,
        )
