"""The VGG Image Annotator: a project, or its annotations as JSON or CSV, in versions 1 to 3."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import Any

from kanedge.arrays import Size
from kanedge.data.class_list import plain_names
from kanedge.data.example import Labels, label_name
from kanedge.data.formats import drawing
from kanedge.data.formats.drawing import ImageEntry, Shape
from kanedge.data.formats.shapes import as_input_error
from kanedge.data.listing import Listing
from kanedge.io.text_files import read_table

FORMAT = "VIA"
CSV_COLUMN = "region_shape_attributes"
_CLASS_KEYS = ("class", "label", "category", "type", "name", "names", "object")
_VERSION_3_SHAPES = {
    2: ("rect", "x", "y", "width", "height"),
    3: ("circle", "cx", "cy", "r"),
    4: ("ellipse", "cx", "cy", "rx", "ry"),
}
_Region = dict[str, Any]
_Images = dict[tuple[str, str], list[_Region]]
"""By an image's name, and the size or id by which VIA tells it from its namesakes."""
_Project = tuple[_Images, dict[str, dict[str, str]]]
"""With the names of each attribute's options."""


def _images(document: Any) -> list[Any]:
    images = document.get("_via_img_metadata", document) if isinstance(document, dict) else document
    return list(images.values()) if isinstance(images, dict) else images


def is_via(document: Any) -> bool:
    if isinstance(document, dict) and {"project", "file", "view", "metadata"} <= document.keys():
        return True
    first = next(iter(images), None) if isinstance(images := _images(document), list) else None
    return isinstance(first, dict) and {"filename", "regions"} <= first.keys()


def _version_3(document: dict[str, Any]) -> _Project:
    files, attributes = document["file"], document["attribute"]
    ids = {key: str(view["fid_list"][0]) for key, view in document["view"].items()}
    views = {key: (str(files[own]["fname"]), own) for key, own in ids.items()}
    regions: _Images = {image: [] for image in views.values()}
    for entry in (entry for entry in document["metadata"].values() if entry["xy"]):
        code, *values = entry["xy"]
        kind, *keys = _VERSION_3_SHAPES.get(code, ("polygon" if code == 7 else "point or line",))
        shape = {"name": kind, "all_points_x": values[::2], "all_points_y": values[1::2]}
        regions[views[str(entry["vid"])]].append(
            {
                "shape_attributes": shape | dict(zip(keys, values, strict=False)),
                "region_attributes": {attributes[k]["aname"]: v for k, v in entry["av"].items()},
            }
        )
    return regions, {entry["aname"]: entry.get("options") or {} for entry in attributes.values()}


def _from_json(document: Any) -> _Project:
    if isinstance(document, dict) and "view" in document:
        return _version_3(document)
    regions: _Images = defaultdict(list)
    for image in _images(document):
        own, key = image["regions"], (str(image["filename"]), str(image.get("size")))
        own = own.values() if isinstance(own, dict) else own  # Version 1 numbers them.
        regions[key] += filter(None, own)
    listed = document.get("_via_attributes", {}) if isinstance(document, dict) else {}
    return regions, {k: entry.get("options") or {} for k, entry in listed.get("region", {}).items()}


def _from_csv(path: Path) -> _Project:
    header, *rows = dropwhile(lambda r: CSV_COLUMN not in r, (r for _, r in read_table(path)))
    header = [name.removeprefix("#") for name in header]  # Version 1 has #filename.
    regions: _Images = defaultdict(list)
    for cells in rows:
        row = dict(zip(header, cells, strict=True))
        shape, named = (json.loads(row[key] or "{}") for key in (CSV_COLUMN, "region_attributes"))
        region = {"shape_attributes": shape, "region_attributes": named}
        regions[row["filename"], row.get("file_size", "")] += [region] if shape else []
    return regions, {}


def _values(region: _Region) -> dict[str, list[str]]:
    """What each attribute is set to. A checkbox may be set to several options."""
    found = {
        key: [k for k, on in value.items() if on] if isinstance(value, dict) else [str(value)]
        for key, value in (region.get("region_attributes") or {}).items()
    }
    return {key: values for key, values in found.items() if "".join(values).strip()}


def _class_key(regions: Iterable[_Region]) -> str | None:
    """VIA has no classes, but only attributes that its user names."""
    keys = sorted({key for region in regions for key in _values(region)})
    usual = [key for word in _CLASS_KEYS for key in keys if key.strip().casefold() == word]
    if len(keys) > 1 and not usual:
        raise ValueError(
            f"any of its region attributes may be the class: {', '.join(keys[:8])}. "
            "Call the right one class."
        )
    return next(iter(usual or keys), None)


def _shape(name: str, shape: dict[str, Any]) -> Shape:
    if (kind := shape["name"]) == "polygon":
        corners = zip(shape["all_points_x"], shape["all_points_y"], strict=True)
        return drawing.polygon(name, list(corners))
    if kind == "rect":
        return drawing.rectangle(name, [float(shape[k]) for k in ("x", "y", "width", "height")])
    if kind in ("circle", "ellipse"):
        keys = ("cx", "cy", "r", "r") if kind == "circle" else ("cx", "cy", "rx", "ry")
        x, y, rx, ry = (float(shape[key]) for key in keys)
        return drawing.ellipse(name, x, y, rx, ry, math.degrees(shape.get("theta") or 0))
    raise drawing.no_area(kind)


def _drawn(
    regions: list[_Region], key: str | None, options: dict[str, str]
) -> tuple[Size | None, list[Shape]]:
    shapes = []
    for number, region in enumerate(regions, 1):
        if len(values := _values(region).get(key, []) if key else plain_names(2)[1:]) != 1:
            raise ValueError(f"region {number} needs one value of '{key}', and has {len(values)}")
        # An option has an id and a description. The id is the name, unless it is only a code.
        described = options.get(values[0]) if values[0].isdigit() or len(values[0]) == 1 else None
        shapes.append(_shape(label_name(described or values[0]), region["shape_attributes"]))
    return None, shapes


def read(path: Path, document: Any, listing: Listing, found: Labels) -> None:
    """`document` is None for CSV."""
    with as_input_error(path):
        images, options = _from_csv(path) if document is None else _from_json(document)
        key = _class_key(region for regions in images.values() for region in regions)
    found.named = key is not None
    own = options.get(key or "", {})
    entries = (ImageEntry([name], partial(_drawn, r, key, own)) for (name, _), r in images.items())
    drawing.add_entries(found, path, entries, listing)
