"""Masks as image files: beside their images, in a sibling folder, or as VOC lays them out."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from kanedge.data.example import Example, Fault, Labels
from kanedge.data.image_index import has_photo_ending
from kanedge.data.layout import mask_stem, split_named
from kanedge.data.listing import Listing
from kanedge.data.masks import looks_like_mask
from kanedge.errors import InputError
from kanedge.io.photos import is_our_output
from kanedge.io.text_files import folded

FORMAT = "masks"
_Files = dict[tuple[str, ...], list[Path]]
# What VOC exports hold beside the class masks: instances, and pictures to look at.
_VOC_EXTRAS = ("segmentationobject", "segmentationclassvisualization", "annotationsvisualization")


def _is_ours(path: Path) -> bool:
    with suppress(InputError):
        return is_our_output(path)
    return False


def _by_name(listing: Listing) -> tuple[_Files, _Files]:
    """Images and masks, by a key without the folder and ending that tell them apart."""
    images: _Files = defaultdict(list)
    masks: _Files = defaultdict(list)
    for path in listing.photos:
        place, stem = listing.place(path), folded(path.stem)
        if any(part.startswith(_VOC_EXTRAS) for part in place):
            continue
        if listing.is_label(path):
            stem = Path(stem).stem if has_photo_ending(stem) else stem  # As in a.jpg.png.
            masks[(*place, mask_stem(path) or stem)].append(path)
        else:
            images[(*place, stem)].append(path)
    for key, paths in images.items():
        pngs = [path for path in paths if path.suffix.lower() == ".png"]
        if key not in masks and len(paths) == 2 and len(pngs) == 1 and not _is_ours(pngs[0]):
            masks[key] = pngs
            paths.remove(pngs[0])
    return images, masks


def _one_folder_up(images: _Files, masks: _Files) -> _Files:
    """For images in a folder such as raw/ beside masks/. Its name is no part of their key."""
    moved: _Files = defaultdict(list)
    for (*place, stem), paths in images.items():
        own = [depth for depth, name in enumerate(place) if not split_named(name)][-1:]
        moved[(*(name for depth, name in enumerate(place) if depth not in own), stem)] += paths
    return moved if moved.keys() & masks.keys() else images


def _by_content(listing: Listing, files: _Files) -> tuple[_Files, _Files]:
    """For sibling folders whose names say nothing: the one of flat colours holds the masks."""
    folders = defaultdict(list)
    for paths in files.values():
        for path in paths:
            folders[path.parent].append(path)
    images: _Files = defaultdict(list)
    masks: _Files = defaultdict(list)
    for folder, paths in folders.items():
        side = masks if all(looks_like_mask(p) and not _is_ours(p) for p in paths[:3]) else images
        place = () if folder == listing.folder else listing.place(folder)
        for path in paths:
            side[(*place, listing.split_of(path) or "", folded(path.stem))].append(path)
    return (images, masks) if images.keys() & masks.keys() else (files, {})


def read(listing: Listing, may_guess: bool) -> Labels:
    images, masks = _by_name(listing)
    if may_guess and not masks:
        images, masks = _by_content(listing, images)
    elif may_guess and not images.keys() & masks.keys():
        images = _one_folder_up(images, masks)
    found = Labels(FORMAT)

    def unpaired(path: Path, message: str) -> None:
        found.faults.append(Fault("unpaired", path, message, listing.split_of(path)))

    for key, (image, *others) in images.items():
        if others:
            unpaired(image, f"{image} and {others[0]} would share one mask. Rename one of them.")
        elif key in masks:
            found.examples.append(Example(image, tuple(masks[key]), listing.split_of(image)))
        else:
            unpaired(image, f"no mask for {image}")
    for key, paths in masks.items():
        if key not in images:
            unpaired(paths[0], f"no image for the mask {paths[0]}")
    return found
