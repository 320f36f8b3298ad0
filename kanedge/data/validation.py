"""Validating what a reader found: each example's files, and the set's classes."""

from contextlib import suppress
from pathlib import Path

from kanedge.arrays import Rgb
from kanedge.data.class_list import ClassList, find_class_list, plain_names
from kanedge.data.duplicates import THUMB_SIZE
from kanedge.data.example import UNLABELLED, Example, Labels, SizeMismatch
from kanedge.data.listing import Listing
from kanedge.data.mask_coding import infer_coding
from kanedge.data.mask_stats import MaskStats, summarize_mask
from kanedge.data.masks import MaskCoding
from kanedge.data.unlabelled import refuse_doubt
from kanedge.errors import InputError
from kanedge.io.photos import read_photo
from kanedge.runtime.spec import MAX_CLASSES

_MOST_SAMPLED = 200


def shape_classes(found: Labels, listing: Listing) -> tuple[tuple[str, ...], bool]:
    """The set's own list, or else what the format declares and then whatever else is drawn."""
    # A list further down belongs to some export of the shapes, and may hold only a few names.
    if not found.declared and (listed := find_class_list(listing, deep=False)):
        return listed.names, True
    used = {name for e in found.examples if e.outlines for name in e.outlines.names}
    declared = found.declared
    if len(set(declared)) >= MAX_CLASSES:
        declared = [name for name in declared if name in used]
    names = tuple(dict.fromkeys(["background", *declared, *sorted(used - {UNLABELLED})]))
    if len(names) > MAX_CLASSES:
        raise InputError(f"{listing.folder}: {len(names)} classes, over the limit of {MAX_CLASSES}")
    return (names, found.named) if len(names) > 1 else (plain_names(2), False)


def validate_example(example: Example, indices: dict[str, int], stats: MaskStats) -> Rgb:
    """Decode its files once, and add its masks to `stats`. Returns a thumbnail."""
    try:
        photo = read_photo(example.image, THUMB_SIZE)
    except InputError as error:
        raise InputError(str(error).replace(str(example.image), str(example.source))) from None
    refuse_doubt(photo, example.source)
    if example.outlines:
        if unknown := example.outlines.names - indices.keys():
            raise InputError(f"{example.masks[0]}: the set's class list lacks '{min(unknown)}'")
        example.outlines.draw(photo.size, indices)
        return photo.rgb
    masks = [summarize_mask(path) for path in example.masks]
    for summary in masks:
        if summary.size != photo.size:
            raise SizeMismatch(summary.path, summary.size, photo.size)
    for summary in masks:
        stats.add(summary)
    return photo.rgb


def resolve_coding(
    stats: MaskStats, listed: ClassList | None, others: list[Example], folder: Path
) -> MaskCoding:
    """One split may lack a class, so masks sampled from `others` help to decode its values."""
    if listed or not others:
        with suppress(*([InputError] if others else [])):
            return infer_coding(stats, listed, folder)
    for example in others[:: len(others) // _MOST_SAMPLED + 1]:
        with suppress(InputError):
            stats.add(summarize_mask(example.masks[0]))
    return infer_coding(stats, listed, folder)
