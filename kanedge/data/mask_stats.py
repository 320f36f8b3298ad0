"""The values and colours in a set's masks, gathered in one pass."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from kanedge.arrays import Array, Size
from kanedge.data.masks import MOST_INDICES, Colour, as_rgb, as_values
from kanedge.errors import InputError
from kanedge.io.photos import open_image, refuse_stack, upright_size
from kanedge.metrics.segmentation import IGNORE

SAME_COLOUR = 24  # JPEG moves a flat colour by less than this.
_FEW_COLOURS, _MOST_COLOURS = 8, 256
_WHITE = 255 - SAME_COLOUR


@dataclass(frozen=True)
class MaskSummary:
    path: Path
    size: Size
    values: frozenset[int] | None
    """None where they cannot be class indices."""
    palette: dict[int, Colour]
    areas: dict[Colour, int]
    """Of colours that fill an area, and of all where they are few. JPEG's ringing fills none."""
    filled: frozenset[Colour] = frozenset()
    """The exact colours of regions wider than a line."""
    lines: dict[Colour, int] = field(default_factory=dict)
    """Colours seen only in thin lines, each with how many of its pixels lie on an edge."""
    white_border: float = 0.0
    """The share of its border that is white."""


def _colour_counts(pixels: Array, most: int) -> dict[Colour, int]:
    counted = Image.fromarray(pixels).getcolors(most) if pixels.size else None
    largest = sorted(counted or (), reverse=True)[:_MOST_COLOURS]
    return {colour: count for count, colour in largest}  # type: ignore[misc]


def _flat_colours(picture: Array, side: int, tolerance: int = 0) -> dict[Colour, int]:
    spread = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))
    flat = picture[cv2.inRange(spread, (0, 0, 0), (tolerance,) * 3) > 0]
    return _colour_counts(flat[None], len(flat))


def _edge_pixels(picture: Array, lines: Collection[Colour]) -> dict[Colour, int]:
    if not lines:
        return {}
    grey, around = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), np.ones((3, 3), np.uint8)
    on_slope = (cv2.erode(grey, around) < grey) & (grey < cv2.dilate(grey, around))
    counts = _colour_counts(picture[on_slope][None], _FEW_COLOURS)
    return {colour: counts.get(colour, 0) for colour in lines}


def _areas(image: Image.Image) -> tuple[dict[Colour, int], frozenset[Colour], dict[Colour, int]]:
    picture = np.ascontiguousarray(as_rgb(image))
    if image.format == "JPEG":
        return _flat_colours(picture, 5, 6), frozenset(), {}
    if few := _colour_counts(picture, _FEW_COLOURS):
        filled = frozenset(_flat_colours(picture, 3) if len(few) > 2 else few)
        return few, filled, _edge_pixels(picture, few.keys() - filled)
    areas = _flat_colours(picture, 5)
    return areas, frozenset(areas if len(areas) > _FEW_COLOURS else ()), {}


def _summarize(path: Path, image: Image.Image) -> MaskSummary:
    size, values = upright_size(image), as_values(image)
    if values is None or values.min() < 0 or values.max() > IGNORE:
        return MaskSummary(path, size, None, {}, *_areas(image))
    counts = cv2.calcHist([values.astype(np.uint8)], [0], None, [256], [0, 256]).ravel()
    used = np.flatnonzero(counts).tolist()
    if image.format == "JPEG":
        if 0 < max(used) < SAME_COLOUR:
            raise InputError(f"{path}: JPEG blurs class indices. Save the masks as PNG.")
        return MaskSummary(path, size, None, {}, *_areas(image))
    entries = np.reshape([*(image.getpalette() or ()), *[0] * 768], (-1, 3)).tolist()
    palette = {i: tuple(entries[i]) for i in used} if image.mode == "P" else {}
    # Indices, or two levels, have no soft edges to look for.
    hard = len(used) <= 2 or (len(used) <= _FEW_COLOURS and (palette or used[-1] < MOST_INDICES))
    if not hard or image.mode not in ("P", "L", "1") or image.has_transparency_data:
        return MaskSummary(path, size, frozenset(used), palette, *_areas(image))
    areas: Counter[Colour] = Counter()
    for value in used:
        areas[palette.get(value, (value,) * 3)] += int(counts[value])
    return MaskSummary(path, size, frozenset(used), palette, areas, frozenset(areas))


def _white_border(image: Image.Image) -> float:
    small = as_rgb(image.resize((32, 32), Image.Resampling.NEAREST))
    border = np.concatenate([small[0], small[-1], small[:, 0], small[:, -1]])
    return float(np.mean(border.min(1) >= _WHITE))


def summarize_mask(path: Path) -> MaskSummary:
    with open_image(path) as image:
        refuse_stack(image)
        return replace(_summarize(path, image), white_border=_white_border(image))


class MaskStats:
    """Running totals over a set's masks. Nothing is kept for each file."""

    def __init__(self) -> None:
        self.palette: dict[int, Colour] = {}
        self.filled: set[Colour] = set()
        self._wide: set[Colour] = set()
        self._edge_pixels: Counter[Colour] = Counter()
        self._values: set[int] = set()
        self._areas: Counter[Colour] = Counter()
        self._may_be_indices = True
        self._black_and_white: Path | None = None
        self._ignores = False
        self._masks, self._white_borders = 0, 0.0

    def add(self, summary: MaskSummary) -> None:
        self._areas.update(summary.areas)
        self._masks += 1
        self._white_borders += summary.white_border
        self.filled |= summary.filled
        self._wide |= summary.areas.keys() - summary.lines.keys()
        self._edge_pixels.update(summary.lines)
        # An optimiser renumbers a palette file by file; then only the colours mean anything.
        renumbered = any(self.palette.setdefault(i, c) != c for i, c in summary.palette.items())
        if summary.values is None or renumbered:
            self._may_be_indices = False
            return
        self._values |= summary.values
        if IGNORE in summary.values and summary.values - {0, IGNORE}:
            self._ignores = True
        elif IGNORE in summary.values:
            self._black_and_white = self._black_and_white or summary.path

    def indices(self, limit: int) -> set[int] | None:
        """The values in use, if they can be class indices."""
        found = self._values - {IGNORE}
        if not self._may_be_indices or max(found, default=limit) >= limit:
            return None
        if self._black_and_white and found == {0}:
            return None
        if self._black_and_white and not self._ignores:
            raise InputError(
                f"{self._black_and_white} holds 0 and 255, but other masks hold {sorted(found)}. "
                "Save all masks the same way."
            )
        # An optimiser may also put the black background second.
        black_second = self.palette.get(1) == (0, 0, 0) != self.palette.get(0, (0, 0, 0))
        inverted = black_second and (found == {0, 1} or self.palette[0] == (255, 255, 255))
        return None if inverted else found

    @property
    def on_white(self) -> bool:
        """White covers most of the masks and nearly all of their borders, as a background would."""
        white = sum(area for colour, area in self._areas.items() if min(colour) >= _WHITE)
        return 2 * white > self._areas.total() and self._white_borders > 0.8 * self._masks

    def is_soft_edge(self, colour: Colour) -> bool:
        """Anti-aliasing lies between two shades. A crack is as thin, but has one on both sides."""
        return colour not in self._wide and 2 * self._edge_pixels[colour] > self._areas[colour]

    def solid_colours(self) -> list[Colour]:
        """Darkest first."""
        solid: list[Colour] = []
        for colour, _ in self._areas.most_common(4096):
            if all(distance(colour, other) > SAME_COLOUR for other in solid):
                solid.append(colour)
        return sorted(solid, key=sum)


def distance(a: Colour, b: Colour) -> int:
    return max(abs(x - y) for x, y in zip(a, b, strict=True))
