"""CVAT for images: one annotations.xml of polygons, ellipses, brush masks and rectangles."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from kanedge.arrays import Size
from kanedge.data.example import Labels, label_name
from kanedge.data.formats import drawing
from kanedge.data.formats.drawing import ImageEntry, Patch, Shape
from kanedge.data.formats.shapes import as_input_error
from kanedge.data.layout import split_named
from kanedge.data.listing import Listing

FORMAT = "CVAT"
_NOT_REGIONS = ("tag", "points", "skeleton")


def is_cvat(root: Element) -> bool:
    return root.tag == "annotations" and root.find("image") is not None


def _brushed(runs: str, left: int, top: int, width: int, height: int, size: Size) -> Patch:
    if not (0 < width <= 2 * size[0] and 0 < height <= 2 * size[1]):
        raise ValueError("it lies outside the {}x{} image".format(*size))
    return left, top, drawing.alternating(list(map(int, runs.split(","))), height, width)


def _shape(element: Element) -> Shape:
    def numbers(*keys: str) -> list[float]:
        return [float(element.attrib[key]) for key in keys]

    name, turn = label_name(element.get("label")), float(element.get("rotation") or 0)
    if element.tag == "polygon":
        return drawing.polygon(name, element.attrib["points"].replace(";", ",").split(","))
    if element.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        return drawing.ellipse(name, x, y, rx, ry, turn)
    if element.tag == "box":
        x0, y0, x1, y1 = numbers("xtl", "ytl", "xbr", "ybr")
        return drawing.rectangle(name, (x0, y0, x1 - x0, y1 - y0), turn)
    if element.tag == "mask":
        x, y, width, height = map(round, numbers("left", "top", "width", "height"))
        return Shape(name, painted=partial(_brushed, element.attrib["rle"], x, y, width, height))
    raise drawing.no_area(element.tag)


def _drawn(image: Element) -> tuple[Size | None, list[Shape]]:
    regions = (element for element in image if element.tag != "tag")
    shapes = [replace(_shape(e), layer=int(e.get("z_order") or 0)) for e in regions]
    width, height = (int(image.get(side) or 0) for side in ("width", "height"))
    return (width, height) if width else None, shapes


def read(path: Path, root: Element, listing: Listing, found: Labels) -> None:
    with as_input_error(path):
        labels = (label for label in root.iterfind("meta//label") if not label.findtext("parent"))
        regions = (label for label in labels if label.findtext("type") not in _NOT_REGIONS)
        found.declared += [label_name(label.findtext("name")) for label in regions]
        entries = []
        for image in root.iterfind("image"):
            # A project's export keeps each subset's images in a folder of that name.
            subset, name = image.get("subset", ""), image.attrib["name"]
            written = f"{subset}/{name}" if subset else name
            entries.append(ImageEntry([written], partial(_drawn, image), split_named(subset)))
    drawing.add_entries(found, path, entries, listing)
