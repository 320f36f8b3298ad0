"""A survey as a map that opens offline, with its data beside it."""

import base64
import sqlite3
from bisect import bisect_right
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import TextIO

from jinja2 import Environment, PackageLoader

from kanedge.errors import InputError
from kanedge.files import whole_file
from kanedge.fleet.survey import tables
from kanedge.fleet.survey.sites import STALE_DAYS, USABLE, VISIT_GAP_HOURS, Area, sites
from kanedge.fleet.survey.store import open_survey

PAGE = "index.html"
_MARK = '<meta name="generator" content="kanedge report">'
_MOST_SITES, _WORST = 30, 8


@dataclass(frozen=True)
class ColourScale:
    limits: tuple[float, ...]
    colours: tuple[str, ...]

    def colour(self, value: float) -> str:
        return self.colours[bisect_right(self.limits, value)]


_SEVERITY = ColourScale(
    (0.5, 2, 5, 10, 15), ("#dcebd0", "#fbe9a0", "#f9c05c", "#ee8636", "#cf3f27", "#7d1128")
)
_CHANGE = ColourScale((-5, -1, 1, 5), ("#2a6fb0", "#a3c8e4", "#e9e9e6", "#f2a98a", "#b5232e"))


def _picture(db: sqlite3.Connection, area: Area) -> tuple[str, float] | None:
    """The mask of the area's worst result in base 64, and its width over its height."""
    row = db.execute(
        "SELECT png, 1.0 * width / max(height, 1) FROM results JOIN masks USING (id)"
        " WHERE results.rowid = ?",
        (area.worst_rowid,),
    ).fetchone()
    return row and (base64.b64encode(row[0]).decode(), row[1])


def _when(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%d %H:%M UTC")


def _check_destination(out: Path, names: list[str]) -> None:
    if out.is_file():
        raise InputError(f"{out} is a file, and --out must be a folder")
    page = out / PAGE
    ours = page.is_file() and _MARK.encode() in page.read_bytes()[:1000]
    if not ours and (taken := [name for name in names if (out / name).exists()]):
        raise InputError(
            f"{out} holds {taken[0]}, which is not from a report. Choose another --out."
        )


def write_report(survey: Path, out: Path, side_m: float | None = None) -> Path:
    """Gives the page. An earlier report in `out` is replaced, and nothing else."""
    if side_m is not None and not 0.1 <= side_m <= 1e5:
        raise InputError("an area's side must be from 0.1 to 100000 metres")
    with closing(open_survey(survey)) as db:
        db.execute("BEGIN")  # One view of the survey, while a collector goes on adding to it.
        found = sites(db, side_m)
        summary = db.execute(
            f"SELECT robot, model, count(*), total({USABLE}), total(quality != ''),"
            f" total({USABLE} AND coalesce(lon, x) IS NULL), min(time), max(time),"
            f" avg(CASE WHEN {USABLE} THEN severity_pct END) FROM results GROUP BY robot, model"
        ).fetchall()
        pages = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
        )
        page = pages.get_template("report.html").generate(
            title=survey.stem,
            sites=found[:_MOST_SITES],
            more_sites=max(0, len(found) - _MOST_SITES),
            summary=summary,
            worst_count=_WORST,
            gap_hours=VISIT_GAP_HOURS,
            stale_days=STALE_DAYS,
            severity=_SEVERITY,
            change=_CHANGE,
            picture=partial(_picture, db),
            when=_when,
        )
        writers: dict[str, Callable[[TextIO], None]] = {
            PAGE: lambda file: file.writelines(page),
            "results.csv": partial(tables.write_csv, db),
            "results.geojson": partial(tables.write_points, db),
            "areas.geojson": partial(tables.write_areas, found),
        }
        _check_destination(out, list(writers))
        for name, write in writers.items():
            with (
                whole_file(out / name) as scratch,
                scratch.open("w", encoding="utf-8", newline="") as file,
            ):
                write(file)
    return out / PAGE
