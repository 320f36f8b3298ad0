"""A survey as a map that opens offline, with its data beside it."""

import base64
import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TextIO

from kanedge.errors import InputError
from kanedge.files import whole_file, write_whole
from kanedge.fleet.survey import tables
from kanedge.fleet.survey.details import Details, jpeg_of, png_of
from kanedge.fleet.survey.sites import SURVEY_DAYS, Site, check_mapping, read_sites
from kanedge.fleet.survey.store import read_surveys
from kanedge.fleet.survey.view import TEMPLATES, page_values
from kanedge.fleet.survey.zones import Prescription, Rates, Zone, site_zones
from kanedge.progress import say
from kanedge.tasks.images.spec import ImageSpec

PAGE = "index.html"
_MARK = '<meta name="generator" content="kanedge report">'
_OPTIONAL = {
    "signals.csv": ["signals.csv"],
    "prescription.geojson": [
        f"prescription.{ending}" for ending in ("geojson", "shp", "shx", "dbf", "prj", "cpg")
    ],
}
"""Files that not every report has, by the one that its page links to."""


def _data_url(kind: str, content: bytes | None) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content or b'').decode()}"


def _earlier_files(out: Path, names: list[str]) -> list[str]:
    """Those of an earlier report in `out`. No other file may be replaced."""
    if out.is_file():
        raise InputError(f"{out} is a file, and --out must be a folder")
    page = (out / PAGE).read_text("utf-8", "replace") if (out / PAGE).is_file() else ""
    ours = []
    if _MARK in page[:1000]:
        ours = [PAGE, "results.csv", "results.geojson", "areas.geojson"]
        ours += [n for link, some in _OPTIONAL.items() if f'href="{link}"' in page for n in some]
    if taken := [name for name in names if name not in ours and (out / name).exists()]:
        raise InputError(
            f"{out} holds {taken[0]}, which is not from a report. Choose another --out."
        )
    return ours


def _grade_limits(db: sqlite3.Connection, site: Site) -> Sequence[float]:
    rows = site.latest.observations
    newest = int(rows["rowid"][rows["time"].argmax()])
    (text,) = db.execute("SELECT grade_limits FROM results WHERE rowid = ?", (newest,)).fetchone()
    return json.loads(text) if text else ImageSpec.model_fields["grade_limits"].default


def _prescription(db: sqlite3.Connection, sites: list[Site], rates: Rates) -> Prescription:
    placed = [site for site in sites if site.origin is None]
    if not placed:
        raise InputError("a prescription needs results with good GPS positions, and there are none")
    zones: list[Zone] = []
    # Two bases on one field would give the same ground two rates.
    for site in [site for site in placed if site.basis == "leaf"] or placed:
        zones += site_zones(site, rates.grade_limits or _grade_limits(db, site), rates.per_grade)
    return Prescription(zones, rates.unit)


def write_report(
    surveys: Path | Sequence[Path],
    out: Path,
    side_m: float | None = None,
    days: float = SURVEY_DAYS,
    rates: Rates | None = None,
) -> Path:
    """Gives the page. An earlier report in `out` is replaced, and nothing else."""
    check_mapping(side_m, days)
    paths = [surveys] if isinstance(surveys, Path) else surveys
    with closing(read_surveys(paths)) as db:
        found = read_sites(db, side_m, days)
        for warning in filter(None, (site.coverage_warning for site in found.sites)):
            say(warning)
        details, prescription = (
            Details(db, found.sites),
            rates and _prescription(db, found.sites, rates),
        )
        values = page_values(
            db,
            found,
            details,
            days,
            lambda id: _data_url("jpeg", jpeg_of(db, id)),
            lambda id: _data_url("png", png_of(db, id)),
        )
        title = ", ".join(path.stem for path in paths)
        page = TEMPLATES.get_template("report.html").generate(
            values, title=title, prescription=prescription
        )
        writers: dict[str, Callable[[TextIO], None]] = {
            PAGE: lambda file: file.writelines(page),
            "results.csv": partial(tables.write_csv, db),
            "results.geojson": partial(tables.write_points, db),
            "areas.geojson": partial(tables.write_areas, found.sites, details),
        }
        if values["signals"][0]:
            writers["signals.csv"] = partial(tables.write_signals, db)
        if prescription:
            writers["prescription.geojson"] = partial(
                tables.write_features, prescription.features()
            )
        _write(out, writers, prescription.shapefile() if prescription else {})
    return out / PAGE


def _write(out: Path, texts: dict[str, Callable[[TextIO], None]], others: dict[str, bytes]) -> None:
    for name in set(_earlier_files(out, [*texts, *others])) - {*texts, *others}:
        (out / name).unlink(missing_ok=True)  # An old prescription must not pass for today's.
    for name, write in texts.items():
        with (
            whole_file(out / name) as scratch,
            scratch.open("w", encoding="utf-8", errors="replace", newline="") as file,
        ):
            write(file)
    for name, content in others.items():
        write_whole(out / name, content)
