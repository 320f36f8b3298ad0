"""What lies behind an area's colour: its classes, cameras and pictures."""

import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from kanedge.arrays import Array
from kanedge.fleet.survey.observations import USABLE
from kanedge.fleet.survey.sites import Site


@dataclass(frozen=True)
class Picture:
    id: str
    why: str
    robot: str
    camera: str | None
    time: float
    severity_pct: float | None
    quality: str
    placed: bool


@dataclass(frozen=True)
class Breakdown:
    """Mean severities, weighed as an area's is."""

    by_class: dict[str, float]
    by_camera: dict[str, float]
    leaf_cm2: float | None
    lesion_cm2: float | None
    """Means for a frame. Frames overlap, so their sum would mean nothing."""


def _means(sums: dict[str, list[float]]) -> dict[str, float]:
    return {name: total / weight for name, (total, weight) in sorted(sums.items())}


class Details:
    def __init__(self, db: sqlite3.Connection, sites: list[Site]) -> None:
        self._db = db
        shown = [area.observations for site in sites for area in site.areas]
        since = min((float(rows["time"][0]) for rows in shown), default=np.inf)
        self._named = {
            rowid: (camera, classes)
            for rowid, camera, classes in db.execute(
                "SELECT rowid, camera, severity_by_class FROM results WHERE time >= ?"
                f" AND coalesce(camera, severity_by_class) IS NOT NULL AND {USABLE}",
                (since,),
            )
        }
        self.pictures = {
            rowid: Picture(*row)
            for rowid, *row in db.execute(
                "SELECT results.rowid, id, why, robot, camera, time, severity_pct, quality,"
                " coalesce(lon, x) IS NOT NULL FROM pictures CROSS JOIN results USING (id)"
            )
        }
        """By the rowid of their results."""

    def breakdown(self, rows: Array) -> Breakdown:
        classes: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        cameras: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for rowid, severity, weight in (
            rows[["rowid", "severity", "weight"]].tolist() if self._named else ()
        ):
            camera, text = self._named.get(int(rowid), (None, None))
            parts = (
                [(classes[name], part) for name, part in json.loads(text).items()] if text else []
            )
            for sums, value in parts + ([(cameras[camera], severity)] if camera else []):
                sums[0] += value * weight
                sums[1] += weight
        sized = rows[np.isfinite(rows["leaf_cm2"] + rows["lesion_cm2"])]
        leaf, lesion = (
            float(np.average(sized[name], weights=sized["votes"])) if len(sized) else None
            for name in ("leaf_cm2", "lesion_cm2")
        )
        return Breakdown(_means(classes), _means(cameras), leaf, lesion)

    def worst_picture(self, rows: Array) -> Picture | None:
        found = filter(None, map(self.pictures.get, rows["rowid"].tolist()))
        return max(found, key=lambda picture: picture.severity_pct or 0, default=None)

    def worst_mask(self, rows: Array) -> str | None:
        """The id of the worst result, if it has a mask."""
        row = self._db.execute(
            "SELECT id FROM results JOIN masks USING (id) WHERE results.rowid = ?",
            (int(rows["rowid"][rows["severity"].argmax()]),),
        ).fetchone()
        return row and row[0]


def jpeg_of(db: sqlite3.Connection, id: str) -> bytes | None:
    row = db.execute("SELECT jpeg FROM pictures WHERE id = ?", (id,)).fetchone()
    return row and row[0]


def png_of(db: sqlite3.Connection, id: str) -> bytes | None:
    row = db.execute("SELECT png FROM masks WHERE id = ?", (id,)).fetchone()
    return row and row[0]
