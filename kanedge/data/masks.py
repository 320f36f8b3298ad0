"""Mask files as class indices, by the coding that their set uses."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from kanedge.arrays import Array, Mask, Size
from kanedge.errors import InputError
from kanedge.io.photos import open_image
from kanedge.metrics.segmentation import IGNORE

Colour = tuple[int, int, int]
MOST_INDICES = 32  # Without a class list, higher values are taken for grey levels.
_MAIN_COLOURS, _THUMBNAIL = 16, (128, 128)


def looks_like_mask(path: Path) -> bool:
    """A few colours cover nearly all of it, in flat regions. A dull photo has few, but noisy."""
    with suppress(InputError), open_image(path) as image:
        small = image.resize(_THUMBNAIL, Image.Resampling.NEAREST).convert("RGB")
        counts = sorted(count for count, _ in small.getcolors(_THUMBNAIL[0] * _THUMBNAIL[1]) or ())
        flat = (np.diff(np.asarray(small), axis=1) == 0).all(2).mean()
        return sum(counts[-_MAIN_COLOURS:]) >= 0.9 * sum(counts) and bool(flat > 0.6)
    return False


def _deep_values(image: Image.Image) -> Array:
    """A 16- or 32-bit mask. Beside small indices, all bits set means ignore, as 255 does."""
    values = np.asarray(image)
    if image.mode == "F" and (values % 1 != 0).any():
        raise OSError(0, "it holds fractions, and a mask holds whole numbers")
    full = (values == 65535) | (values == -1)
    return np.where(full, IGNORE, values) if (full | (values < MOST_INDICES)).all() else values


def _colours(image: Image.Image) -> Array:
    if not image.has_transparency_data or image.mode == "P":
        return np.asarray(image.convert("RGB"))
    rgba = np.asarray(image.convert("RGBA"))
    if not rgba[..., :3].any() and rgba[..., 3].min() < 255:
        return np.dstack([rgba[..., 3]] * 3)
    # All-zero alpha under a drawing is only padding. Under one flat colour, it is an empty mask.
    padding = not rgba[..., 3].any() and (rgba != rgba[0, 0]).any()
    return rgba[..., :3] if padding else rgba[..., :3] * (rgba[..., 3:] > 0)


def as_values(image: Image.Image) -> Array | None:
    """One number per pixel, or None for a mask in colour."""
    if image.mode in ("P", "L", "1"):
        return np.asarray(image.convert("L") if image.mode == "1" else image)
    if image.mode[0] in "IF":
        return _deep_values(image)
    colours = _colours(image)
    planes = cv2.split(colours)
    used = [plane for plane in planes if plane.any()]
    if len(used) == 1 and used[0].max() < MOST_INDICES:
        return used[0]
    return planes[0] if all(np.array_equal(planes[0], plane) for plane in planes) else None


def as_rgb(image: Image.Image) -> Array:
    if image.mode.startswith("I"):
        deep = _deep_values(image)
        return np.dstack([(deep >> 8 if deep.max() > 255 else deep).astype(np.uint8)] * 3)
    return _colours(image)


@dataclass(frozen=True)
class MaskCoding:
    classes: int
    colours: tuple[Colour, ...] | None = None
    """Each class's colour: a pixel takes the nearest. With none, pixels are class indices."""
    owners: tuple[int, ...] | None = None
    """The class of each colour, where that is not its place among them."""

    def read(self, paths: Sequence[Path], size: Size) -> Mask:
        union = np.zeros(size[::-1], np.uint8)
        for path in paths:
            with open_image(path) as image:
                ImageOps.exif_transpose(image, in_place=True)
                mask = self._decode(image)
            np.maximum(union, mask, out=union)
        return union

    def _decode(self, image: Image.Image) -> Mask:
        if self.colours is None:
            return np.asarray(as_values(image), np.uint8)
        if image.mode in ("L", "1") and not image.has_transparency_data:
            levels = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 256, 3)
            return cv2.LUT(np.asarray(image.convert("L")), self._nearest(levels))
        return self._nearest(np.ascontiguousarray(as_rgb(image)))

    def _nearest(self, picture: Array) -> Mask:
        nearest = np.zeros(picture.shape[:2], np.uint8)
        least = np.full_like(nearest, 255)
        colours = self.colours or ()
        for index, colour in zip(self.owners or range(len(colours)), colours, strict=True):
            # The mean difference, rounded up by the fourth weight, so that only a match gives 0.
            gap = cv2.transform(cv2.absdiff(picture, (*colour, 0)), np.full((1, 4), 1 / 3))  # type: ignore[call-overload]
            np.copyto(nearest, np.uint8(index), where=gap < least)
            np.minimum(least, gap, out=least)
        return nearest
