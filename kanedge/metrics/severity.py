"""Severity, grade and lesion count, for a frame and for each leaf in it."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from kanedge.arrays import Array, Box, Mask, Size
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


def _count(region: Array) -> int:
    return int(cv2.connectedComponents(region)[0]) - 1


def lesion_count(mask: Mask, spec: ImageSpec) -> int:
    return _count(_pixels_of(mask, spec.lesion, spec))


def _pieces(region: Array, least: float) -> Iterator[tuple[Array, Sequence[int]]]:
    """Each connected piece whose box holds `least` pixels, cut to that box: x, y, width, height."""
    labels = cv2.connectedComponents(region)[1]
    outlines, links = cv2.findContours(region, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for index, outline in enumerate(outlines):
        x, y, width, height = box = cv2.boundingRect(outline)
        is_hole = links[0, index, 3] >= 0
        if not is_hole and width * height >= least:
            own = labels[outline[0, 0, 1], outline[0, 0, 0]]
            yield (labels[y : y + height, x : x + width] == own).view(np.uint8), box


def leaves(mask: Mask, spec: ImageSpec, image_size: Size) -> tuple[Leaf, ...]:
    """Largest first. `mask` covers the whole image, at any resolution."""
    lesion = _pixels_of(mask, spec.lesion, spec)
    tissue = _pixels_of(mask, spec.host + spec.lesion, spec)
    across, down = image_size[0] / mask.shape[1], image_size[1] / mask.shape[0]
    least, found = spec.min_host_pct * mask.size / 100, []
    for piece, (x, y, width, height) in _pieces(tissue, least):
        area = int(np.count_nonzero(piece))
        if area < least:
            continue
        spots = piece & lesion[y : y + height, x : x + width]
        severity = 100 * int(np.count_nonzero(spots)) / area
        box = (
            round(x * across),
            round(y * down),
            round((x + width) * across),
            round((y + height) * down),
        )
        area_px = round(area * across * down)
        found.append(Leaf(box, area_px, severity, grade(severity, spec), _count(spots)))
    return tuple(sorted(found, key=lambda leaf: -leaf.area_px))
