"""A prescription map: the latest survey as zones of one grade, each with a rate to apply."""

import io
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import pairwise

import cv2
import numpy as np
import shapefile  # type: ignore[import-untyped]

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.fleet.survey.neighbours import nearest
from kanedge.fleet.survey.sites import Site
from kanedge.metrics.severity import GRADES

Ring = list[tuple[float, float]]
_ROW_GAP_M = 4.0
_WGS_84 = (
    'GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984",SPHEROID["WGS_1984",6378137.0,298.257223563]],'
    'PRIMEM["Greenwich",0.0],UNIT["Degree",0.0174532925199433]]'
)


@dataclass(frozen=True)
class Zone:
    level: int
    """An index into the grades."""
    rate: float
    severity_pct: float
    hectares: float
    surveyed: float
    """The time of its field's newest result. Each field has a latest survey of its own."""
    rings: list[Ring]
    """Longitude and latitude: the outline anticlockwise, and then any holes clockwise."""

    @property
    def grade(self) -> str:
        return GRADES[self.level]


def outlines(cells: set[complex]) -> list[list[complex]]:
    """The closed rings round cells that join by their sides, the outer one first.

    A cell is named by its south-west corner. Each ring has the cells on its left.
    """
    sides = ((0j, 1 + 0j), (1 + 0j, 1j), (1 + 1j, -1 + 0j), (1j, -1j))
    edges = {
        (c + start, step) for c in cells for start, step in sides if c - step * 1j not in cells
    }
    rings = []
    for edge in sorted(edges, key=lambda edge: (edge[0].imag, edge[0].real, edge[1].real)):
        ring = []
        while edge in edges:
            edges.remove(edge)
            end, step = edge[0] + edge[1], edge[1]
            # Where two cells touch at a corner, turning right keeps a ring from touching itself.
            ahead, right = (
                end + (step + step * 1j - 1 - 1j) / 2,
                end + (step - step * 1j - 1 - 1j) / 2,
            )
            turn = -1j if right in cells else 1 if ahead in cells else 1j
            ring += [end] * (turn != 1)
            edge = end, step * turn
        if ring:
            rings.append([*ring, ring[0]])
    return rings


def _severities(site: Site) -> Array:
    """(rows, columns), NaN where unsurveyed. Ground between two rows takes the nearer one's."""
    cells = np.array([(area.column, area.row) for area in site.latest.areas])
    pad = math.ceil(max(_ROW_GAP_M / site.side_m, 1) / 2)
    covered = np.zeros(cells.max(0)[::-1] + 4 * pad + 1, np.uint8)
    covered[cells[:, 1] + 2 * pad, cells[:, 0] + 2 * pad] = 1
    closed = cv2.morphologyEx(covered, cv2.MORPH_CLOSE, np.ones((2 * pad + 1,) * 2, np.uint8))
    rows, columns = np.nonzero(closed := closed[2 * pad : -2 * pad, 2 * pad : -2 * pad])
    severities = np.full(closed.shape, np.nan)
    own = np.array([area.severity_pct for area in site.latest.areas])
    severities[rows, columns] = own[nearest(cells, np.column_stack([columns, rows]))[0]]
    return severities


def site_zones(site: Site, limits: Sequence[float], rates: Sequence[float]) -> Iterator[Zone]:
    severities, surveyed = _severities(site), site.surveyed[1]
    for level, rate in enumerate(rates):
        graded = np.isfinite(severities) & (np.searchsorted(limits, severities, "right") == level)
        labels = cv2.connectedComponents(graded.view(np.uint8), connectivity=4)[1]
        parts = defaultdict(list)
        for row, column in np.argwhere(graded).tolist():
            parts[labels[row, column]].append((row, column))
        for part in parts.values():
            rings = outlines({complex(column, row) for row, column in part})
            yield Zone(
                level,
                rate,
                float(np.mean([severities[cell] for cell in part])),
                len(part) * site.side_m**2 / 10_000,
                surveyed,
                [[site.point(corner.real, corner.imag) for corner in ring] for ring in rings],
            )


@dataclass(frozen=True)
class Rates:
    per_grade: tuple[float, ...]
    unit: str = "L/ha"
    grade_limits: tuple[float, ...] | None = None
    """By default, those of the model that measured the field."""

    def __post_init__(self) -> None:
        if len(self.per_grade) != len(GRADES) or not all(0 <= r < 1e8 for r in self.per_grade):
            raise InputError(f"give four rates from 0 up, one for each of {', '.join(GRADES)}")
        if not self.unit.isprintable() or not 0 < len(self.unit.encode()) <= 24:
            raise InputError("a rate's unit is a short text, such as L/ha")
        limits = self.grade_limits
        if limits and not (all(a < b for a, b in pairwise((0, *limits))) and limits[-1] <= 100):
            raise InputError("give three rising percentages above 0, such as 0.1,5,15")


@dataclass(frozen=True)
class Prescription:
    zones: list[Zone]
    unit: str

    def _records(self) -> Iterator[tuple[Zone, dict[str, int | float | str]]]:
        for number, zone in enumerate(self.zones, 1):
            yield (
                zone,
                {
                    "zone": number,
                    "grade": zone.grade,
                    "rate": zone.rate,
                    "unit": self.unit,
                    "severity": round(zone.severity_pct, 2),
                    "area_ha": round(zone.hectares, 6),
                    "surveyed": f"{datetime.fromtimestamp(zone.surveyed, timezone.utc):%Y-%m-%d}",
                },
            )

    def features(self) -> Iterator[str]:
        for zone, record in self._records():
            geometry = {"type": "Polygon", "coordinates": zone.rings}
            yield json.dumps({"type": "Feature", "geometry": geometry, "properties": record})

    def shapefile(self) -> dict[str, bytes]:
        """Each of its files, by name."""
        shp, shx, dbf = io.BytesIO(), io.BytesIO(), io.BytesIO()
        with shapefile.Writer(shp=shp, shx=shx, dbf=dbf, shapeType=shapefile.POLYGON) as writer:
            writer.field("zone", "N", 9)
            writer.field("grade", "C", 8)
            writer.field("rate", "N", 16, 6)
            writer.field("unit", "C", 24)
            writer.field("severity", "N", 6, 2)
            writer.field("area_ha", "N", 16, 6)
            writer.field("surveyed", "C", 10)
            for zone, record in self._records():
                # A shapefile's rings run the other way round from GeoJSON's.
                writer.poly([[*reversed(ring)] for ring in zone.rings])
                writer.record(*record.values())
        parts = {"shp": shp.getvalue(), "shx": shx.getvalue(), "dbf": dbf.getvalue()}
        parts |= {"prj": _WGS_84.encode(), "cpg": b"UTF-8"}
        return {f"prescription.{ending}": content for ending, content in parts.items()}
