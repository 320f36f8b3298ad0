"""Where the robots have been lately without giving a result that can be mapped."""

import sqlite3
from typing import NamedTuple

import numpy as np

from kanedge.fleet.survey.observations import USABLE, VISIT_GAP_HOURS
from kanedge.fleet.survey.sites import Site


class Cell(NamedTuple):
    column: int
    row: int


class Unmapped(NamedTuple):
    results: int
    marked: int
    unplaced: int


def unmapped(db: sqlite3.Connection, since: float) -> Unmapped:
    """How many results there are from this time on, and how many of them are on no map."""
    query = (
        f"SELECT count(*), total(quality != ''), total({USABLE} AND coalesce(lon, x) IS NULL)"
        " FROM results WHERE time >= ?"
    )
    return Unmapped(*map(int, db.execute(query, (since,)).fetchone()))


def marked_cells(db: sqlite3.Connection, site: Site) -> list[Cell]:
    """Those within the site's map whose last visit gave only marked frames.

    The middle of an outbreak may be unfamiliar, and must not look like ground that nobody saw.
    """
    times = {(area.column, area.row): area.time for area in site.areas}
    (west, south), (east, north) = (
        site.point(*corner.tolist()) for corner in (np.min([*times], 0), np.max([*times], 0) + 1)
    )
    rows = db.execute(
        "SELECT CAST((coalesce(lon, x) - ?) / ? AS INT), CAST((coalesce(lat, y) - ?) / ? AS INT),"
        " max(time) FROM results WHERE time >= ? AND quality != '' AND robot || ' ' || origin IS ?"
        " AND coalesce(lon, x) BETWEEN ? AND ? AND coalesce(lat, y) BETWEEN ? AND ?"
        " AND coalesce(error_m, 0) <= ? GROUP BY 1, 2",
        (
            *(site.corner[0], site.step[0], site.corner[1], site.step[1]),
            *(site.surveyed[0], site.origin, west, east, south, north, site.grid.worst_error_m),
        ),
    )
    return [
        Cell(column, row)
        for column, row, time in rows
        if time - times.get((column, row), 0) > 3600 * VISIT_GAP_HOURS
    ]
