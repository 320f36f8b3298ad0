"""Cityscapes' names for its files, and the classes of its own label ids."""

import re
from pathlib import Path

from kanedge.data.class_list import ClassList
from kanedge.data.mask_stats import summarize_mask
from kanedge.metrics.segmentation import IGNORE

FORMAT = "Cityscapes"
IMAGE_ENDING = "_leftimg8bit"
_MASK = re.compile(r"(.+)_gt(fine|coarse)_([a-z]+)")
_SCORED = {
    7: "road",
    8: "sidewalk",
    11: "building",
    12: "wall",
    13: "fence",
    17: "pole",
    19: "traffic light",
    20: "traffic sign",
    21: "vegetation",
    22: "terrain",
    23: "sky",
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}
_SAMPLED = 8


def mask_named(stem: str) -> tuple[str, str, str] | None:
    """From a folded stem: its image's, fine or coarse, and what it holds."""
    named = _MASK.fullmatch(stem)
    return (named[1], named[2], named[3]) if named else None


def best_mask(paths: list[Path], by_colour: bool) -> list[Path]:
    """An image has several, of which the one with instances is never wanted."""
    order = ["color"] * by_colour + ["labelids", "labeltrainids", "color"]
    ranked = [
        (named[1] != "fine", order.index(named[2]), path)
        for path in paths
        if (named := mask_named(path.stem.casefold())) and named[2] in order
    ]
    return [min(ranked)[2]] if ranked else []


def own_classes(masks: list[Path]) -> ClassList | None:
    """Its 19 scored classes, for a set that lists none. Its void ids, under 7, are background."""
    names = ("background", *_SCORED.values())
    if all(path.stem.casefold().endswith("labeltrainids") for path in masks):
        owners = {value: value + 1 for value in range(len(_SCORED))} | {IGNORE: 0}
    elif any(max(summarize_mask(path).values or [0]) >= min(_SCORED) for path in masks[:_SAMPLED]):
        owners = {value: 0 if value < min(_SCORED) else IGNORE for value in range(max(_SCORED))}
        owners |= {value: names.index(name) for value, name in _SCORED.items()}
    else:
        return None
    return ClassList(names, tuple((v, v, v) for v in owners), owners=tuple(owners.values()))
