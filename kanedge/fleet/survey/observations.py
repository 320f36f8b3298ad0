"""A survey's usable results as arrays, and how much each counts."""

import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from kanedge.arrays import Array

VISIT_GAP_HOURS = 6
"""Results of one place that are further apart than this belong to different visits."""
USABLE = "severity_pct IS NOT NULL AND quality = ''"
SPOT_M = 0.5
"""One visit's results within a square of this side count as one, however long a robot stood."""
_LONGEST_VISIT_HOURS = 24

_READ = ["x", "y", "time", "severity", "error", "leaf_pct", "leaf_cm2", "lesion_cm2", "rowid"]
_COLUMNS = [*_READ, "model", "camera", "track", "visit", "weight", "votes"]
OBSERVATION = np.dtype([(name, float) for name in _COLUMNS])
"""`model`, `camera` and `track` are numbers that stand for names. What is not known is NaN."""


def digest_of(model: str) -> str:
    """A model is the same under any name."""
    return model.rpartition("@")[2]


def read_observations(db: sqlite3.Connection) -> Iterator[tuple[str | None, str, Array]]:
    """For each odometry run (or None, for GPS) and basis, its results in order of time."""
    query = (
        "SELECT robot || ' ' || origin, coalesce(basis, ''), model, camera, robot,"
        " coalesce(lon, x), coalesce(lat, y), time, severity_pct, coalesce(error_m, -1),"
        " coalesce(leaf_pct, -1), coalesce(leaf_cm2, -1), coalesce(lesion_cm2, -1), rowid"
        f" FROM results WHERE {USABLE} AND coalesce(lon, x) IS NOT NULL"
    )
    sources: dict[tuple[Any, ...], array[float]] = defaultdict(lambda: array("d"))
    for row in db.execute(query):
        sources[row[:5]].extend(row[5:])
    numbers: dict[object, int] = {}
    kinds = defaultdict(list)
    for (origin, basis, model, camera, robot), values in sources.items():
        rows = np.zeros(len(values) // len(_READ), OBSERVATION)
        rows.view(float).reshape(len(rows), -1)[:, : len(_READ)] = np.reshape(
            values, (len(rows), -1)
        )
        for name in ("error", "leaf_pct", "leaf_cm2", "lesion_cm2"):
            rows[name][rows[name] < 0] = np.nan
        names = {"model": digest_of(model), "camera": camera, "track": (robot, camera)}
        for column, name in names.items():
            rows[column] = numbers.setdefault(name, len(numbers)) if name else -1
        kinds[origin, basis].append(rows)
    for (origin, basis), parts in kinds.items():
        rows = np.concatenate(parts)
        yield origin, basis, rows[np.lexsort((rows["rowid"], rows["time"]))]


def points(rows: Array) -> Array:
    return np.column_stack([rows["x"], rows["y"]])


def labelled(*columns: Array) -> Array:
    """Numbers from 0 for the distinct combinations of these columns' values."""
    labels = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, inverse = np.unique(column, return_inverse=True)
        labels = np.unique(labels * len(values) + inverse, return_inverse=True)[1]
    return labels


def visits(times: Array) -> Array:
    """A number for each of these rising times. A fleet that never pauses starts one each day."""
    starts = np.r_[True, np.diff(times) > 3600 * VISIT_GAP_HOURS]
    stretch = np.cumsum(starts) - 1
    day = (times - times[starts][stretch]) // (3600 * _LONGEST_VISIT_HOURS)
    return np.cumsum(starts | np.r_[True, np.diff(day) != 0]) - 1


def weigh(rows: Array, cells: Array) -> None:
    """Fill in `votes`, each result's share of its spot, and `weight`, that by its leaf's size."""
    spot = np.floor(points(rows) / SPOT_M) @ [1, 2**24]
    spots = labelled(spot, rows["visit"] * (rows["camera"].max() + 2) + rows["camera"])
    votes = 1 / np.bincount(spots)[spots]
    # A parked robot's fix wanders over many spots, so no area may far outvote the usual one.
    areas = labelled(cells, rows["visit"])
    totals = np.bincount(areas, votes)
    rows["votes"] = (
        votes * np.minimum(1, 3 * np.percentile(totals, 75, method="lower") / totals)[areas]
    )
    leaf = rows["leaf_cm2" if np.isfinite(rows["leaf_cm2"]).all() else "leaf_pct"]
    known = leaf > 0
    rows["weight"] = rows["votes"] * np.where(
        known, leaf / (leaf[known].mean() if known.any() else 1), 1
    )


def mean_severity(rows: Array) -> float:
    return float(np.average(rows["severity"], weights=rows["weight"]))
