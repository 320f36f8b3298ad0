"""COCO: one JSON file of polygons and run lengths for many images, as pycocotools reads it."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as rle

from kanedge.arrays import Box, Mask, Size
from kanedge.data.example import Example, Fault, Labels, SizeMismatch, label_name
from kanedge.data.formats.shapes import as_input_error, checked_box, checked_points, run_lengths
from kanedge.data.listing import Listing
from kanedge.errors import InputError


def _box(segmentation: Any, size: Size) -> Box | None:
    if not isinstance(segmentation, dict) or "bbox" not in segmentation:
        return None
    x, y, width, height = map(float, segmentation["bbox"])
    return checked_box([x, y, x + width, y + height], size)


def _region(path: Path, segmentation: Any, size: Size) -> list[int]:
    """Run lengths down the columns, outside and inside in turn."""
    width, height = size
    if not segmentation:
        raise ValueError("it has no outline. A box alone is not a mask.")
    if box := _box(segmentation, size):
        x0, y0, x1, y1 = box
        segmentation = [[x0, y0, x1, y0, x1, y1, x0, y1]]
    if isinstance(segmentation, dict):
        if tuple(segmentation["size"]) != (height, width):
            raise SizeMismatch(path, tuple(segmentation["size"][::-1]), size)
        runs = segmentation["counts"]
        runs = run_lengths(runs) if isinstance(runs, str) else list(map(int, runs))
        if sum(runs) != width * height or min(runs) < 0:
            raise ValueError(f"its run lengths do not add up to {width}x{height} pixels")
        return runs
    parts = segmentation if isinstance(segmentation[0], list) else [segmentation]
    polygons = [checked_points(part, size).ravel().tolist() for part in parts if len(part) >= 6]
    if not polygons:
        raise ValueError("its polygon has fewer than 3 points")
    return run_lengths(rle.merge(rle.frPyObjects(polygons, height, width))["counts"].decode())


@dataclass(frozen=True)
class _Instances:
    path: Path
    image: str
    size: Size | None
    names: frozenset[str]
    packed: str
    """JSON of each annotation's id, class and segmentation: a tenth of the memory of lists."""

    def draw(self, size: Size, indices: Mapping[str, int]) -> Mask:
        if self.size not in (None, size):
            raise SizeMismatch(Path(f"{self.path}: {self.image}"), self.size or size, size)
        regions = []
        for number, name, segmentation in json.loads(self.packed):
            with as_input_error(self.path, f"annotation {number} of {self.image}"):
                regions.append((indices[name], _region(self.path, segmentation, size)))
        # COCO gives no order. Small over large keeps a lesion on top of its leaf.
        regions.sort(key=lambda region: -sum(region[1][1::2]))
        # Decoding each region to a mask of its own would cost the whole image for each.
        columns = np.zeros(size[0] * size[1], np.uint8)
        for index, runs in regions:
            edges = list(accumulate(runs))
            for start, end in zip(edges[::2], edges[1::2], strict=False):
                columns[start:end] = index
        return cv2.transpose(columns.reshape(size))

    def boxes(self, size: Size) -> list[Box]:
        with as_input_error(self.path, self.image):
            return [box for *_, shape in json.loads(self.packed) if (box := _box(shape, size))]


def is_coco(document: Any) -> bool:
    """Instance annotations, and not the panoptic or keypoint files that may lie beside them."""
    if not isinstance(document, dict) or not {"images", "categories"} <= document.keys():
        return False
    entries = document.get("annotations")
    first = entries[0] if isinstance(entries, list) and entries else None
    return not isinstance(first, dict) or not (
        first.get("num_keypoints") or "segments_info" in first
    )


def _by_image(document: dict[str, Any], names: dict[str, str], boxes: bool) -> dict[str, list[Any]]:
    annotations: dict[str, list[Any]] = {str(image["id"]): [] for image in document["images"]}
    if len(annotations) < len(document["images"]):
        raise ValueError("two images have the same id")
    for entry in document["annotations"]:
        number, image, category = entry.get("id"), entry["image_id"], entry["category_id"]
        if str(image) not in annotations or str(category) not in names:
            raise ValueError(
                f"annotation {number} has image {image} and category {category}, "
                "and one of them is not listed"
            )
        shape = entry.get("segmentation")
        if boxes and shape in (None, [], [[]]) and entry.get("bbox"):
            shape = {"bbox": entry["bbox"]}
        annotations[str(image)].append((number, names[str(category)], shape))
    return annotations


def _declared(categories: list[dict[str, Any]]) -> list[str]:
    """Without the parent that Roboflow lists as a category of its own."""
    children = defaultdict(list)
    for category in categories:
        children[category.get("supercategory")].append(category)
    return [label_name(c["name"]) for c in categories if children[c["name"]] in ([], [c])]


def read(path: Path, document: Any, listing: Listing, found: Labels, boxes: bool) -> None:
    split = listing.split_of_labels(path)
    try:
        with as_input_error(path):
            names = {str(c["id"]): label_name(c["name"]) for c in document["categories"]}
            annotations, labels = _by_image(document, names, boxes), []
            for entry in document["images"]:
                own, sized = annotations[str(entry["id"])], entry.get("width")
                size = (int(entry["width"]), int(entry["height"])) if sized else None
                used, file = frozenset(name for _, name, _ in own), str(entry["file_name"])
                labels.append(_Instances(path, file, size, used, json.dumps(own)))
            found.declared += _declared(document["categories"])
    except InputError as error:
        found.faults.append(Fault("broken", path, str(error), split))
        return
    for label in labels:
        try:
            image = listing.locate(label.image, path, split)
        except InputError as error:
            found.faults.append(Fault("unpaired", path, str(error), split))
        else:
            own_split = split or listing.split_of(image)
            found.examples.append(Example(image, (path,), own_split, outlines=label))
