"""Shapes whose corners may lie between pixels, as CVAT, VIA and Label Studio store them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from kanedge.arrays import Array, Box, Mask, Size
from kanedge.data.example import Example, Fault, Labels, SizeMismatch, first_and_count
from kanedge.data.formats.shapes import as_input_error, checked_box, checked_points, run_lengths
from kanedge.data.listing import Listing
from kanedge.errors import InputError

Patch = tuple[int, int, Array]
"""Its left, its top, and bool (height, width)."""
_TURN = np.linspace(0, 2 * np.pi, 128, endpoint=False)


@dataclass(frozen=True, eq=False)
class Shape:
    name: str
    points: Array | None = None
    """A polygon's (corners, 2), where a pixel's own corners are whole numbers."""
    painted: Callable[[Size], Patch] | None = None
    """Or else its pixels, in an image of that size."""
    is_box: bool = False
    layer: int = 0

    def patch(self, size: Size) -> Patch:
        if self.painted:
            return self.painted(size)
        if len(points := checked_points(self.points, size)) < 3:
            raise ValueError("its polygon has fewer than 3 points")
        low = np.floor(points.min(0)).clip(0, np.subtract(size, 1)).astype(int)
        width, height = (np.ceil(points.max(0)).clip(low + 1, size) - low).astype(int).tolist()
        # By COCO's rule, which CVAT's own masks follow too.
        (packed,) = rle.frPyObjects([(points - low).ravel().tolist()], height, width)
        return low[0], low[1], alternating(run_lengths(packed["counts"].decode()), width, height).T


def alternating(runs: Sequence[int], rows: int, columns: int) -> Array:
    """bool, from the lengths of runs that are outside and inside in turn."""
    if sum(runs) != rows * columns or min(runs) < 0:
        raise ValueError(f"its run lengths do not add up to {rows * columns} pixels")
    return (np.arange(len(runs)) % 2 == 1).repeat(runs).reshape(rows, columns)


def _turned(offsets: Any, centre: Any, degrees: float) -> Array:
    """Clockwise on the screen."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array(offsets, float) @ [[cos, sin], [-sin, cos]] + centre


def polygon(name: str, points: Any) -> Shape:
    return Shape(name, np.array(points, float).reshape(-1, 2))


def ellipse(name: str, x: float, y: float, rx: float, ry: float, degrees: float = 0) -> Shape:
    return Shape(name, _turned(np.c_[rx * np.cos(_TURN), ry * np.sin(_TURN)], (x, y), degrees))


def rectangle(name: str, box: Sequence[float], degrees: float = 0, pivot: float = 0.5) -> Shape:
    """`box` is left, top, width and height. It turns about its middle, or with 0 its top left."""
    corners = (np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) - pivot) * box[2:]
    centre = np.add(box[:2], np.multiply(box[2:], pivot))
    return Shape(name, _turned(corners, centre, degrees), is_box=True)


def no_area(kind: str) -> ValueError:
    return ValueError(f"a {kind} has no area. Draw it as a polygon or with a brush, or delete it.")


def painted_over(size: Size, layers: Iterable[tuple[int, int, Patch]]) -> Mask:
    """From each region's layer, class and pixels. In one layer, small lies over large."""
    mask = np.zeros(size[::-1], np.uint8)
    for _, index, (x, y, inside) in sorted(
        layers, key=lambda r: (r[0], -np.count_nonzero(r[2][2]))
    ):
        inside = inside[max(0, -y) : max(0, size[1] - y), max(0, -x) : max(0, size[0] - x)]
        mask[max(0, y) :, max(0, x) :][: len(inside), : inside.shape[1]][inside] = index
    return mask


@dataclass(frozen=True)
class ImageShapes:
    path: Path
    image: str
    size: Size | None
    """Of the image that it was drawn on, where the file says."""
    shapes: tuple[Shape, ...]

    @property
    def names(self) -> frozenset[str]:
        return frozenset(shape.name for shape in self.shapes)

    def draw(self, size: Size, indices: Mapping[str, int]) -> Mask:
        if self.size and self.size != size:
            raise SizeMismatch(Path(f"{self.path}: {self.image}"), self.size, size)
        layers = []
        for number, shape in enumerate(self.shapes, 1):
            with as_input_error(self.path, f"shape {number} of {self.image}"):
                layers.append((shape.layer, indices[shape.name], shape.patch(size)))
        return painted_over(size, layers)

    def boxes(self, size: Size) -> list[Box]:
        with as_input_error(self.path, self.image):
            return [checked_box(shape.points, size) for shape in self.shapes if shape.is_box]


Drawn = Callable[[], tuple[Size | None, list[Shape]]]
"""Reads one image's entry, and raises what `as_input_error` catches if it is ill-formed."""


@dataclass(frozen=True)
class ImageEntry:
    names: Sequence[str]
    """What its image may be called, the likeliest first."""
    read: Drawn
    split: str | None = None


def _located(entry: ImageEntry, path: Path, listing: Listing, split: str | None) -> Path:
    errors = []
    for written in entry.names:
        try:
            return listing.locate(written, path, split)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def add_entries(found: Labels, path: Path, entries: Iterable[ImageEntry], listing: Listing) -> None:
    """Of a file that labels many images. One that is ill-formed spoils no other."""
    for entry in entries:
        split = entry.split or listing.split_of_labels(path)
        try:
            image = _located(entry, path, listing, split)
        except InputError as error:
            found.faults.append(Fault("unpaired", path, str(error), split))
            continue
        split = split or listing.split_of(image)
        try:
            with as_input_error(path, image.name):
                size, shapes = entry.read()
        except InputError as error:
            found.faults.append(Fault("broken", image, str(error), split))
        else:
            drawing = ImageShapes(path, image.name, size, tuple(shapes))
            found.examples.append(Example(image, (path,), split, outlines=drawing))


def reviewed(found: Labels, boxes: bool) -> Labels:
    """A set of nothing but boxes is no set of masks, unless `boxes` are what is wanted."""
    drawings = {e.image: e.outlines for e in found.examples if isinstance(e.outlines, ImageShapes)}
    kinds = {shape.is_box for drawing in drawings.values() for shape in drawing.shapes}
    if kinds == {True} and not boxes:
        path = next(iter(drawings.values())).path
        cause = (
            f"{path}: it holds only boxes, and a box is not a mask. Draw polygons or brush masks."
        )
        return Labels(found.format, faults=[Fault("broken", path, cause)])
    if kinds == {True, False} and not boxes:
        boxed = [image for image, own in drawings.items() if any(s.is_box for s in own.shapes)]
        found.notes.append(f"Rectangles are filled, as outlines are: {first_and_count(boxed)}")
    if kinds and (bare := [image for image, own in drawings.items() if not own.shapes]):
        found.notes.append(f"Taken as all background, as it has no shapes: {first_and_count(bare)}")
    return found
