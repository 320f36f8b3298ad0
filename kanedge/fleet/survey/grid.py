"""How large a map's areas must be, from the positions' error and spacing."""

from dataclasses import dataclass

import cv2
import numpy as np

from kanedge.arrays import Array
from kanedge.fleet.survey.neighbours import groups, nearest
from kanedge.fleet.survey.observations import SPOT_M, points

WORST_ERROR_M = 20.0
"""A fix that declares more is left off the map, unless areas as large are asked for."""
_SIDES_M = [base * 10**power for power in range(8) for base in (1, 1.5, 2, 3, 4, 5, 6, 8)]
_MOST_ACROSS, _MOST_AREAS, _MOST_ACROSS_IF_ASKED = 400, 20_000, 1000
_WIDEST_SPACING_M = 25
_NEXT_ROW_M = 1.8  # A drive this near to another sees the same plants, however good its fixes.
_MOST_GUESSED_M, _MOST_MISMATCH_M = 5, 4
_FEWEST, _SAMPLE = 8, 2000
ROW = 1 << 20


@dataclass(frozen=True)
class Grid:
    corner: tuple[float, float]
    side_m: float
    error_m: float
    """The positions' usual error."""

    @property
    def reach_m(self) -> float:
        """Results of two visits that are no further apart than this may be of the same plants."""
        return max(_NEXT_ROW_M, 0.75 * self.side_m, 3 * self.error_m)

    @property
    def worst_error_m(self) -> float:
        """A fix that is far worse than the rest would colour the wrong area."""
        return max(self.side_m, 2 * self.error_m)

    def cells(self, places: Array) -> Array:
        """Each place's area as one number, which `divmod(cell, ROW)` makes a row and a column."""
        return np.floor((places - self.corner) / self.side_m).astype(np.int64) @ [1, ROW]


def _spots(rows: Array) -> Array:
    places = points(rows)
    return places[np.unique(np.floor(places / SPOT_M) @ [1, 2**24], return_index=True)[1]]


def _sample(places: Array) -> Array:
    return places[:: 1 + len(places) // _SAMPLE]


def _mismatch(among: Array, others: Array) -> float:
    """How far most of `others` are from the nearest of `among`, where both saw the same ground."""
    gaps = nearest(among, others := _sample(others))[1]
    hull = cv2.convexHull(among.astype(np.float32))
    inside = [cv2.pointPolygonTest(hull, place, True) >= -_NEXT_ROW_M for place in others.tolist()]
    if np.median(gaps) <= _MOST_MISMATCH_M and sum(inside) < len(others) / 2:  # A single row.
        return float(np.median(gaps))
    return float(np.percentile(gaps[inside], 90)) if sum(inside) >= _FEWEST else 0


def _jitter(rows: Array) -> float:
    """The error that would make each camera's track as crooked as it is."""
    bends = []
    for track in groups(rows["track"]):
        steps = np.diff(points(rows[track]), axis=0)
        bends.append(np.linalg.norm(np.diff(steps[steps.any(axis=1)], axis=0), axis=1))
    every = np.concatenate(bends)
    # The median length of a second difference of Gaussian noise is 2.88 deviations.
    return min(float(np.median(every)) / 2.88, _MOST_GUESSED_M) if len(every) >= _FEWEST else 0


def _error(visits: list[Array]) -> float:
    """What the receivers declare, or else what their tracks show."""
    declared = [v["error"][v["error"] > 0] for v in visits]
    errors = [
        float(np.median(some)) if 2 * len(some) >= len(visit) else _jitter(visit)
        for some, visit in zip(declared, visits, strict=True)
    ]
    if len(visits) == 2 and not all(map(len, declared)):
        first, second = map(_spots, visits)  # A slow drift shows only between visits.
        if min(len(first), len(second)) >= _FEWEST:
            gap = min(_mismatch(first, second), _mismatch(second, first))
            errors.append(min(gap / 1.5, _MOST_GUESSED_M) if gap > _NEXT_ROW_M else 0)
    return max(errors)


def _corner(places: Array, side: float) -> tuple[float, float]:
    """Placed so that regular rows and plants lie in the middle of their areas."""
    turns = np.exp(2j * np.pi * (places - (low := places.min(0))) / side).mean(0)
    middle = low + np.where(abs(turns) > 0.2, np.angle(turns), 0) / (2 * np.pi) * side
    x, y = middle - side / 2 - side * (middle - side / 2 > low)
    return float(x), float(y)


def fitted_grid(rows: Array, side_m: float | None = None) -> Grid:
    """For results whose x and y are in metres. The last two visits decide."""
    latest = [rows[rows["visit"] == number] for number in np.unique(rows["visit"])[-2:]]
    error, places = _error(latest), points(rows)
    extent = float(np.ptp(places, axis=0).max())
    if side_m is not None:
        side = max(side_m, extent / _MOST_ACROSS_IF_ASKED)
        return Grid(_corner(places, side), side, error)
    spots = max(map(_spots, latest), key=len)
    gaps = nearest(spots, _sample(spots), 2)[1] if len(spots) >= 4 else [0]
    spacing = min(float(np.median(gaps)), _WIDEST_SPACING_M)
    finest = 1 if len(np.unique(rows["camera"])) > 1 else 2  # Cameras may face neighbouring rows.
    least = max(finest, 0.9 * max(2 * error, spacing), extent / _MOST_ACROSS)
    grids = (Grid(_corner(places, side), side, error) for side in _SIDES_M if side >= least)
    return next(grid for grid in grids if len(np.unique(grid.cells(places))) <= _MOST_AREAS)
