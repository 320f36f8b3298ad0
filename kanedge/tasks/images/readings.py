"""What `kanedge run` reports of a frame, as JSON, CSV or a table."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from kanedge.errors import Failure
from kanedge.io.frames import Frame
from kanedge.io.writers import Layout
from kanedge.metrics.scale import Region, scale_for
from kanedge.metrics.severity import Leaf
from kanedge.tasks.images.outputs import MASK, OVERLAY
from kanedge.tasks.images.result import Result

FRAME_COLUMNS = ["source", "frame", "time_s", "width", "height"]
_LEAF_COLUMNS = ["leaf", "x0", "y0", "x1", "y1", "area_px"]
_MEASURES = "severity_pct basis grade lesion_count reason quality mask overlay error"
_SHARES = ["leaf_pct", "severity_by_class"]


@dataclass(frozen=True)
class Dicom:
    """What a DICOM frame adds."""

    source_id: str
    area_mm2: float | None


@dataclass(frozen=True)
class Reading:
    source: str
    frame: int | None
    time_s: float | None
    width: int
    height: int
    severity_pct: float | None
    severity_by_class: dict[str, float]
    leaf_pct: float | None
    basis: str | None
    grade: str | None
    lesion_count: int | None
    reason: str | None
    quality: tuple[str, ...]
    leaves: tuple[Leaf, ...]
    mask: str | None
    overlay: str | None
    dicom: Dicom | None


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


def _rounded(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_rounded, value))
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    return round(value, 4) if isinstance(value, float) else value


def place_of(row: dict[str, Any]) -> str:
    parts = (f" {key} {row[key]}" for key in ("frame", "leaf") if row.get(key) is not None)
    return row["source"] + "".join(parts)


class Readings(Layout):
    heading = "severity  grade     lesions  source"

    def __init__(self, per_leaf: bool = False, dicom: bool = False) -> None:
        self._per_leaf = per_leaf
        measures = _MEASURES.split() + ["area_mm2"] * dicom
        # The shares are of a whole frame, and would be misread in a leaf's row.
        self.columns = FRAME_COLUMNS + (
            _LEAF_COLUMNS + measures if per_leaf else measures + _SHARES
        )

    def reading(self, frame: Frame, result: Result, files: dict[str, str]) -> Reading:
        """`files` are the paths of those written for it, by their endings."""
        return Reading(
            source=frame.source,
            frame=frame.index,
            time_s=frame.time_s,
            width=result.size[0],
            height=result.size[1],
            severity_pct=result.severity_pct,
            severity_by_class=result.severity_by_class,
            leaf_pct=result.leaf_pct,
            basis=result.basis,
            grade=result.grade,
            lesion_count=result.lesion_count,
            reason=result.reason,
            quality=result.quality,
            leaves=result.leaves,
            mask=files.get(MASK),
            overlay=files.get(OVERLAY),
            dicom=Dicom(frame.alias, area_mm2(result, frame.regions)) if frame.alias else None,
        )

    def fields(self, item: Reading | Failure) -> dict[str, Any]:
        fields = asdict(item, dict_factory=lambda pairs: {key: _rounded(v) for key, v in pairs})
        dicom = fields.pop("dicom", None) or {}
        return fields | dicom

    def rows(self, item: Reading | Failure) -> list[dict[str, Any]]:
        """One for the frame, or one for each part of it."""
        fields = self.fields(item)
        fields["quality"] = " ".join(fields.get("quality", ()))
        by_class = fields.get("severity_by_class")
        fields["severity_by_class"] = json.dumps(by_class, ensure_ascii=False) if by_class else None
        return [fields | part for part in self._parts(fields) or [{}]]

    def _parts(self, fields: dict[str, Any]) -> list[dict[str, Any]]:
        return [
            leaf | dict(zip(_LEAF_COLUMNS, (number, *leaf["box"]), strict=False))
            for number, leaf in enumerate(fields.get("leaves", ()) if self._per_leaf else (), 1)
        ]

    def cells(self, row: dict[str, Any]) -> Iterable[Any]:
        return map(row.get, self.columns)

    def line(self, row: dict[str, Any]) -> str:
        where = place_of(row)
        if "error" in row:
            return f"{'-':>8}  {'failed':<8}  {'-':>7}  {where}: {row['error']}"
        if row["severity_pct"] is None:
            area = "" if row.get("area_mm2") is None else f"{row['area_mm2']:.1f} mm2"
            reason = row["reason"] or area or "this model gives only masks"
            return f"{'-':>8}  {'-':<8}  {'-':>7}  {where}: {reason}"
        text = f"{row['severity_pct']:7.2f}%  {row['grade']:<8}  {row['lesion_count']:>7}  {where}"
        return text + (f" ({row['quality']})" if row["quality"] else "")
