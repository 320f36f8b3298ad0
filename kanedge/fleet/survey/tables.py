"""A survey as CSV and GeoJSON, streamed so that its size does not matter."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from typing import TextIO

from kanedge.fleet.survey.details import Details
from kanedge.fleet.survey.sites import Area, Patch, Site
from kanedge.io.writers import csv_writer, inert

_ISO_TIME = "strftime('%Y-%m-%dT%H:%M:%fZ', time, 'unixepoch')"
_TEXT = {"id", "robot", "origin", "basis", "grade", "quality", "reason", "model", "source"}
_TEXT |= {"camera", "error"}
_RESULTS = (
    "time lat lon x y fix_age_s severity_pct lesion_count frame id robot origin basis grade quality"
    " reason model source camera error_m leaf_pct severity_by_class leaf_cm2 lesion_cm2"
)
_SIGNALS = "time id robot model source row start end score threshold anomaly error"


def _cell(column: str) -> str:
    if column in _TEXT:  # Python is called only for text that may start like a formula.
        return f"iif({column} GLOB '[^0-9A-Za-z]*', inert({column}), {column})"
    return _ISO_TIME if column == "time" else f'"{column}"'


def _write_table(db: sqlite3.Connection, file: TextIO, table: str, columns: list[str]) -> None:
    db.create_function("inert", 1, inert, deterministic=True)
    rows = db.execute(f"SELECT {', '.join(map(_cell, columns))} FROM {table}")
    csv_writer(file, columns).writerows(rows)


def write_csv(db: sqlite3.Connection, file: TextIO) -> None:
    """Every result, marked ones too, in order of arrival."""
    _write_table(db, file, "results", _RESULTS.split())


def write_signals(db: sqlite3.Connection, file: TextIO) -> None:
    _write_table(db, file, "signals", _SIGNALS.split())


def write_features(features: Iterable[str], file: TextIO) -> None:
    file.write('{"type":"FeatureCollection","features":[')
    file.writelines(("," if index else "") + "\n" + text for index, text in enumerate(features))
    file.write("\n]}\n")


def write_points(db: sqlite3.Connection, file: TextIO) -> None:
    names = ["id", "robot", "severity_pct", "grade", "lesion_count", "quality"]
    names += ["camera", "error_m", "leaf_pct", "leaf_cm2", "lesion_cm2"]
    properties = ", ".join(f"'{name}', {name}" for name in names)
    properties += ", 'severity_by_class', json(severity_by_class)"
    rows = db.execute(
        "SELECT json_object('type', 'Feature',"
        " 'geometry', json_object('type', 'Point', 'coordinates', json_array(lon, lat)),"
        f" 'properties', json_object({properties}, 'time', {_ISO_TIME}))"
        " FROM results WHERE lat IS NOT NULL"
    )
    write_features((text for (text,) in rows), file)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 3)


def _numbers(patches: list[Patch]) -> dict[Area, int]:
    return {area: number for number, patch in enumerate(patches, 1) for area in patch.areas}


def _polygons(site: Site, details: Details) -> Iterator[str]:
    ring = ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))
    outbreaks, risers = _numbers(site.outbreaks), _numbers(site.risers)
    for area in site.areas:
        corners = [site.point(area.column + east, area.row + north) for east, north in ring]
        parts = details.breakdown(area.observations)
        properties = {
            "severity_pct": _rounded(area.severity_pct),
            "change": _rounded(area.change),
            "basis": site.basis,
            "results": area.results,
            "time": f"{datetime.fromtimestamp(area.time, timezone.utc):%Y-%m-%dT%H:%M:%SZ}",
            "stale": area.stale,
            "outbreak": outbreaks.get(area),
            "riser": risers.get(area),
            "severity_by_class": {name: _rounded(v) for name, v in parts.by_class.items()},
            "severity_by_camera": {name: _rounded(v) for name, v in parts.by_camera.items()},
            "leaf_cm2": _rounded(parts.leaf_cm2),
            "lesion_cm2": _rounded(parts.lesion_cm2),
        }
        geometry = {"type": "Polygon", "coordinates": [corners]}
        yield json.dumps({"type": "Feature", "geometry": geometry, "properties": properties})


def write_areas(sites: list[Site], details: Details, file: TextIO) -> None:
    placed = (site for site in sites if site.origin is None)
    write_features((text for site in placed for text in _polygons(site, details)), file)
