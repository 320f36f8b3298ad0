"""Splits that a set declares: in YOLO's data.yaml, or as lists of images such as val.txt."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from kanedge.data.example import Fault, Labels, first_and_count
from kanedge.data.formats.yolo_settings import Settings
from kanedge.data.image_index import ImageIndex, is_heading
from kanedge.data.layout import split_named
from kanedge.data.listing import Listing
from kanedge.errors import InputError
from kanedge.io.photos import PHOTO_SUFFIXES
from kanedge.io.text_files import read_lines, read_table

_WHOLE = "all"
"""In place of a split, for a list that names a whole set."""
_WHOLE_LISTS = ("default", "trainval")
_LIST_FOLDERS = ("splits", "split", "lists", "imagesets")
_AFTER_IMAGE_NAME = re.compile(
    "(" + "|".join(map(re.escape, PHOTO_SUFFIXES)) + r""")["']?[\s,;].*""", re.IGNORECASE
)


@dataclass(frozen=True)
class _Claim:
    """The images that one list, or one entry of data.yaml, puts in a split."""

    split: str
    images: set[Path]
    lost: str | None = None
    """The first place where it names something that cannot be found."""


def _entries(path: Path, index: ImageIndex) -> list[tuple[int, str]]:
    """Each image as it was written, without the quotes around it or the mask or class after it."""
    if path.suffix.lower() == ".csv":
        column = index.column(rows := read_table(path), path.parent.resolve())
        return [(number, cells[column]) for number, cells in rows if cells[column]]
    return [(n, _AFTER_IMAGE_NAME.sub(r"\1", line).strip("\"'")) for n, line in read_lines(path)]


def _from_list(path: Path, split: str, listing: Listing, index: ImageIndex) -> _Claim:
    images, home = set[Path](), path.parent.resolve()
    lost = None if not (entries := _entries(path, index)) else str(path)
    unmatched = []
    for place, (number, written) in enumerate(entries):
        meant = index.named(written, home)[1]
        meant = {image for image in meant if listing.split_of(image) == split} or meant
        meant = meant & index.labelled or meant
        if split in ("val", "test") and len(candidates := sorted(meant & index.labelled)) > 1:
            raise InputError(
                f"{path} lists {written}, which may be {candidates[0]} or {candidates[1]}. "
                "Write its folder too."
            )
        if not meant and not written.startswith("#") and (place or not is_heading(written)):
            unmatched.append(f"{path}, line {number}: {written}")
        images |= meant
    return _Claim(split, images, next(iter(unmatched), None) if images else lost)


def _candidate_paths(entry: str, root: str, homes: list[Path], listing: Listing) -> Iterator[Path]:
    """Where an entry may point: as written, and then without its leading folders."""
    written = PureWindowsPath(entry)
    whole = PureWindowsPath(root) / written
    parts = [part for part in whole.parts[bool(whole.anchor) :] if part != ".."]
    # The tail `images` alone could be any split's.
    tails = [parts[i:] for i in range(len(parts)) if listing.plain(parts[i:]) or not i]
    for way in (whole.as_posix(), written.as_posix(), *map("/".join, tails)):
        yield from (home / way for home in homes)


def _from_yaml(
    path: Path, settings: dict[str, Any], listing: Listing, index: ImageIndex
) -> Iterator[_Claim]:
    homes, root = [path.parent.resolve(), listing.folder.resolve()], str(settings.get("path", ""))
    for key, entries in settings.items():
        if not (split := split_named(key)):
            continue
        for entry in filter(None, entries if isinstance(entries, list) else [entries]):
            if not isinstance(entry, str):
                raise InputError(f"{path}: {key} must be a folder, a .txt file or a list of them")
            places = list(_candidate_paths(entry, root, homes, listing))
            present = [place for place in places if os.path.exists(place)]
            if present and entry.lower().endswith(".txt"):
                claim = _from_list(present[0], split, listing, index)
            else:
                held = next(filter(None, map(index.below, places)), set[Path]())
                lost = None if held or present else f"{path}: '{key}: {entry}'"
                claim = _Claim(split, held, lost)
            if claim.images or entries != settings.get("train"):
                yield claim


def _lists(listing: Listing, task: str, autosplit: bool) -> list[tuple[str, Path]]:
    lists, folders = [], (task, *_LIST_FOLDERS)
    for path in listing.ending(".txt", ".csv"):
        name = path.stem.lower().removesuffix(".txt").removeprefix("autosplit_" * autosplit)
        placed = path.parent == listing.folder or path.parent.name.casefold() in folders
        split = _WHOLE if name in _WHOLE_LISTS else split_named(name)
        if placed and split and not listing.images_for(path):
            lists.append((split, path))
    return lists


def _resolve(claims: list[_Claim], found: Labels, listing: Listing) -> dict[Path, str]:
    """An image in two splits is kept from training, unless val only repeats train."""
    train, val, test = (
        {image for claim in claims if claim.split == split for image in claim.images}
        for split in ("train", "val", "test")
    )
    if train and train <= test:
        raise InputError(f"{listing.folder}: its test split holds every image of its train split")
    if train and train <= val | test:
        found.notes.append("The val split repeats the train split, so those images are not val")
        val -= train
    splits = dict.fromkeys(train, "train") | dict.fromkeys(test, "test") | dict.fromkeys(val, "val")
    for claim in (claim for claim in claims if claim.lost and claim.split in ("val", "test")):
        # Only a list that draws on train/ can have meant another of that folder's images.
        open_to_doubt = {None, *map(listing.split_of, claim.images)} & {None, "train"}
        for example in found.examples:
            if example.split in open_to_doubt and example.source not in splits:
                raise InputError(
                    f"{claim.lost} matches no image, so it is unclear whether {example.source} "
                    "may be trained on. Correct or remove it."
                )
    return splits


def _drop_strays(claims: list[_Claim], found: Labels, listing: Listing) -> None:
    """The set is what its lists say. Folders that they take nothing from are no part of it."""
    listed = {image for claim in claims for image in claim.images}
    if not listed or any(claim.lost and not claim.images for claim in claims):
        return  # An entry that matches nothing may be a misspelling of any folder.
    spoken: set[str | None] = {claim.split for claim in claims if claim.images}
    if spoken & {"train", _WHOLE}:
        spoken |= {"train", None}
    folders = {image.parent for image in listed}
    # A split that no list speaks of is still known by its folders.
    kept = [e for e in found.examples if e.source.parent in folders or e.split not in spoken]
    folders |= {path.parent for e in kept for path in (e.source, *e.masks)}
    dropped = [e for e in found.examples if e.source.parent not in folders]
    their_labels = {path.parent for e in dropped for path in e.masks}

    def is_photo(path: Path) -> bool:
        return path.suffix.lower() in PHOTO_SUFFIXES and not listing.is_label(path)

    def is_stray(fault: Fault) -> bool:
        folder = fault.path.parent
        return folder not in folders and (is_photo(fault.path) or folder in their_labels)

    if strays := [e.source for e in dropped] + [f.path for f in found.faults if is_stray(f)]:
        found.notes.append(f"Passed over, in folders that no list names: {first_and_count(strays)}")
    found.examples = [e for e in found.examples if e.source.parent in folders]
    found.faults = [fault for fault in found.faults if not is_stray(fault)]
    # Beside listed images, one with no label is neither a fault nor, for YOLO, a healthy example.
    bare = [(e.source, e.split) for e in found.examples if not e.masks]
    bare += [(f.path, f.split) for f in found.faults if f.kind == "unpaired" and is_photo(f.path)]
    if unlisted := {path: None for path, split in bare if split in spoken and path not in listed}:
        found.notes.append(
            f"Passed over, unlabelled and in no list: {first_and_count([*unlisted])}"
        )
        found.examples = [e for e in found.examples if e.source not in unlisted]
        found.faults = [fault for fault in found.faults if fault.path not in unlisted]


def listed_splits(found: Labels, listing: Listing) -> dict[Path, str]:
    """The split of each example that a list names, for a set that has only plain lists."""
    index = ImageIndex(listing, (example.source for example in found.examples))
    claims = [_from_list(path, split, listing, index) for split, path in _lists(listing, "", False)]
    return _resolve(claims, found, listing)


def apply_splits(found: Labels, listing: Listing, settings: Settings | None, task: str) -> None:
    """`task` is the folder of VOC's ImageSets to read. VOC's images in no list need no label."""
    lists = _lists(listing, task, autosplit=not (settings and settings[1].get("val")))
    if not lists and not settings:
        return
    index = ImageIndex(listing, (example.source for example in found.examples))
    claims = [_from_list(path, split, listing, index) for split, path in lists]
    claims += _from_yaml(*settings, listing, index) if settings else []
    _drop_strays(claims, found, listing)
    splits = _resolve(claims, found, listing)
    whole = {image for claim in claims if claim.split == _WHOLE for image in claim.images}

    def split_of(path: Path, own: str | None) -> str | None:
        """A folder named val or test is never overruled."""
        return own if own in ("val", "test") else splits.get(path, own)

    def placed(fault: Fault) -> Fault:
        image = next(iter(listing.images_for(fault.path)), fault.path)
        source = fault.path if fault.path in splits else image
        return replace(fault, split=split_of(source, fault.split))

    def matters(fault: Fault) -> bool:
        in_voc = (splits or whole) and fault.path.parent.name.casefold() == "jpegimages"
        return not in_voc or fault.path in whole or splits.get(fault.path) in ("train", "val")

    found.examples = [replace(e, split=split_of(e.source, e.split)) for e in found.examples]
    found.faults = [placed(fault) for fault in found.faults if matters(fault)]
