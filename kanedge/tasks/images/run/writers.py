"""Readings as lines of JSON or CSV. Each line is written as its frame is done."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TextIO

from kanedge.io.frames import Failure
from kanedge.io.writers import csv_writer, inert
from kanedge.tasks.images.run.readings import Reading

Writer = Callable[[Reading | Failure], None]

_FRAME_COLUMNS = ["source", "frame", "time_s", "width", "height"]
_LEAF_COLUMNS = ["leaf", "x0", "y0", "x1", "y1", "area_px"]
_MEASURES = [
    "severity_pct",
    "basis",
    "grade",
    "lesion_count",
    "reason",
    "quality",
    "mask",
    "overlay",
    "error",
]


_FINDING_COLUMNS = [
    "finding",
    "box_origin",
    "x0",
    "y0",
    "x1",
    "y1",
    "area_px",
    "area_low_px",
    "area_high_px",
    "area_mm2",
    "area_low_mm2",
    "area_high_mm2",
    "unit",
    "longest",
    "perpendicular",
    "depth",
    "depth_from",
    "check",
    "reason",
    "quality",
    "mask",
    "overlay",
    "uncertainty",
    "error",
]


def _rounded(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_rounded, value))
    return round(value, 4) if isinstance(value, float) else value


def _fields(item: Reading | Failure) -> dict[str, Any]:
    fields = asdict(item, dict_factory=lambda pairs: {key: _rounded(v) for key, v in pairs})
    added = [fields.pop(part, None) or {} for part in ("dicom", "prompted")]
    return fields | added[0] | added[1]


def _finding_row(number: int, finding: dict[str, Any]) -> dict[str, Any]:
    row = finding | dict(zip(("x0", "y0", "x1", "y1"), finding["box"], strict=True))
    for unit in ("px", "mm2"):
        ends = finding[f"area_interval_{unit}"] or (None, None)
        row[f"area_low_{unit}"], row[f"area_high_{unit}"] = ends
    return row | {"finding": number}


def flat_rows(item: Reading | Failure, per_leaf: bool) -> list[dict[str, Any]]:
    """One for each finding, or each leaf, or else one for the frame."""
    fields = _fields(item)
    fields["quality"] = " ".join(fields.get("quality", ()))
    if findings := fields.get("findings"):
        return [fields | _finding_row(*numbered) for numbered in enumerate(findings, 1)]
    if not per_leaf or not fields.get("leaves"):
        return [fields]
    return [
        fields | leaf | dict(zip(_LEAF_COLUMNS, (number, *leaf["box"]), strict=False))
        for number, leaf in enumerate(fields["leaves"], 1)
    ]


def json_lines(stream: TextIO) -> Writer:
    return lambda item: print(json.dumps(_fields(item)), file=stream, flush=True)


def csv_rows(stream: TextIO, per_leaf: bool, prompted: bool = False, dicom: bool = False) -> Writer:
    measures = (_LEAF_COLUMNS if per_leaf else []) + _MEASURES + ["area_mm2"] * dicom
    columns = _FRAME_COLUMNS + (_FINDING_COLUMNS if prompted else measures)
    writer = csv_writer(stream, columns)

    def write(item: Reading | Failure) -> None:
        writer.writerows(
            [inert(row.get(key)) for key in columns] for row in flat_rows(item, per_leaf)
        )
        stream.flush()

    return write
