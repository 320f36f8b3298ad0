"""A survey's usable results as fields of square areas, each with its latest severity and change."""

import math
import sqlite3
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.fleet.survey.change import Change, Comparison
from kanedge.fleet.survey.grid import ROW, WORST_ERROR_M, Grid, fitted_grid
from kanedge.fleet.survey.neighbours import clusters, groups
from kanedge.fleet.survey.observations import (
    mean_severity,
    points,
    read_observations,
    visits,
    weigh,
)
from kanedge.fleet.survey.patches import patches
from kanedge.io.position import METRES_PER_DEGREE

SURVEY_DAYS = 3.0
"""The latest survey is what lies within this time of a field's newest result."""
_TILE_DEGREES, _TILE_METRES = 0.005, 500
_ENOUGH_AREAS = 20


@dataclass(frozen=True, eq=False)
class Area:
    column: int
    row: int
    severity_pct: float
    change: float | None
    """In points, since the last earlier visit that the same model measured."""
    other_model: bool
    """It has no change, because only another model has measured it before."""
    time: float
    stale: bool
    """The latest survey missed it. An old healthy area must not pass for today's."""
    observations: Array = field(repr=False)
    """Those of its latest visit."""

    @property
    def results(self) -> int:
        return len(self.observations)


@dataclass(frozen=True)
class Patch:
    areas: list[Area]
    """From the middle outwards."""

    @cached_property
    def observations(self) -> Array:
        return np.concatenate([area.observations for area in self.areas])

    @property
    def severity_pct(self) -> float:
        return mean_severity(self.observations)

    @property
    def change(self) -> float | None:
        known = [a for a in self.areas if a.change is not None]
        weights = [area.observations["weight"].sum() for area in known]
        return float(np.average([a.change or 0 for a in known], weights=weights)) if known else None


@dataclass(frozen=True, eq=False)
class Site:
    """Results that lie together and share a basis. Columns run east, and rows north."""

    origin: str | None
    """The robot and its run of odometry, or None for latitude and longitude."""
    basis: str
    corner: tuple[float, float]
    step: tuple[float, float]
    """An area's sides, in longitude and latitude, or in x and y."""
    grid: Grid
    areas: list[Area]
    change: Change | None

    def point(self, column: float, row: float) -> tuple[float, float]:
        return self.corner[0] + column * self.step[0], self.corner[1] + row * self.step[1]

    @property
    def side_m(self) -> float:
        return self.grid.side_m

    @cached_property
    def latest(self) -> Patch:
        """All that the latest survey covered."""
        return Patch([area for area in self.areas if not area.stale])

    @property
    def severity_pct(self) -> float:
        return self.latest.severity_pct

    @property
    def surveyed(self) -> tuple[float, float]:
        """The times of the latest survey's first and last results."""
        times = self.latest.observations["time"]
        return float(times.min()), float(times.max())

    @property
    def coverage_warning(self) -> str | None:
        """If the latest survey took in under half of the areas, as a spot check does."""
        if 2 * len(self.latest.areas) >= len(self.areas):
            return None
        middle = np.percentile([area.time for area in self.areas], 50, method="lower")
        return (
            f"The latest survey covers only {len(self.latest.areas)} of {len(self.areas)} areas, "
            "and the mean, the outbreaks and any prescription are of those alone. To take in older "
            f"results, run kanedge report --days {math.ceil((self.surveyed[1] - middle) / 86_400)}"
        )

    @property
    def change_is_representative(self) -> bool:
        compared = self.change.areas if self.change else 0
        return compared >= min(_ENOUGH_AREAS, len(self.areas) / 2)

    def _patches(self, measure: str) -> list[Patch]:
        areas = [area for area in self.latest.areas if getattr(area, measure) is not None]
        cells = np.array([(area.column, area.row) for area in areas])
        values = np.array([getattr(area, measure) for area in areas])
        votes = np.array([area.observations["votes"].sum() for area in areas])
        found = patches(cells, values, votes, self.grid)
        return [Patch([areas[index] for index in members]) for members in found]

    @cached_property
    def outbreaks(self) -> list[Patch]:
        return self._patches("severity_pct")

    @cached_property
    def risers(self) -> list[Patch]:
        return self._patches("change")


def _areas(rows: Array, comparison: Comparison, days: float) -> list[Area]:
    kept, changes, areas = np.flatnonzero(comparison.latest), comparison.changes, []
    for members in groups(comparison.area[kept]):
        index, own = comparison.area[kept[members[0]]], rows[kept[members]]
        row, column = divmod(int(comparison.cells[index]), ROW)
        change = None if math.isnan(changes[index]) else float(changes[index])
        other_model = change is None and bool(comparison.revisited[index])
        time = float(own["time"][-1])
        stale = bool(rows["time"][-1] - time > 86_400 * days)
        areas.append(Area(column, row, mean_severity(own), change, other_model, time, stale, own))
    return areas


def _site(rows: Array, origin: str | None, basis: str, side_m: float | None, days: float) -> Site:
    low, metres = points(rows).min(0), np.ones(2)
    if origin is None:
        metres = METRES_PER_DEGREE * np.array([max(math.cos(math.radians(low[1])), 0.01), 1])
    rows["x"], rows["y"] = ((points(rows) - low) * metres).T
    rows["visit"] = visits(rows["time"])
    grid = fitted_grid(rows, side_m)
    rows = rows[~(rows["error"] > grid.worst_error_m)]
    weigh(rows, grid.cells(points(rows)))
    comparison = Comparison(rows, grid)
    areas = _areas(rows, comparison, days)
    fresh = [area.row * ROW + area.column for area in areas if not area.stale]
    change = comparison.overall(np.searchsorted(comparison.cells, fresh))
    (west, south), (across, up) = (
        (low + grid.corner / metres).tolist(),
        (grid.side_m / metres).tolist(),
    )
    return Site(origin, basis, (west, south), (across, up), grid, areas, change)


def check_mapping(side_m: float | None, days: float) -> None:
    if side_m is not None and not 0.1 <= side_m <= 1e5:
        raise InputError("an area's side must be from 0.1 to 100000 metres")
    if not days > 0:
        raise InputError("the latest survey's length in days must be above 0")


class Sites(NamedTuple):
    sites: list[Site]
    """The one with the most areas first."""
    poor_fixes: int
    """Results that were left off for the error of their position."""


def read_sites(
    db: sqlite3.Connection, side_m: float | None = None, days: float = SURVEY_DAYS
) -> Sites:
    found, poor = [], 0
    for origin, basis, every in read_observations(db):
        rows = every[~(every["error"] > max(WORST_ERROR_M, side_m or 0))]
        poor += len(every) - len(rows)
        for members in clusters(points(rows), _TILE_METRES if origin else _TILE_DEGREES):
            site = _site(rows[members], origin, basis, side_m, days)
            poor += int(np.sum(rows["error"][members] > site.grid.worst_error_m))
            found.append(site)
    return Sites(sorted(found, key=lambda site: -len(site.areas)), poor)
