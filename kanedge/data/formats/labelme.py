"""LabelMe: a JSON file of shapes per image. Later shapes cover earlier ones, as in LabelMe."""

import base64
import math
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from kanedge.arrays import Box, Mask, Size
from kanedge.data.example import UNLABELLED, Example, Fault, SizeMismatch, label_name
from kanedge.data.formats.shapes import as_input_error, checked_box, checked_points
from kanedge.data.listing import Listing
from kanedge.errors import InputError
from kanedge.io.photos import open_image, upright_size
from kanedge.io.text_files import read_json

_LINE_WIDTH, _POINT_RADIUS = 10, 5  # LabelMe's own.


def _paint(canvas: Image.Image, shape: dict[str, Any], index: int) -> None:
    kind, pen = shape.get("shape_type") or "polygon", ImageDraw.Draw(canvas)
    points = checked_points(shape["points"], canvas.size)
    xy, count = points.ravel().tolist(), len(points)
    if kind in ("polygon", "oriented_rectangle", "rotation") and count >= 3:
        pen.polygon(xy, fill=index, outline=index)
    elif kind == "rectangle" and count in (2, 4):
        pen.rectangle([*points.min(0), *points.max(0)], fill=index, outline=index)
    elif (kind, count) in (("circle", 2), ("point", 1)):
        radius = math.dist(*points) if kind == "circle" else _POINT_RADIUS
        pen.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=index, outline=index)
    elif kind in ("line", "linestrip") and count >= 2:
        pen.line(xy, fill=index, width=_LINE_WIDTH)
    elif kind == "mask" and count == 2:
        try:
            with open_image(base64.b64decode(shape["mask"])) as stored:
                patch = Image.fromarray(np.asarray(stored.convert("L")) > 0)
        except InputError as error:
            raise ValueError(f"its mask {error}") from None
        canvas.paste(index, (int(xy[0]), int(xy[1])), patch)
    else:
        raise ValueError(f"a {kind} of {count} points cannot be drawn")


@dataclass(frozen=True)
class _Shapes:
    path: Path
    names: frozenset[str]

    def draw(self, size: Size, indices: Mapping[str, int]) -> Mask:
        document, canvas = read_json(self.path), Image.new("L", size)
        with as_input_error(self.path):
            if document.get("imageWidth") and document.get("imageHeight"):
                stated = int(document["imageWidth"]), int(document["imageHeight"])
                if stated != size:
                    raise SizeMismatch(self.path, stated, size)
            for number, shape in enumerate(document["shapes"], 1):
                with as_input_error(self.path, f"shape {number}"):
                    _paint(canvas, shape, indices[label_name(shape["label"])])
        return np.array(canvas)

    def boxes(self, size: Size) -> list[Box]:
        with as_input_error(self.path):
            drawn = [
                checked_points(shape["points"], size).astype(int)
                for shape in read_json(self.path)["shapes"]
                if shape.get("shape_type") == "rectangle"
                and label_name(shape["label"]) not in ("background", UNLABELLED)
            ]
            return [checked_box([points.min(0), points.max(0) + 1], size) for points in drawn]


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Private to the user, and removed as the program ends."""
    return tempfile.TemporaryDirectory(prefix="kanedge-")


def _size(image: Path | bytes) -> Size:
    with open_image(image) as opened:
        return upright_size(opened)


def _image_file(path: Path, written: str, listing: Listing) -> Path:
    # Renaming a pair of files leaves the old name inside, so the file's own name comes first.
    images, ending = listing.images_for(path), PureWindowsPath(written).suffix.lower()
    images = [image for image in images if image.suffix.lower() == ending] or images
    if len(images) == 1:
        return images[0]
    return listing.locate(written, path, listing.split_of(path))


def _unpacked(path: Path, content: bytes) -> Path:
    copy = Path(tempfile.mkdtemp(dir=_scratch().name), f"{path.stem}.png")
    copy.write_bytes(content)
    return copy


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and ("shapes" in document or "imagePath" in document)


def read(path: Path, document: dict[str, Any], listing: Listing) -> Example | Fault:
    names, split = set(), listing.split_of(path)
    try:
        with as_input_error(path):
            if not isinstance(document["shapes"], list):
                raise ValueError("its shapes are not a list")
            for number, shape in enumerate(document["shapes"], 1):
                with as_input_error(path, f"shape {number}"):
                    names.add(label_name(shape["label"]))
        with as_input_error(path, "imageData"):
            content = base64.b64decode(document.get("imageData") or "")
    except InputError as error:
        return Fault("broken", path, str(error), split)
    shapes = _Shapes(path, frozenset(names))
    try:
        image = _image_file(path, str(document.get("imagePath") or path.name), listing)
    except InputError as error:
        if not content:
            return Fault("unpaired", path, str(error), split)
    else:
        resized = False
        with suppress(InputError):
            resized = bool(content) and _size(content) != _size(image)
        if not resized:
            return Example(image, (path,), listing.split_of(image) or split, outlines=shapes)
    return Example(_unpacked(path, content), (path,), split, outlines=shapes, embedded=True)
