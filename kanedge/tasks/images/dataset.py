"""A folder of labelled images, in any of the formats that we read."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kanedge.arrays import Mask, Size
from kanedge.data.class_list import find_class_list, plain_names
from kanedge.data.duplicates import fingerprint
from kanedge.data.example import UNLABELLED, Example, Fault, Labels, SizeMismatch
from kanedge.data.formats import find_examples, mask_files
from kanedge.data.groups import Grouping, find_groups
from kanedge.data.listing import Listing
from kanedge.data.mask_stats import MaskStats
from kanedge.data.masks import MaskCoding
from kanedge.data.splits import hold_out
from kanedge.data.validation import resolve_coding, shape_classes, validate_example
from kanedge.errors import InputError
from kanedge.io.photos import Photo, open_image, read_photo, upright_size
from kanedge.io.volumes.search import volume_files
from kanedge.metrics.segmentation import IGNORE
from kanedge.progress import say, tracked

_MOST_SAID = 20


@dataclass(frozen=True)
class Dataset:
    folder: Path
    classes: tuple[str, ...]
    named: bool
    """False where the set names no classes, and the names are our own plain ones."""
    coding: MaskCoding
    """How its mask files, if it has any, give classes."""
    examples: list[Example]
    format: str
    indices: dict[str, int]
    """The class of each name that its shapes, if it has any, may carry."""
    grouping: Grouping
    faults: tuple[Fault, ...] = ()
    notes: tuple[str, ...] = ()
    trained_on: int = 0
    """So many examples were taken out, because the model to be scored was trained on them."""
    flatters: bool = False
    """It was trained on all of them."""

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @property
    def left_out(self) -> int:
        """Files that cannot be used. They were named as the set was opened."""
        return len(self.faults)

    @property
    def why_empty(self) -> str:
        if not self.faults and volume_files(self.folder):
            return f"{self.folder} holds volumes and no images. Use a model such as ukan-se-3d."
        if not self.faults:
            return ". ".join([f"{self.folder}: no images found", *self.notes])
        more = f" (and {self.left_out - 1} more files cannot be used)" * (self.left_out > 1)
        return self.faults[0].message + more

    @property
    def scored_split(self) -> str | None:
        """val or test, where that is all it holds."""
        splits = {example.split for example in self.examples}
        return splits.pop() if splits in ({"val"}, {"test"}) else None

    def name_of(self, example: Example) -> str:
        return os.path.relpath(example.source, self.folder)

    @cached_property
    def _split(self) -> tuple[list[Example], list[Example]]:
        train = [example for example in self.examples if example.split in ("train", None)]
        val = [example for example in self.examples if example.split == "val"]
        return (train, val) if val else hold_out(train, self.read_mask)

    @property
    def train(self) -> list[Example]:
        return self._split[0]

    @property
    def val(self) -> list[Example]:
        return self._split[1]

    def read_mask(self, example: Example, size: Size | None = None) -> Mask:
        """In this set's class indices. `size` is the upright image's, where that is at hand."""
        if size is None:
            with open_image(example.image) as image:
                size = upright_size(image)
        if example.outlines:
            return example.outlines.draw(size, self.indices)
        return self.coding.read(example.masks, size)

    def read(self, example: Example, at_least: Size | None = None) -> tuple[Photo, Mask]:
        """The photo, perhaps reduced, and its mask at full size, in this set's class indices."""
        photo = read_photo(example.image, at_least)
        return photo, self.read_mask(example, photo.size)

    def named_like(self, classes: tuple[str, ...]) -> "Dataset":
        """A set with no names takes these, if they are as many."""
        if self.named or len(classes) != len(self.classes):
            return self
        return replace(self, classes=classes, named=True)


def assemble(listing: Listing, found: Labels, splits: Collection[str | None]) -> Dataset:
    """The sound examples of these splits, with the faults of the rest. It may have none."""
    drawn = any(example.outlines for example in found.examples)
    classes, named = shape_classes(found, listing) if drawn else (plain_names(2), False)
    indices = {name: index for index, name in enumerate(classes)} | {UNLABELLED: IGNORE}
    faults = [fault for fault in found.faults if fault.split in splits]
    examples, stats = [], MaskStats()
    # Duplicates are looked for by the audit, which alone takes train and test, and to hold out val.
    compared = "train" in splits and (
        "test" in splits or all(example.split != "val" for example in found.examples)
    )
    for e in tracked([e for e in found.examples if e.split in splits], f"reading {listing.folder}"):
        try:
            rgb = validate_example(e, indices, stats)
        except SizeMismatch as error:
            faults.append(Fault("size", e.source, str(error), e.split))
        except InputError as error:
            faults.append(Fault("broken", e.source, str(error), e.split))
        else:
            examples.append(replace(e, fingerprint=fingerprint(rgb)) if compared else e)
    coding = MaskCoding(len(classes))
    if examples and not drawn:
        listed = found.listed or find_class_list(listing)
        others = [e for e in found.examples if e.split not in (*splits, "test")]
        coding = resolve_coding(stats, listed, others, listing.folder)
        classes, named = listed.names if listed else plain_names(coding.classes), bool(listed)
    grouping = find_groups(found.examples, listing, classes) if examples else Grouping([])
    groups = dict(zip(found.examples, grouping.groups, strict=False))
    examples = [replace(example, group=groups.get(example)) for example in examples]
    return Dataset(
        listing.folder,
        classes,
        named,
        coding,
        examples,
        found.format,
        indices,
        grouping,
        tuple(faults),
        tuple(found.notes),
    )


def _open(listing: Listing, found: Labels, splits: Collection[str | None]) -> Dataset:
    for note in found.notes:
        say(note)
    unpaired = [f for f in found.faults if f.kind == "unpaired" and f.split in splits]
    if unpaired and found.format == mask_files.FORMAT:
        more = f" (and {len(unpaired) - 1} more unpaired files)" if len(unpaired) > 1 else ""
        raise InputError(
            f"{unpaired[0].message.rstrip('.')}{more}. Put NAME.png in a masks/ folder beside "
            "images/, NAME_mask.png beside the image, or your labelling tool's export."
        )
    dataset = assemble(listing, found, splits)
    if not dataset.examples:
        if found.examples and not dataset.faults:
            raise InputError(f"{listing.folder}: no images outside its test split")
        raise InputError(dataset.why_empty)
    for fault in dataset.faults[:_MOST_SAID]:
        say(f"Left out: {fault.message}")
    if dataset.left_out > _MOST_SAID:
        say(f"Left out: {dataset.left_out - _MOST_SAID} more, which `kanedge check` names")
    return dataset


def open_dataset(folder: Path) -> Dataset:
    """All but its test split."""
    listing = Listing(folder)
    return _open(listing, find_examples(listing), ("train", "val", None))


def open_boxed(folder: Path) -> Dataset:
    """With boxes read as filled rectangles. These are prompts, and never masks to train on."""
    listing = Listing(folder)
    return _open(listing, find_examples(listing, boxes=True), ("train", "val", None))


def open_scored(folder: Path) -> Dataset:
    """Its val split alone, or else its test split, or else all of it."""
    listing = Listing(folder)
    found = find_examples(listing)
    present = {e.split for e in found.examples} | {f.split for f in found.faults}
    split = next((split for split in ("val", "test") if split in present), None)
    return _open(listing, found, (split,) if split else ("train", None))


def open_held_out(folder: Path) -> Dataset:
    """What training on this folder validates on, alone."""
    dataset = open_dataset(folder)
    if not dataset.val:
        raise InputError(f"{folder}: too few different images to hold some out")
    return replace(dataset, examples=[replace(example, split="val") for example in dataset.val])
