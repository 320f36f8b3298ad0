"""Which results are the latest of their place, and how each area has changed.

Visits are paired by distance and not by area, since GPS error moves a plant across an area's edge.
"""

from dataclasses import dataclass

import numpy as np

from kanedge.arrays import Array
from kanedge.fleet.survey.grid import Grid
from kanedge.fleet.survey.neighbours import groups, nearest
from kanedge.fleet.survey.observations import VISIT_GAP_HOURS, labelled, points

_BLOCK_REACHES = 4


@dataclass(frozen=True)
class Change:
    """Of a field's latest survey, and what that rests on."""

    points: float
    margin: float | None
    """Twice the standard error of the areas' changes. None for under three areas."""
    areas: int
    results_now: int
    results_before: int
    since: tuple[float, float]
    """The times of the first and the last of the earlier visits."""


def _sums(rows: Array, labels: Array, count: int, weight: str) -> Array:
    """(count, 3): each label's weight, weighted severity and number of results."""
    parts = rows[weight], rows[weight] * rows["severity"], None
    return np.column_stack([np.bincount(labels, part, count) for part in parts])


def _means(sums: Array) -> Array:
    return np.divide(sums[:, 1], sums[:, 0], np.full(len(sums), np.nan), where=sums[:, 0] > 0)


class Comparison:
    """Each area against the last earlier visit that the same model measured."""

    def __init__(self, rows: Array, grid: Grid) -> None:
        """`rows` are in order of time."""
        self._rows, self._grid, self._places = rows, grid, points(rows)
        self.cells, self.area = np.unique(grid.cells(self._places), return_inverse=True)
        """The areas that ever had a result, and each result's index among them."""
        self.latest = np.zeros(len(rows), bool)
        """The results that no later visit has replaced."""
        self.newest = np.full(len(self.cells), -1)
        """Each area's newest result among those, or -1."""
        self.revisited = np.zeros(len(self.cells), bool)
        """Areas with an earlier visit, by whatever model."""
        self._now, self._before, self._claimed = np.zeros((3, len(self.cells), 3))
        self._since = np.zeros(len(self.cells))
        for visit in reversed(groups(rows["visit"])):
            self._add(visit)

    def _add(self, visit: Array) -> None:
        places, reach, times = self._places[visit], self._grid.reach_m, self._rows["time"]
        later = np.flatnonzero(self.latest & (times > times[visit].min() + 3600 * VISIT_GAP_HOURS))
        near = (self._places[later] - places.min(0) >= -reach).all(1)
        later = later[near & (self._places[later] - places.max(0) <= reach).all(1)]
        index, metres = nearest(self._places[later], places)
        # An area is drawn once, so a later visit to any part of it replaces all of it.
        successor, paired = self.newest[self.area[visit]], metres <= reach
        successor[paired] = later[index[paired]]
        replaced = (successor >= 0) & (times[successor] - times[visit] > 3600 * VISIT_GAP_HOURS)
        self.revisited[self.area[successor[replaced]]] = True
        paired &= replaced
        for model in np.unique(self._rows["model"][visit[paired]]):
            ours = paired & (self._rows["model"][visit] == model)
            self._compare(visit[ours], self.area[successor[ours]], later, model)
        self.latest[kept := visit[~replaced]] = True
        np.maximum.at(self.newest, self.area[kept], kept)

    def _compare(self, earlier: Array, owners: Array, later: Array, model: float) -> None:
        """`owners` are the areas that lie nearest to the `earlier` results."""
        rows, count = self._rows, len(self.cells)
        later = later[self._now[self.area[later], 0] == 0]
        index, metres = nearest(self._places[earlier], self._places[later])
        apart = rows["time"][later] - rows["time"][earlier[index]] > 3600 * VISIT_GAP_HOURS
        paired = (metres <= self._grid.reach_m) & apart
        self.revisited[self.area[later[paired]]] = True
        paired &= rows["model"][later] == model
        areas = self.area[later[paired]]
        # Older robots do not say how much leaf they saw, and both sides must be weighed alike.
        sized = all(np.isfinite(rows["leaf_pct"][some]).all() for some in (earlier, later[paired]))
        weight = "weight" if sized else "votes"
        now = _sums(rows[later[paired]], areas, count, weight)
        claimed = _sums(rows[earlier], owners, count, weight)
        # Where its neighbours have claimed all the earlier results, an area takes the nearest.
        borrowed = _sums(rows[earlier[index[paired]]], areas, count, weight)
        found = now[:, 0] > 0
        self._now[found], self._claimed[found] = now[found], claimed[found]
        self._before[found] = np.where(claimed[:, :1] > 0, claimed, borrowed)[found]
        self._since[found] = rows["time"][earlier].max()

    @property
    def changes(self) -> Array:
        """Each area's, in points, or NaN."""
        return _means(self._now) - _means(self._before)

    def overall(self, areas: Array) -> Change | None:
        """Of these areas. Each result counts once, so a wrong pairing of neighbours cancels out.

        It goes block by block, so that a visit which lingered at an outbreak is no rise.
        """
        if not len(areas := areas[self._now[areas, 0] > 0]):
            return None
        side = _BLOCK_REACHES * self._grid.reach_m
        blocks = labelled(*np.floor(self._places[self.newest[areas]] / side).T)
        now, before, borrowed = (
            np.column_stack([np.bincount(blocks, column) for column in sums[areas].T])
            for sums in (self._now, self._claimed, self._before)
        )
        counts = int(now[:, 2].sum()), int(before[:, 2].sum() or borrowed[:, 2].sum())
        before = np.where(before[:, :1] > 0, before, borrowed)
        shares = np.minimum(now[:, 0] / now[:, 0].sum(), before[:, 0] / before[:, 0].sum())
        change = float(np.average(_means(now) - _means(before), weights=shares))
        each = self.changes[areas]
        margin = 2 * float(each.std(ddof=1)) / len(each) ** 0.5 if len(each) >= 3 else None
        since = float(self._since[areas].min()), float(self._since[areas].max())
        return Change(change, margin, len(areas), *counts, since)
