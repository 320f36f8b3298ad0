"""A survey's usable results as fields of square areas, each with its latest severity and change."""

import math
import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from kanedge.arrays import Array
from kanedge.io.position import METRES_PER_DEGREE

VISIT_GAP_HOURS = 6
"""Results in one area that are further apart than this belong to different surveys."""
STALE_DAYS = 3
USABLE = "severity_pct IS NOT NULL AND quality = ''"
_MOST_ACROSS = 100
_SIDES_M = [base * 10**power for power in range(7) for base in (2, 5, 10)]
_SPOTS_ACROSS = 4
_TILE_DEGREES, _TILE_METRES = 0.005, 500


@dataclass(frozen=True)
class Area:
    column: int
    row: int
    severity_pct: float
    """In the latest survey of this area."""
    change: float | None
    """In points, since the survey before."""
    results: int
    time: float
    worst_rowid: int


@dataclass(frozen=True)
class Site:
    """Results that lie together and share a basis. Columns run east, and rows north."""

    origin: str | None
    """The robot and its run of odometry, or None for latitude and longitude."""
    basis: str
    corner: tuple[float, float]
    step: tuple[float, float]
    """An area's sides, in longitude and latitude, or in x and y."""
    side_m: float
    areas: list[Area]

    def point(self, column: float, row: float) -> tuple[float, float]:
        return self.corner[0] + column * self.step[0], self.corner[1] + row * self.step[1]

    @property
    def stale(self) -> list[Area]:
        """Areas that the latest survey missed. An old healthy one must not pass for today's."""
        newest = max(area.time for area in self.areas)
        return [area for area in self.areas if newest - area.time > 86_400 * STALE_DAYS]

    @property
    def severity_pct(self) -> float:
        return sum(area.severity_pct for area in self.areas) / len(self.areas)


def _clusters(points: Array, tile: float) -> Iterator[Array]:
    """Indices of the points in each group of touching tiles."""
    tiles, inverse = np.unique(np.floor(points / tile) @ [1, 1j], return_inverse=True)
    left, groups = {complex(t): index for index, t in enumerate(tiles)}, np.empty(len(tiles), int)
    while left:
        start, group = left.popitem()
        groups[group], edge = group, [start]
        while edge:
            here = edge.pop()
            for near in (here + complex(*step) for step in product((-1, 0, 1), repeat=2)):
                if near in left:
                    groups[left.pop(near)] = group
                    edge.append(near)
    order = np.argsort(groups[inverse], kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(groups[inverse][order])) + 1)


def _areas(grid: Array, times: Array, severities: Array, rowids: Array) -> list[Area]:
    """`grid` is (results, 2), in areas from the corner."""
    cell = np.floor(grid).astype(np.int64) @ [1, 1 << 20]
    spot = np.floor(grid % 1 * _SPOTS_ACROSS).astype(np.int64) @ [1, _SPOTS_ACROSS]
    order = np.lexsort((times, cell))
    cell, spot, times, severities, rowids = (
        a[order] for a in (cell, spot, times, severities, rowids)
    )
    starts = np.r_[True, (np.diff(cell) != 0) | (np.diff(times) > 3600 * VISIT_GAP_HOURS)]
    visit = np.cumsum(starts) - 1
    # Each spot counts once, however long a robot stood on it.
    spots, member = np.unique(visit * _SPOTS_ACROSS**2 + spot, return_inverse=True)
    spot_means, owner = (
        np.bincount(member, severities) / np.bincount(member),
        spots // _SPOTS_ACROSS**2,
    )
    means = np.bincount(owner, spot_means) / np.bincount(owner)
    first = np.flatnonzero(starts)
    last, cells, areas = np.r_[first[1:], len(cell)], cell[first], []
    for v in np.flatnonzero(np.r_[np.diff(cells) != 0, True]):
        row, column = divmod(int(cells[v]), 1 << 20)
        change = float(means[v] - means[v - 1]) if v and cells[v - 1] == cells[v] else None
        worst = int(rowids[first[v] + severities[first[v] : last[v]].argmax()])
        count, latest = int(last[v] - first[v]), float(times[last[v] - 1])
        areas.append(Area(column, row, float(means[v]), change, count, latest, worst))
    return areas


def _site(rows: Array, origin: str | None, basis: str, side_m: float | None) -> Site:
    points, low = rows[:, :2], rows[:, :2].min(0)
    metres = np.ones(2)
    if origin is None:
        metres = METRES_PER_DEGREE * np.array([max(math.cos(math.radians(low[1])), 0.01), 1])
    extent = float((np.ptp(points, axis=0) * metres).max())
    fitting = next((side for side in _SIDES_M if extent < side * _MOST_ACROSS), extent)
    side = fitting if side_m is None else max(side_m, extent / (10 * _MOST_ACROSS))
    # Half an area of margin puts a row of plants along the middle of its areas.
    step = side / metres
    corner = low - step / 2
    areas = _areas((points - corner) / step, *rows[:, 2:].T)
    return Site(origin, basis, tuple(corner.tolist()), tuple(step.tolist()), side, areas)


def sites(db: sqlite3.Connection, side_m: float | None = None) -> list[Site]:
    """The one with the most areas first."""
    query = (
        "SELECT robot || ' ' || origin, coalesce(basis, ''), coalesce(lon, x), "
        "coalesce(lat, y), time,"
        f" severity_pct, rowid FROM results WHERE {USABLE} AND coalesce(lon, x) IS NOT NULL"
    )
    kinds: dict[tuple[str | None, str], array[float]] = defaultdict(lambda: array("d"))
    for row in db.execute(query):
        kinds[row[:2]].extend(row[2:])
    found = []
    for (origin, basis), values in kinds.items():
        rows = np.asarray(values).reshape(-1, 5)
        for members in _clusters(rows[:, :2], _TILE_METRES if origin else _TILE_DEGREES):
            found.append(_site(rows[members], origin, basis, side_m))
    return sorted(found, key=lambda site: -len(site.areas))
