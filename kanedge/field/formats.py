"""Readings as lines of JSON, CSV or a table. Each line is written as its frame is done."""

import csv
import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TextIO

from kanedge.field.frames import Failure
from kanedge.field.readings import Reading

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


def _fields(item: Reading | Failure) -> dict[str, Any]:
    def rounded(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: round(v, 4) if isinstance(v, float) else v for key, v in pairs}

    return asdict(item, dict_factory=rounded)


def _rows(item: Reading | Failure, per_leaf: bool) -> list[dict[str, Any]]:
    fields = _fields(item)
    fields["quality"] = " ".join(fields.get("quality", ()))
    if not per_leaf or not fields.get("leaves"):
        return [fields]
    return [
        fields | leaf | dict(zip(_LEAF_COLUMNS, (number, *leaf["box"]), strict=False))
        for number, leaf in enumerate(fields["leaves"], 1)
    ]


def json_lines(stream: TextIO) -> Writer:
    return lambda item: print(json.dumps(_fields(item)), file=stream, flush=True)


def inert(cell: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in set("=+-@") else cell


def csv_writer(stream: TextIO, columns: list[str]) -> Any:
    print(",".join(columns), file=stream)
    # Quoted, so that a spreadsheet that splits on semicolons cannot start a cell inside a name.
    return csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def csv_rows(stream: TextIO, per_leaf: bool) -> Writer:
    columns = _FRAME_COLUMNS + (_LEAF_COLUMNS if per_leaf else []) + _MEASURES
    writer = csv_writer(stream, columns)

    def write(item: Reading | Failure) -> None:
        writer.writerows([inert(row.get(key)) for key in columns] for row in _rows(item, per_leaf))
        stream.flush()

    return write


def _line(row: dict[str, Any]) -> str:
    where = row["source"] + "".join(
        f" {k} {row[k]}" for k in ("frame", "leaf") if row.get(k) is not None
    )
    if "error" in row:
        text = f"{'-':>8}  {'failed':<8}  {'-':>7}  {where}: {row['error']}"
    elif row["severity_pct"] is None:
        reason = row["reason"] or "this model gives only masks"
        text = f"{'-':>8}  {'-':<8}  {'-':>7}  {where}: {reason}"
    else:
        text = f"{row['severity_pct']:7.2f}%  {row['grade']:<8}  {row['lesion_count']:>7}  {where}"
        text += f" ({row['quality']})" if row["quality"] else ""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def table(stream: TextIO, per_leaf: bool) -> Writer:
    print("severity  grade     lesions  source", file=stream)
    return lambda item: print(*map(_line, _rows(item, per_leaf)), sep="\n", file=stream, flush=True)
