"""Pascal VOC's XML: a file of boxes per image, as LabelImg and CVAT write it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kanedge.arrays import Box, Mask, Size
from kanedge.data.example import Example, Fault, Labels, SizeMismatch, label_name
from kanedge.data.formats.shapes import as_input_error, checked_box
from kanedge.data.listing import Listing
from kanedge.errors import InputError
from kanedge.io.text_files import read_xml

FORMAT = "VOC boxes"


@dataclass(frozen=True)
class _Objects:
    path: Path
    size: Size
    objects: tuple[tuple[str, list[float]], ...]

    @property
    def names(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.objects)

    def boxes(self, size: Size) -> list[Box]:
        if all(self.size) and self.size != size:
            raise SizeMismatch(self.path, self.size, size)
        with as_input_error(self.path, "bndbox"):
            # VOC counts pixels from 1, and includes both ends.
            return [
                checked_box([x0 - 1, y0 - 1, x1, y1], size) for _, (x0, y0, x1, y1) in self.objects
            ]

    def draw(self, size: Size, indices: Mapping[str, int]) -> Mask:
        mask = np.zeros(size[::-1], np.uint8)
        for (name, _), (x0, y0, x1, y1) in zip(self.objects, self.boxes(size), strict=True):
            mask[y0:y1, x0:x1] = indices[name]
        return mask


def _objects(path: Path) -> _Objects:
    root = read_xml(path)
    with as_input_error(path):
        if root.tag != "annotation":
            raise ValueError("not a VOC file, as it has no <annotation>")
        width, height = (int(float(root.findtext(f"size/{s}") or 0)) for s in ("width", "height"))
        objects = []
        for item in root.findall("object"):
            sides = [item.findtext(f"bndbox/{s}", "") for s in ("xmin", "ymin", "xmax", "ymax")]
            if not all(sides):
                raise ValueError("an object lacks one of xmin, ymin, xmax and ymax")
            objects.append((label_name(item.findtext("name")), [float(side) for side in sides]))
    return _Objects(path, (width, height), tuple(objects))


def read(listing: Listing) -> Labels:
    found = Labels(FORMAT)
    for path in listing.ending(".xml"):
        images, split = listing.images_for(path), listing.split_of(path)
        try:
            objects = _objects(path)
        except InputError as error:
            found.faults += [Fault("broken", path, str(error), split)] if images else []
            continue
        if len(images) == 1:
            found.examples.append(Example(images[0], (path,), split, outlines=objects))
        else:
            found.faults.append(Fault("unpaired", path, f"no single image for {path}", split))
    return found
