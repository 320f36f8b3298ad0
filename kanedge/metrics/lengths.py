"""A lesion's diameters, depth and area: in millimetres with a scale, and otherwise in pixels."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from kanedge.arrays import Array, Mask
from kanedge.metrics.scale import Scale

Point = tuple[float, float]
"""x, y in pixels. Pixels have their corners at whole numbers."""
Datum = Literal["probe", "region", "top"]
_BEYOND = 0.25
"""Pixels from the outermost centre to the edge: half of one on a flat side, none on a curve."""
_CHORDS = 101


@dataclass(frozen=True)
class Measures:
    unit: Literal["mm", "px"]
    longest: float
    perpendicular: float
    """The longest chord at right angles to `longest`."""
    depth: float
    """Straight down to the lesion's upper edge."""
    depth_from: Datum
    """The probe's face if it is known, or else the top of the scan's region, or of the image."""
    area: float
    area_interval: tuple[float, float] | None
    longest_ends: tuple[Point, Point]
    perpendicular_ends: tuple[Point, Point]


def _farthest_pair(outline: Array, sides: Array) -> Array:
    hull = cv2.convexHull(outline)[:, 0] * sides
    across, down = (np.subtract.outer(axis, axis) for axis in hull.T)
    return hull[list(divmod(int((across**2 + down**2).argmax()), len(hull)))]


def _widest_chord(polygon: Array, along: Array, across: Array) -> Array:
    u, v = polygon @ along, polygon @ across
    next_u, next_v = np.roll(u, -1), np.roll(v, -1)
    cuts = np.linspace(u.min(), u.max(), _CHORDS)
    cut, edge = np.nonzero((u < cuts[:, None]) != (next_u < cuts[:, None]))
    if not len(cut):
        return polygon[[0, 0]]
    met = v[edge] + (cuts[cut] - u[edge]) / (next_u - u)[edge] * (next_v - v)[edge]
    low, high = np.full(_CHORDS, np.inf), np.full(_CHORDS, -np.inf)
    np.minimum.at(low, cut, met)
    np.maximum.at(high, cut, met)
    best = (high - low).argmax()
    return cuts[best] * along + np.outer([low[best], high[best]], across)


def _caliper(ends: Array, direction: Array, sides: Array) -> tuple[float, tuple[Point, Point]]:
    step = direction / sides
    pixels = ends / sides + 0.5 + np.outer([-_BEYOND, _BEYOND], step / np.hypot(*step))
    (x0, y0), (x1, y1) = pixels.tolist()
    return float(np.hypot(*((pixels[1] - pixels[0]) * sides))), ((x0, y0), (x1, y1))


def _datum(scale: Scale | None, top: int) -> tuple[float, Datum]:
    # No lesion is above the probe.
    if scale and scale.surface_y is not None and scale.surface_y <= top + 1:
        return scale.surface_y, "probe"
    if scale and scale.top_y is not None:
        return scale.top_y, "region"
    return 0, "top"


def measure(
    mask: Mask, scale: Scale | None, area_interval_px: tuple[float, float] | None = None
) -> Measures | None:
    """Of a mask (H, W), or None if it is empty.

    Lengths are of its largest piece, so that a stray speck cannot stretch them.
    """
    inside = (mask != 0).view(np.uint8)
    outlines = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not outlines:
        return None
    outline = max(outlines, key=cv2.contourArea)
    sides = np.array(scale.mm_per_px if scale else (1.0, 1.0))
    ends = _farthest_pair(outline, sides)
    span = ends[1] - ends[0]
    along = span / np.hypot(*span) if span.any() else np.array([1.0, 0.0])
    across = np.array([-along[1], along[0]])
    longest, longest_ends = _caliper(ends, along, sides)
    chord = _widest_chord(outline[:, 0] * sides, along, across)
    perpendicular, perpendicular_ends = _caliper(chord, across, sides)

    top = int(outline[:, 0, 1].min())
    zero, datum = _datum(scale, top)
    pixel, bounds = float(sides.prod()), area_interval_px
    return Measures(
        unit="mm" if scale else "px",
        longest=longest,
        perpendicular=perpendicular,
        depth=float(max(0, top - zero) * sides[1]),
        depth_from=datum,
        area=cv2.countNonZero(inside) * pixel,
        area_interval=(float(bounds[0] * pixel), float(bounds[1] * pixel)) if bounds else None,
        longest_ends=longest_ends,
        perpendicular_ends=perpendicular_ends,
    )
