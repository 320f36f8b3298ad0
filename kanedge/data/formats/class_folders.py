"""A folder of binary masks for each class, by number or name: masks/0/a.png, masks/rust/a.png."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ImageOps

from kanedge.arrays import Array, Box, Mask, Size
from kanedge.data.class_list import find_class_list, plain_names
from kanedge.data.example import Example, Fault, Labels, SizeMismatch, label_name
from kanedge.data.formats.drawing import painted_over
from kanedge.data.formats.shapes import as_input_error
from kanedge.data.layout import role_named, split_named
from kanedge.data.listing import Listing
from kanedge.data.mask_stats import SAME_COLOUR, MaskStats, MaskSummary, summarize_mask
from kanedge.data.masks import MOST_INDICES, Colour, as_rgb, as_values
from kanedge.errors import InputError
from kanedge.io.photos import open_image
from kanedge.io.text_files import folded
from kanedge.runtime.spec import MAX_CLASSES, class_name

FORMAT = "class folders"
_UNDERNEATH = {"background": -2, "leaf": -1}  # A lesion may cover all of its leaf.
_SAMPLED, _FEW_SHADES = 16, 8
Files = dict[tuple[str, ...], list[Path]]
"""By their folders and stem, without what only tells an image from its mask."""
ByClass = dict[tuple[str, ...], list[tuple[str, Path]]]


def _inside(path: Path) -> Array:
    """bool. Small values number its objects, and larger ones may have soft edges."""
    with open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        values = None if image.mode == "P" else as_values(image)
        levels = as_rgb(image).max(2) if values is None else values
        exact = levels.max() < MOST_INDICES and image.format != "JPEG"
    return levels > (0 if exact else max(MOST_INDICES - 1, levels.max() // 2))


@dataclass(frozen=True)
class _Layers:
    files: tuple[tuple[str, Path], ...]
    names: frozenset[str] = frozenset()
    """None are claimed, since a class's file may be empty."""

    def draw(self, size: Size, indices: Mapping[str, int]) -> Mask:
        layers = []
        for name, path in self.files:
            if (inside := _inside(path)).shape != size[::-1]:
                raise SizeMismatch(path, (inside.shape[1], inside.shape[0]), size)
            if name not in indices:
                raise InputError(f"{path}: the set's class list lacks '{name}'")
            layers.append((_UNDERNEATH.get(name, 0), indices[name], (0, 0, inside)))
        return painted_over(size, layers)

    def boxes(self, size: Size) -> list[Box]:
        return []


def by_class(images: Files, masks: Files) -> ByClass:
    """The masks that pair with an image once one folder, their class, is left out of their key."""
    found: ByClass = defaultdict(list)
    for (*place, stem), paths in masks.items():
        for depth in reversed(range(len(place))):
            folder, others = place[depth], (*place[:depth], *place[depth + 1 :])
            stems = stem, stem.removesuffix(f"_{folder}")
            key = next((key for s in stems if (key := (*others, s)) in images), None)
            if key and not split_named(folder):
                found[key] += [(folder, path) for path in paths]
                break
    return found


def by_sibling(masks: Files) -> ByClass:
    """For folders such as leaf/ and rust_masks/ beside the images', if an image has several."""
    found = {key: [(_class_of(p.parent.name), p) for p in paths] for key, paths in masks.items()}
    return found if any(len({name for name, _ in own}) > 1 for own in found.values()) else {}


def _class_of(folder: str) -> str:
    words = re.split(r"[ _-]+", folded(folder))
    return " ".join(w for w in words if not role_named(w) and not split_named(w)) or folder


def _shades(summary: MaskSummary) -> Collection[Colour]:
    """Of its regions. A mask that was once a JPEG has many that differ only by noise."""
    filled, alone = summary.filled, MaskStats()
    if filled and (len(filled) <= _FEW_SHADES or max(map(max, filled)) < MOST_INDICES):
        return filled
    alone.add(summary)
    return alone.solid_colours()


def _not_binary(found: ByClass) -> MaskSummary | None:
    """From a sample: a mask of several shades but black, or one of a set drawn on white."""
    paths, whole, summary = [path for own in found.values() for _, path in own], MaskStats(), None
    # A fixed stride could meet the same folder every time.
    for index in np.random.default_rng(0).permutation(len(paths))[:_SAMPLED]:
        with suppress(InputError):
            shades = _shades(summary := summarize_mask(paths[index]))
            if len(shades) > 1 + any(max(shade) <= SAME_COLOUR for shade in shades):
                return summary
            whole.add(summary)
    return summary if whole.on_white else None


def are_batches(listing: Listing, found: ByClass) -> bool:
    """Whether its folders only sort ordinary masks, whose values give their classes."""
    folders = {name for own in found.values() for name, _ in own}
    if folders == {"0"}:  # U-KAN's lone folder names no class.
        return True
    if any(len({name for name, _ in own}) > 1 for own in found.values()):
        return False
    if not (listed := find_class_list(listing, deep=False)):
        return False
    if all(folder.isdecimal() for folder in folders):
        return _not_binary(found) is not None
    return {class_name(folder) for folder in folders}.isdisjoint(listed.names)


def _doubt(listing: Listing, found: ByClass) -> Fault | None:
    """With a class list to vouch for the folders, small values only number a class's objects."""
    if not (odd := _not_binary(found)):
        return None
    if max(odd.values or [MOST_INDICES]) < MOST_INDICES and find_class_list(listing):
        return None
    message = (
        f"{odd.path} is not one shade on black, so its folder may not be its class. Keep one kind "
        "of mask, and list the classes in classes.txt."
    )
    return Fault("broken", odd.path, message)


def _is_background(folder: str, found: ByClass) -> bool:
    """Whether it marks just what the others do not, as the first plane of a one-hot mask does."""
    with suppress(InputError, ValueError):
        for files in list(found.values())[:3]:
            own, others = (
                [_inside(p) for f, p in files if (f == folder) is k] for k in (True, False)
            )
            if not own or np.mean(own[0] == np.any(others, axis=0)) > 0.002:
                return False
        return True
    return False


def _numbered(folders: list[str], found: ByClass, listing: Listing) -> dict[str, str]:
    """U-KAN numbers its classes from 0, with no folder for the background."""
    folders, listed = sorted(folders, key=int), find_class_list(listing)
    from_zero, last = int(folders[0]) == 0, int(folders[-1])
    if listed:
        skipped = int(from_zero and (listed.background_implied or last + 1 < len(listed.names)))
        if last + skipped >= len(listed.names):
            raise InputError(f"{listing.folder}: its class list has no name for mask folder {last}")
        return {folder: listed.names[int(folder) + skipped] for folder in folders}
    skipped = int(not (from_zero and _is_background(folders[0], found)))
    return dict(zip(folders, plain_names(len(folders) + skipped)[skipped:], strict=True))


def read(listing: Listing, images: Files, found: ByClass) -> Labels:
    if doubt := _doubt(listing, found):
        return Labels(FORMAT, faults=[doubt])
    folders, labels = sorted({name for own in found.values() for name, _ in own}), Labels(FORMAT)
    if len(folders) >= MAX_CLASSES:
        raise InputError(f"{listing.folder}: over {MAX_CLASSES - 1} folders of masks, a class each")
    if all(folder.isdecimal() for folder in folders):
        names, listed = _numbered(folders, found, listing), find_class_list(listing)
        labels.declared, labels.named = (
            list(listed.names if listed else names.values()),
            bool(listed),
        )
        said = ", ".join(f"{folder} is {name}" for folder, name in names.items())
        labels.notes.append(f"Of the mask folders, {said}")
    else:
        with as_input_error(listing.folder):
            names = {folder: label_name(folder) for folder in folders}
        listed = find_class_list(listing, deep=False)
        labels.declared = list(listed.names if listed else names.values())
    for key, own in found.items():
        image, *others = images[key]
        if others:
            message = f"{image} and {others[0]} would share one mask. Rename one of them."
            labels.faults.append(Fault("unpaired", image, message, listing.split_of(image)))
        else:
            layers = _Layers(tuple((names[folder], path) for folder, path in own))
            masks = tuple(path for _, path in own)
            labels.examples.append(Example(image, masks, listing.split_of(image), outlines=layers))
    return labels
