"""A survey as CSV and GeoJSON, streamed so that its size does not matter."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from typing import TextIO

from kanedge.fleet.survey.sites import Site
from kanedge.io.writers import csv_writer, inert

_ISO_TIME = "strftime('%Y-%m-%dT%H:%M:%fZ', time, 'unixepoch')"
_TEXT = ["id", "robot", "origin", "basis", "grade", "quality", "reason", "model", "source"]
_NUMBERS = ["lat", "lon", "x", "y", "fix_age_s", "severity_pct", "lesion_count", "frame"]


def write_csv(db: sqlite3.Connection, file: TextIO) -> None:
    """Every result, marked ones too, in order of arrival."""
    db.create_function("inert", 1, inert, deterministic=True)
    # Python is called only for text that does not plainly start with a letter or digit.
    texts = [f"CASE WHEN {c} GLOB '[^0-9A-Za-z]*' THEN inert({c}) ELSE {c} END" for c in _TEXT]
    writer = csv_writer(file, ["time", *_NUMBERS, *_TEXT])
    writer.writerows(db.execute(f"SELECT {', '.join([_ISO_TIME, *_NUMBERS, *texts])} FROM results"))


def _write_features(features: Iterable[str], file: TextIO) -> None:
    file.write('{"type":"FeatureCollection","features":[')
    file.writelines(("," if index else "") + "\n" + text for index, text in enumerate(features))
    file.write("\n]}\n")


def write_points(db: sqlite3.Connection, file: TextIO) -> None:
    names = ["id", "robot", "severity_pct", "grade", "lesion_count", "quality"]
    properties = ", ".join(f"'{name}', {name}" for name in names)
    rows = db.execute(
        "SELECT json_object('type', 'Feature',"
        " 'geometry', json_object('type', 'Point', 'coordinates', json_array(lon, lat)),"
        f" 'properties', json_object({properties}, 'time', {_ISO_TIME}))"
        " FROM results WHERE lat IS NOT NULL"
    )
    _write_features((text for (text,) in rows), file)


def _polygons(sites: list[Site]) -> Iterator[str]:
    ring = ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))
    for site in (site for site in sites if site.origin is None):
        for area in site.areas:
            corners = [site.point(area.column + east, area.row + north) for east, north in ring]
            properties = {
                "severity_pct": round(area.severity_pct, 3),
                "change": None if area.change is None else round(area.change, 3),
                "basis": site.basis,
                "results": area.results,
                "time": f"{datetime.fromtimestamp(area.time, timezone.utc):%Y-%m-%dT%H:%M:%SZ}",
            }
            geometry = {"type": "Polygon", "coordinates": [corners]}
            yield json.dumps({"type": "Feature", "geometry": geometry, "properties": properties})


def write_areas(sites: list[Site], file: TextIO) -> None:
    _write_features(_polygons(sites), file)
