"""A survey as HTML, for the report and for the office's live page."""

import heapq
import sqlite3
from collections.abc import Callable
from datetime import datetime, timezone
from functools import partial
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from kanedge.fleet.survey import drawing
from kanedge.fleet.survey.details import Breakdown, Details, Picture
from kanedge.fleet.survey.gaps import marked_cells, unmapped
from kanedge.fleet.survey.observations import USABLE, VISIT_GAP_HOURS
from kanedge.fleet.survey.robots import survey_warnings
from kanedge.fleet.survey.sites import Area, Site, Sites

_MOST_SITES, _MOST_ON_MAPS, _MOST_CLASS_MAPS, _GALLERY = 30, 300, 6, 12


class RobotSummary(NamedTuple):
    robot: str
    camera: str | None
    model: str
    results: int
    usable: int
    marked: int
    unplaced: int
    first: float
    last: float
    mean: float | None


def _when(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%d %H:%M UTC")


def _dates(*times: float) -> str:
    return " to ".join(dict.fromkeys(_when(time)[:10] for time in times))


TEMPLATES = Environment(
    loader=PackageLoader(__package__, "page"),
    autoescape=True,
    trim_blocks=True,
    undefined=StrictUndefined,
)
TEMPLATES.globals |= {"when": _when, "dates": _dates}
TEMPLATES.globals |= {"drawing": drawing, "gap_hours": VISIT_GAP_HOURS}
TEMPLATES.filters["count"] = lambda n, noun: f"{n:,} {noun}{'' if n == 1 else 's'}"


def _summaries(db: sqlite3.Connection) -> list[RobotSummary]:
    usual = db.execute(f"SELECT avg(leaf_pct) FROM results WHERE {USABLE}").fetchone()[0] or 1
    weight = f"CASE WHEN {USABLE} THEN coalesce(leaf_pct, {usual}) END"
    rows = db.execute(
        f"SELECT robot, camera, model, count(*), sum({USABLE}), sum(quality != ''),"
        f" sum({USABLE} AND coalesce(lon, x) IS NULL), min(time), max(time),"
        f" sum(severity_pct * {weight}) / sum({weight}) FROM results GROUP BY robot, camera, model"
    )
    return [RobotSummary(*row) for row in rows]


def _pairs(site: Site, measure: str) -> list[tuple[Area, float]]:
    return [(area, value) for area in site.areas if (value := getattr(area, measure)) is not None]


def _class_maps(
    details: Details, site: Site, whole: Breakdown
) -> dict[str, list[tuple[Area, float]]]:
    """For the worst classes, where the model has several."""
    if len(whole.by_class) < 2:
        return {}
    parts = [(area, details.breakdown(area.observations).by_class) for area in site.areas]
    return {
        name: [(area, found[name]) for area, found in parts if name in found]
        for name in heapq.nlargest(_MOST_CLASS_MAPS, whole.by_class, key=whole.by_class.__getitem__)
    }


def _on_maps(areas: list[Area], details: Details) -> dict[Area, Picture]:
    pairs = ((area, details.worst_picture(area.observations)) for area in areas)
    found = [(area, picture) for area, picture in pairs if picture] if details.pictures else []
    return dict(heapq.nlargest(_MOST_ON_MAPS, found, key=lambda pair: pair[0].severity_pct))


def _galleries(details: Details, since: float) -> dict[str, list[Picture]]:
    recent = [picture for picture in details.pictures.values() if picture.time >= since]
    doubtful = (picture for picture in recent if picture.why == "doubtful")
    unplaced = (picture for picture in recent if picture.why == "worst" and not picture.placed)
    return {
        "Doubtful results": heapq.nlargest(_GALLERY, doubtful, key=lambda p: p.time),
        "Worst results with no position": heapq.nlargest(
            _GALLERY, unplaced, key=lambda p: p.severity_pct or 0
        ),
    }


def page_values(
    db: sqlite3.Connection,
    found: Sites,
    details: Details,
    days: float,
    picture_url: Callable[[str], str],
    mask_url: Callable[[str], str],
) -> dict[str, Any]:
    """What the template `maps.html` takes. The last two are given a result's id."""
    summaries, sites = _summaries(db), found.sites[:_MOST_SITES]
    since = max((summary.last for summary in summaries), default=0) - 86_400 * days
    return {
        "sites": sites,
        "more_sites": len(found.sites) - len(sites),
        "poor_fixes": found.poor_fixes,
        "summaries": summaries,
        "signals": db.execute("SELECT count(*), total(anomaly) FROM signals").fetchone(),
        "warnings": list(survey_warnings(db)),
        "details": details,
        "pictured": _on_maps([area for site in sites for area in site.latest.areas], details),
        "galleries": _galleries(details, since),
        "unmapped": unmapped(db, since),
        "marked": {site: marked_cells(db, site) for site in sites},
        "days": days,
        "picture_url": picture_url,
        "mask_url": mask_url,
        "pairs": _pairs,
        "class_maps": partial(_class_maps, details),
    }
