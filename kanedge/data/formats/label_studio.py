"""Label Studio's JSON and JSON-MIN exports: brush masks, polygons, ellipses and rectangles."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from kanedge.arrays import Array, Size
from kanedge.data.example import Labels, label_name
from kanedge.data.formats import drawing
from kanedge.data.formats.drawing import ImageEntry, Patch, Shape
from kanedge.data.formats.shapes import as_input_error
from kanedge.data.image_index import has_photo_ending
from kanedge.data.listing import Listing
from kanedge.io.text_files import folded

FORMAT = "Label Studio"
_UPLOADED = re.compile(r"^[0-9a-f]{8}((-[0-9a-f]{4}){3}-[0-9a-f]{12})?-")
"""What it puts before the name of an uploaded file."""
_Region = dict[str, Any]


def is_label_studio(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    if not isinstance(first, dict):
        return False
    return "annotation_id" in first or ("data" in first and "annotations" in first)


def brush_alpha(packed: bytes, size: Size) -> Array:
    """uint8 (height, width), from its RGBA values as runs in a stream of bits.

    The stream begins with the count of values, their width, and four widths for a run's length.
    A run is a flag for whether one value repeats, which width its length has, and that length.
    """
    bits, at = f"{int.from_bytes(packed, 'big'):0{8 * len(packed)}b}", 0

    def take(count: int) -> int:
        nonlocal at
        if (at := at + count) > len(bits):
            raise ValueError("its brush mask is cut short")
        return int(bits[at - count : at], 2)

    total, word, widths = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1] or word != 8:
        raise ValueError("its brush mask is not one of {}x{} pixels".format(*size))
    alpha, done = np.zeros(total // 4, np.uint8), 0
    while done < total:
        repeats, count = take(1), take(widths[take(2)]) + 1
        if done + count > total:
            raise ValueError("its brush mask is damaged")
        if repeats:
            alpha[done // 4 : (done + count) // 4] = take(8)
        else:
            values = take(8 * count).to_bytes(count, "big")
            alpha[done // 4 : (done + count) // 4] = list(values[(3 - done) % 4 :: 4])
        done += count
    return alpha.reshape(size[::-1])


def _brushed(packed: bytes, size: Size) -> Patch:
    alpha = brush_alpha(packed, size)
    return 0, 0, alpha > alpha.max() // 2  # A stroke's edge is soft.


def _shape(region: _Region) -> Shape:
    names = next((value for key, value in region.items() if key.endswith("labels")), list[str]())
    if len(names) != 1:
        raise ValueError(f"a region needs one label, and has {len(names)}")
    name, turn = label_name(names[0]), float(region.get("rotation") or 0)
    percent = np.array([region["original_width"], region["original_height"]], float) / 100

    def pixels(*keys: str) -> list[float]:
        return (np.reshape([region[key] for key in keys], (-1, 2)) * percent).ravel().tolist()

    if "rle" in region:
        return Shape(name, painted=partial(_brushed, bytes(list(region["rle"]))))
    if "points" in region:
        return drawing.polygon(name, pixels("points"))
    if "radiusX" in region:
        x, y, rx, ry = pixels("x", "y", "radiusX", "radiusY")
        return drawing.ellipse(name, x, y, rx, ry, turn)
    if "height" in region:
        return drawing.rectangle(name, pixels("x", "y", "width", "height"), turn, pivot=0)
    raise ValueError("only its brush masks, polygons, ellipses and rectangles are read")


def _regions(task: dict[str, Any]) -> list[_Region]:
    """Of the annotation that is marked as the truth, or else the newest. Never a prediction."""
    if "annotations" not in task:
        if not task.get("annotation_id"):
            raise ValueError("nobody has annotated it")
        lists = (value for value in task.values() if isinstance(value, list))
        return [
            r for found in lists for r in found if isinstance(r, dict) and "original_width" in r
        ]
    if not (done := [entry for entry in task["annotations"] if not entry.get("was_cancelled")]):
        raise ValueError("nobody has annotated it")
    best = max(done[::-1], key=lambda a: (bool(a.get("ground_truth")), a.get("updated_at") or ""))
    regions: dict[object, _Region] = {}
    for number, result in enumerate(best["result"]):
        if "original_width" in result:  # A shape and its label may be two results with one id.
            regions.setdefault(result.get("id", number), {}).update(result | result["value"])
    return list(regions.values())


def _drawn(task: dict[str, Any]) -> tuple[Size | None, list[Shape]]:
    regions = _regions(task)
    sizes = ((int(r["original_width"]), int(r["original_height"])) for r in regions)
    return next(sizes, None), list(map(_shape, regions))


def _as_uploaded(name: str) -> str:
    """It stores `leaf (1).jpg` as `leaf_1.jpg`."""
    return re.sub(r"[^\w.-]", "", folded(name).replace(" ", "_"))


def _names(task: dict[str, Any], originals: dict[str, str]) -> Iterator[str]:
    """From the URL of its image, which is in Label Studio's own store or a cloud's."""
    for value in task.get("data", task).values():
        url = urlsplit(value if isinstance(value, str) else "")
        written = parse_qs(url.query).get("d", [unquote(url.path)])[0]
        if has_photo_ending(written):
            name = _UPLOADED.sub("", written.rpartition("/")[2])
            yield from (written, name, originals.get(_as_uploaded(name), name))


def read(path: Path, document: list[Any], listing: Listing, found: Labels) -> None:
    originals = {_as_uploaded(photo.name): photo.name for photo in listing.photos}
    with as_input_error(path):
        if "annotations" not in document[0]:  # JSON-MIN has an entry for each annotation.
            newest = sorted(document, key=lambda task: task.get("updated_at") or "")
            document = list({task.get("id", id(task)): task for task in newest}.values())
        entries = [
            ImageEntry([*_names(t, originals)] or [f"task {t.get('id')}"], partial(_drawn, t))
            for t in document
        ]
    drawing.add_entries(found, path, entries, listing)
