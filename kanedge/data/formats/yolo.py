"""YOLO: a text file of polygons per image. An image with no file, or an empty one, is healthy."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from kanedge.arrays import Array, Box, Mask, Size
from kanedge.data.class_list import plain_names
from kanedge.data.example import Example, Fault, Labels, first_and_count
from kanedge.data.formats.shapes import as_input_error, checked_box
from kanedge.data.formats.yolo_settings import class_names, find_settings
from kanedge.data.layout import mask_stem, split_named
from kanedge.data.listing import Listing
from kanedge.errors import InputError
from kanedge.io.text_files import read_text
from kanedge.runtime.spec import MAX_CLASSES

FORMAT = "YOLO"
_OVERHANG = 0.01  # As much as Ultralytics allows.


def _polygons(path: Path, boxes: bool) -> Iterator[tuple[int, Array]]:
    """A box, where those are allowed, is two corners."""
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        with as_input_error(path, f"line {number}"):
            values = np.array(line.split(), np.float32)
            if len(values) == 5 and not boxes:
                raise ValueError("a box is not a mask. Export polygons (YOLO segmentation).")
            if len(values) < 5 or len(values) % 2 == 0:
                raise ValueError("write a class number, then x and y of at least 3 points")
            if not 0 <= values[0] < MAX_CLASSES - 1 or values[0] % 1:
                raise ValueError(f"the class must be a whole number from 0 to {MAX_CLASSES - 2}")
            if not (abs(values[1:] - 0.5) <= 0.5 + _OVERHANG).all():
                raise ValueError("x and y must be shares of the image's size, from 0 to 1")
        points = values[1:].reshape(-1, 2)
        if len(points) == 2:
            points = points[0] + np.outer([-0.5, 0.5], points[1]).astype(np.float32)
        yield int(values[0]), points


@dataclass(frozen=True)
class _Polygons:
    path: Path | None
    classes: Mapping[int, str]
    names: frozenset[str]

    def _shapes(self, size: Size) -> Iterator[tuple[int, Array, Box | None]]:
        if not self.path:
            return
        for number, points in _polygons(self.path, boxes=True):
            corners, box = points * np.array(size, np.float32), None
            if len(points) == 2:
                with as_input_error(self.path):
                    x0, y0, x1, y1 = box = checked_box(corners, size)
                inner = [[x0, y0], [x1 - 1, y0], [x1 - 1, y1 - 1], [x0, y1 - 1]]
                corners = np.array(inner, np.float32)
            yield number, corners, box

    def boxes(self, size: Size) -> list[Box]:
        return [box for *_, box in self._shapes(size) if box]

    def draw(self, size: Size, indices: Mapping[str, int]) -> Mask:
        mask = np.zeros(size[::-1], np.uint8)
        # Small over large, with corners cut to whole pixels, as Ultralytics draws them.
        for number, corners, _ in sorted(self._shapes(size), key=lambda s: -cv2.contourArea(s[1])):
            cv2.fillPoly(mask, [corners.astype(np.int32)], (indices[self.classes[number]],))
        return mask


def _holds_shapes(path: Path) -> bool:
    with suppress(InputError):
        return any(_polygons(path, boxes=True))
    return False


def _label_files(listing: Listing) -> list[Path]:
    """Text files in a labels folder, or with an image's name, or of shapes and beside those."""
    texts = listing.ending(".txt")
    named = {
        path
        for path in texts
        if listing.images_for(path)
        or (
            listing.is_label(path)
            and not split_named(path.stem)
            and not path.stem.casefold().startswith(("classes", "readme", "label"))
        )
    }
    folders = {path.parent for path in named}
    return [p for p in texts if p in named or (p.parent in folders and _holds_shapes(p))]


def read(listing: Listing, boxes: bool) -> Labels:
    found, numbers = Labels(FORMAT), {}
    files = {path: listing.images_for(path) for path in _label_files(listing)}
    paired = Counter(image for images in files.values() for image in images)
    for path, images in files.items():
        split = listing.split_of(path)
        try:
            used = {number for number, _ in _polygons(path, boxes)}
        except InputError as error:
            found.faults.append(Fault("broken", path, str(error), split))
            continue
        if len(images) == 1 == paired[images[0]]:
            numbers[path] = images[0], used
            continue
        message = f"no image for {path}"
        if len(images) > 1:
            message = f"{images[0]} and {images[1]} would share {path}. Rename one."
        elif images:
            message = f"{path} is not the only label file of {images[0]}. Keep one."
        found.faults.append(Fault("unpaired", path, message, split))
    drawn = {number for _, used in numbers.values() for number in used}
    settings = find_settings(listing) if numbers else None
    if not drawn and not settings:  # Empty text files alone are no sign of YOLO.
        return found
    if settings and "kpt_shape" in settings[1]:  # Its rows would pass for polygons.
        message = f"{settings[0]}: keypoints are not masks. Export polygons (YOLO segmentation)."
        return Labels(FORMAT, faults=[Fault("broken", settings[0], message)])
    named = class_names(listing, settings, drawn)
    classes = named or dict(enumerate(plain_names(max(drawn, default=0) + 2)[1:]))
    found.declared, found.named = list(classes.values()), bool(named)
    for path, (image, used) in numbers.items():
        split = listing.split_of(image)
        if unknown := used - classes.keys():
            message = f"{path}: class {min(unknown)} is not among the set's {len(classes)} names"
            found.faults.append(Fault("broken", path, message, split))
        else:
            polygons = _Polygons(path, classes, frozenset(classes[number] for number in used))
            found.examples.append(Example(image, (path,), split, outlines=polygons))
    # A folder with no label file at all was more likely never labelled than all healthy.
    folders, nothing = {image.parent for image in paired}, _Polygons(None, classes, frozenset())
    near = (p for p in listing.photos if p.parent in folders and p not in paired)
    # A label with no image may be the misnamed label of any image that has none.
    doubted = {listing.place(path) for path, images in files.items() if not images}
    if bare := [p for p in near if not mask_stem(p) and listing.place(p) not in doubted]:
        which = first_and_count(bare)
        found.notes.append(f"Taken as healthy, as YOLO does, for want of a label file: {which}")
        found.examples += [Example(p, (), listing.split_of(p), outlines=nothing) for p in bare]
    return found
