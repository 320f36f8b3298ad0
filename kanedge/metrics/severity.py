"""Severity, grade and lesion count, for a frame and for each leaf in it."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from kanedge.arrays import Array, Box, Mask, Size
from kanedge.metrics.components import Components
from kanedge.tasks.images.spec import ImageSpec

GRADES = ("healthy", "mild", "moderate", "severe")


@dataclass(frozen=True)
class Leaf:
    """One connected piece of leaf. Leaves that touch in the image count as one."""

    box: Box
    """x0, y0, x1, y1 in pixels of the upright image, ends excluded."""
    area_px: int
    severity_pct: float
    grade: str
    lesion_count: int


def basis(spec: ImageSpec) -> str | None:
    """What severity is a share of."""
    if not spec.lesion:
        return None
    return "leaf" if spec.host else "frame"


def grade(severity: float, spec: ImageSpec) -> str:
    return GRADES[bisect_right(spec.grade_limits, severity)]


def _pixels_of(mask: Mask, names: tuple[str, ...], spec: ImageSpec) -> Array:
    first, *others = spec.indices(names)
    found = mask == first
    for index in others:
        found |= mask == index
    return found.view(np.uint8)


def _area(mask: Mask, names: tuple[str, ...], spec: ImageSpec) -> int:
    return sum(int(np.count_nonzero(mask == index)) for index in spec.indices(names))


def leaf_pct(mask: Mask, spec: ImageSpec) -> float | None:
    """The share of the frame that is leaf or lesion. None for a model with no host."""
    return 100 * _area(mask, spec.host + spec.lesion, spec) / mask.size if spec.host else None


def severity_pct(mask: Mask, spec: ImageSpec) -> float | None:
    """Lesion area over leaf area, healthy plus lesion. None with nothing to measure against."""
    if not spec.lesion:
        return None
    lesion = _area(mask, spec.lesion, spec)
    if not spec.host:
        return 100 * lesion / mask.size
    leaf = lesion + _area(mask, spec.host, spec)
    if not leaf or 100 * leaf < spec.min_host_pct * mask.size:
        return None
    return 100 * lesion / leaf


def severity_by_class(mask: Mask, spec: ImageSpec) -> dict[str, float]:
    """Each lesion class's part of `severity_pct`, for a mask that has one."""
    whole = _area(mask, spec.host + spec.lesion, spec) if spec.host else mask.size
    return {name: 100 * _area(mask, (name,), spec) / whole for name in spec.lesion}


def lesions(mask: Mask, spec: ImageSpec) -> Components:
    return Components(_pixels_of(mask, spec.lesion, spec))


def lesion_count(mask: Mask, spec: ImageSpec) -> int:
    return lesions(mask, spec).count


def leaves(
    mask: Mask, spec: ImageSpec, image_size: Size, spots: Components | None = None
) -> tuple[Leaf, ...]:
    """Largest first. `mask` covers the whole image, at any resolution. `spots` are its lesions."""
    tissue = Components(_pixels_of(mask, spec.host + spec.lesion, spec))
    areas = tissue.areas()
    lesion_areas, lesion_counts = tissue.holdings(spots or lesions(mask, spec))
    across, down = image_size[0] / mask.shape[1], image_size[1] / mask.shape[0]
    found = []
    for piece in np.flatnonzero(areas >= spec.min_host_pct * mask.size / 100).tolist():
        area, (x0, y0, x1, y1) = int(areas[piece]), tissue.box(piece)
        severity, count = 100 * int(lesion_areas[piece]) / area, int(lesion_counts[piece])
        box = round(x0 * across), round(y0 * down), round(x1 * across), round(y1 * down)
        found.append(Leaf(box, round(area * across * down), severity, grade(severity, spec), count))
    return tuple(sorted(found, key=lambda leaf: -leaf.area_px))
