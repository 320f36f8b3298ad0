"""Mask files as class indices. A set's coding is decided once, from all of its masks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from kanedge.arrays import Array, Mask, Size
from kanedge.data.class_list import ClassList, Colour
from kanedge.errors import InputError
from kanedge.measure.metrics import IGNORE
from kanedge.runtime.photos import open_image

_MOST_INDICES = 32  # Without a class list, higher values are taken for grey levels.
_SAME_COLOUR = 24  # JPEG moves a flat colour by less than this.


def _colours(image: Image.Image) -> Array:
    if not image.has_transparency_data or image.mode == "P":
        return np.asarray(image.convert("RGB"))
    rgba = np.asarray(image.convert("RGBA"))
    if not rgba[..., :3].any() and rgba[..., 3].min() < 255:
        return np.dstack([rgba[..., 3]] * 3)
    # All-zero alpha under a drawing is only padding. Under one flat colour, it is an empty mask.
    padding = not rgba[..., 3].any() and (rgba != rgba[0, 0]).any()
    return rgba[..., :3] if padding else rgba[..., :3] * (rgba[..., 3:] > 0)


def _values(image: Image.Image) -> Array | None:
    """One number per pixel, or None for a mask in colour."""
    if image.mode in ("P", "L", "I", "I;16", "I;16B"):
        return np.asarray(image)
    colours = _colours(image)
    planes = cv2.split(colours)
    used = [plane for plane in planes if plane.any()]
    if len(used) == 1 and used[0].max() < _MOST_INDICES:
        return used[0]
    return planes[0] if all(np.array_equal(planes[0], plane) for plane in planes) else None


def _picture(image: Image.Image) -> Array:
    if image.mode.startswith("I"):
        deep = np.asarray(image)
        return np.dstack([(deep >> 8 if deep.max() > 255 else deep).astype(np.uint8)] * 3)
    return _colours(image)


@dataclass(frozen=True)
class MaskCoding:
    classes: int
    colours: tuple[Colour, ...] | None = None
    """A pixel belongs to the nearest. With none, pixels are indices."""

    def read(self, paths: Sequence[Path], size: Size) -> Mask:
        union = np.zeros(size[::-1], np.uint8)
        for path in paths:
            with open_image(path) as image:
                mask = self._decode(ImageOps.exif_transpose(image))
            np.maximum(union, mask, out=union)
        return union

    def _decode(self, image: Image.Image) -> Mask:
        if self.colours is None:
            return np.asarray(_values(image), np.uint8)
        picture = np.ascontiguousarray(_picture(image))
        nearest, least = (
            np.zeros(picture.shape[:2], np.uint8),
            np.full(picture.shape[:2], 255, np.uint8),
        )
        for index, colour in enumerate(self.colours):
            gap = cv2.transform(cv2.absdiff(picture, (*colour, 0)), np.full((1, 3), 1 / 3))  # type: ignore[call-overload]
            np.copyto(nearest, np.uint8(index), where=gap < least)
            np.minimum(least, gap, out=least)
        return nearest


def _index_values(paths: Sequence[Path], limit: int) -> set[int] | None:
    """The values in use, if they can be class indices."""
    found: set[int] = set()
    alone: list[Path] = []
    beside_indices: list[Path] = []
    palette: dict[int, tuple[int, ...]] = {}
    for path in paths:
        with open_image(path) as image:
            values = _values(image)
            if values is None or values.min() < 0 or values.max() > IGNORE:
                return None
            used = np.flatnonzero(
                cv2.calcHist([values.astype(np.uint8)], [0], None, [256], [0, 256])
            )
            if image.format == "JPEG":
                if 0 < used.max() < _SAME_COLOUR:
                    raise InputError(f"{path}: JPEG blurs class indices. Save the masks as PNG.")
                return None
            # An optimiser renumbers a palette file by file; then only the colours mean anything.
            entries = image.getpalette() or []
            for index in used.tolist() if entries else ():
                colour = tuple(entries[3 * index : 3 * index + 3])
                if palette.setdefault(index, colour) != colour:
                    return None
            found.update(used.tolist())
            if IGNORE in used:
                (beside_indices if set(used) - {0, IGNORE} else alone).append(path)
        if any(limit <= value < IGNORE for value in found):
            return None
    if found <= {0, IGNORE} and IGNORE in found:
        return None
    if alone and not beside_indices:
        raise InputError(
            f"{alone[0]} holds 0 and 255, but other masks hold {sorted(found - {IGNORE})}. "
            "Save all masks the same way."
        )
    if palette.get(0) == (255, 255, 255) and palette.get(1) == (0, 0, 0):
        return None
    return found - {IGNORE}


def _solid_colours(paths: Sequence[Path]) -> list[Colour]:
    """Colours that fill an area, darkest first. Soft edges and JPEG ringing fill none."""
    areas: Counter[Colour] = Counter()
    for path in paths:
        with open_image(path) as image:
            picture, lossy = np.ascontiguousarray(_picture(image)), image.format == "JPEG"
        few = Image.fromarray(picture).getcolors(8)
        if few and not lossy:
            areas.update({colour: count for count, colour in few})  # type: ignore[misc]
            continue
        spread = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8))
        flat = picture[spread.max(2) <= (6 if lossy else 0)]
        counted = Image.fromarray(flat[None]).getcolors(len(flat)) if len(flat) else None
        areas.update({colour: count for count, colour in counted or ()})  # type: ignore[misc]
    solid: list[Colour] = []
    for colour, _ in areas.most_common(4096):
        if all(_gap(colour, other) > _SAME_COLOUR for other in solid):
            solid.append(colour)
    return sorted(solid, key=sum)


def _gap(a: Colour, b: Colour) -> int:
    return max(abs(x - y) for x, y in zip(a, b, strict=True))


def _show(colours: Sequence[Colour]) -> str:
    return "; ".join(",".join(map(str, colour)) for colour in colours[:12])


def infer_coding(paths: Sequence[Path], listed: ClassList | None, folder: Path) -> MaskCoding:
    count = len(listed.names) if listed else 0
    if listed and listed.colours:
        given = listed.colours
        strange = [
            c for c in _solid_colours(paths) if min(_gap(c, g) for g in given) > _SAME_COLOUR
        ]
        if strange:
            raise InputError(f"{folder}: classes.txt lacks the mask colours {_show(strange)}")
        return MaskCoding(count, given)
    if (values := _index_values(paths, max(count, _MOST_INDICES))) is not None:
        if listed and max(values) >= count:
            raise InputError(
                f"{folder}: masks hold the values {sorted(values)}, but classes.txt names {count}"
            )
        if listed and listed.background_implied and max(values) != count - 1:
            raise InputError(
                f"{folder}: masks hold the values {sorted(values)}, so it is unclear which is "
                f"{listed.names[1]}. Start classes.txt with background, the class of value 0."
            )
        if not listed and max(values) >= 2 * len(values):
            raise InputError(
                f"{folder}: masks hold the values {sorted(values)}, which are neither class "
                "indices "
                "nor clear grey levels. In classes.txt, write each class as NAME = V,V,V."
            )
        return MaskCoding(count or max(*values, 1) + 1)
    colours = _solid_colours(paths)
    if len(colours) == 1 and count in (0, 2):
        dark = sum(colours[0]) <= 3 * _SAME_COLOUR
        colours = [colours[0], (255, 255, 255)] if dark else [(0, 0, 0), colours[0]]
    greys = all(max(colour) - min(colour) <= 8 for colour in colours)
    on_black = len(colours) == 2 and sum(colours[0]) <= 3 * _SAME_COLOUR
    if (greys or on_black) and len(colours) == (count or max(2, len(colours))):
        return MaskCoding(len(colours), tuple(colours))
    raise InputError(
        f"{folder}: cannot tell which class each mask colour is ({_show(colours)}). "
        "In classes.txt, write each class as NAME = R,G,B."
    )
