"""Where things go on a field's map, in the units of its SVG."""

import cmath
import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from kanedge.fleet.survey.gaps import Cell
from kanedge.fleet.survey.sites import Area, Patch, Site


@dataclass(frozen=True)
class ColourScale:
    limits: tuple[float, ...]
    colours: tuple[str, ...]

    def colour(self, value: float) -> str:
        return self.colours[bisect_right(self.limits, value)]


SEVERITY = ColourScale(
    (0.5, 2, 5, 10, 15), ("#c7e5b4", "#fbe9a0", "#f9c05c", "#ee8636", "#cf3f27", "#7d1128")
)
CHANGE = ColourScale((-5, -1, 1, 5), ("#2a6fb0", "#a3c8e4", "#e9e9e6", "#f2a98a", "#b5232e"))


class Drawing:
    """It has one width whatever the field's shape, so that text has one size."""

    width, radius = 640, 15
    _MARGIN, _TALLEST, _LARGEST_AREA, _FOOT = 36, 520, 48, 36

    def __init__(self, site: Site) -> None:
        columns, rows = zip(*((area.column, area.row) for area in site.areas), strict=True)
        self._west, self._north = min(columns), max(rows)
        across, down = max(columns) - self._west + 1, self._north - min(rows) + 1
        room = self.width - 2 * self._MARGIN
        self.side = min(room / across, self._TALLEST / down, self._LARGEST_AREA)
        self._left = (self.width - across * self.side) / 2
        self.height = round(down * self.side) + 2 * self._MARGIN + self._FOOT
        longest = room / 3 / self.side * site.side_m
        power = 10 ** math.floor(math.log10(longest))
        self.bar_m = max(step * power for step in (1, 2, 5) if step * power <= longest)
        self.bar = round(self.bar_m / site.side_m * self.side, 1)

    def corner(self, area: Area | Cell) -> tuple[float, float]:
        x = self._left + (area.column - self._west) * self.side
        return round(x, 2), round(self._MARGIN + (self._north - area.row) * self.side, 2)

    def middle(self, area: Area) -> tuple[float, float]:
        x, y = self.corner(area)
        return round(x + self.side / 2, 1), round(y + self.side / 2, 1)

    def _places_near(self, spot: complex) -> Iterator[complex]:
        for ring in count(1):
            for step in range(12):
                place = spot + cmath.rect(self.radius * (1 + ring), (step - 2) * math.pi / 6)
                inside = self.radius <= place.real <= self.width - self.radius
                if inside and self.radius <= place.imag <= self.height - self._FOOT - self.radius:
                    yield place

    def markers(self, patches: list[Patch]) -> list[tuple[float, float, float, float]]:
        """Each patch's middle, and a place for its number that covers no other and no middle."""
        spots = [complex(*self.middle(patch.areas[0])) for patch in patches]
        placed: list[complex] = []
        for spot in spots:
            placed.append(
                next(
                    place
                    for place in self._places_near(spot)
                    if all(abs(place - other) > 2.2 * self.radius for other in placed)
                    and all(abs(place - other) > 1.4 * self.radius for other in spots)
                )
            )
        return [
            (spot.real, spot.imag, round(place.real, 1), round(place.imag, 1))
            for spot, place in zip(spots, placed, strict=True)
        ]
