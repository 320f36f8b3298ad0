"""Readings as a table for a terminal. Each line is written as its frame is done."""

from typing import Any, TextIO

from kanedge.io.frames import Failure
from kanedge.tasks.images.run.readings import Reading
from kanedge.tasks.images.run.writers import Writer, flat_rows


def _where(row: dict[str, Any]) -> str:
    parts = (f" {key} {row[key]}" for key in ("frame", "leaf") if row.get(key) is not None)
    return row["source"] + "".join(parts)


def _severity_line(row: dict[str, Any]) -> str:
    where = _where(row)
    if "error" in row:
        return f"{'-':>8}  {'failed':<8}  {'-':>7}  {where}: {row['error']}"
    if row["severity_pct"] is None:
        area = "" if row.get("area_mm2") is None else f"{row['area_mm2']:.1f} mm2"
        reason = row["reason"] or area or "this model gives only masks"
        return f"{'-':>8}  {'-':<8}  {'-':>7}  {where}: {reason}"
    text = f"{row['severity_pct']:7.2f}%  {row['grade']:<8}  {row['lesion_count']:>7}  {where}"
    return text + (f" ({row['quality']})" if row["quality"] else "")


_FINDING_CELLS = "{:<19}  {:>11}  {:>16}  {:>15}  {:<5}  {}"


def _finding_line(row: dict[str, Any]) -> str:
    where, box = _where(row), ",".join(map(str, row.get("box", "-")))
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


def table(stream: TextIO, per_leaf: bool, prompted: bool) -> Writer:
    heading, line = "severity  grade     lesions  source", _severity_line
    if prompted:
        titles = "box", "area", "90% interval", "diameters", "flag", "source"
        heading, line = _FINDING_CELLS.format(*titles), _finding_line
    print(heading, file=stream)

    def write(item: Reading | Failure) -> None:
        for text in map(line, flat_rows(item, per_leaf)):
            print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text), file=stream)
        stream.flush()

    return write
