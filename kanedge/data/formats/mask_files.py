"""Masks as image files: beside their images, in a sibling folder, or as VOC lays them out."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kanedge.data.class_list import find_class_list
from kanedge.data.example import Example, Fault, Labels
from kanedge.data.formats import cityscapes, class_folders
from kanedge.data.formats.class_folders import ByClass, Files
from kanedge.data.formats.foreign import LABEL_STUDIO_MASK
from kanedge.data.image_index import has_photo_ending
from kanedge.data.layout import mask_stem, role_named, split_named
from kanedge.data.listing import Listing
from kanedge.data.masks import looks_like_mask
from kanedge.errors import InputError
from kanedge.io.photos import is_our_output
from kanedge.io.text_files import folded

FORMAT = "masks"
# What VOC exports hold beside the class masks: instances, and pictures to look at.
_VOC_EXTRAS = ("segmentationobject", "segmentationclassvisualization", "annotationsvisualization")


def _is_ours(path: Path) -> bool:
    with suppress(InputError):
        return is_our_output(path)
    return False


def _by_name(listing: Listing) -> tuple[Files, Files]:
    """Images and masks, by a key without the folder and ending that tell them apart."""
    images: Files = defaultdict(list)
    masks: Files = defaultdict(list)
    for path in listing.photos:
        place, stem = listing.place(path), folded(path.stem)
        if any(part.startswith(_VOC_EXTRAS) for part in place) or LABEL_STUDIO_MASK.match(stem):
            continue
        if named := cityscapes.mask_named(stem):
            masks[(*place, named[0])].append(path)
        elif listing.is_label(path):
            stem = Path(stem).stem if has_photo_ending(stem) else stem  # As in a.jpg.png.
            masks[(*place, mask_stem(path) or stem)].append(path)
        else:
            images[(*place, stem.removesuffix(cityscapes.IMAGE_ENDING))].append(path)
    for *folders, stem in masks.keys() - images.keys():
        if stem.endswith(("_l", "_p")) and (key := (*folders, stem[:-2])) in images:  # CamVid's.
            masks.setdefault(key, masks.pop((*folders, stem)))
    for key, paths in images.items():
        pngs = [path for path in paths if path.suffix.lower() == ".png"]
        if key not in masks and len(paths) == 2 and len(pngs) == 1 and not _is_ours(pngs[0]):
            masks[key] = pngs
            paths.remove(pngs[0])
    return images, masks


def _one_folder_up(images: Files, masks: Files) -> Files:
    """For images in a folder such as raw/ beside masks/. Its name is no part of their key."""
    moved: Files = defaultdict(list)
    for (*place, stem), paths in images.items():
        own = [depth for depth, name in enumerate(place) if not split_named(name)][-1:]
        moved[(*(name for depth, name in enumerate(place) if depth not in own), stem)] += paths
    return moved if moved.keys() & masks.keys() else images


def _by_content(listing: Listing, files: Files) -> tuple[Files, Files]:
    """For sibling folders whose names say nothing: the one of flat colours holds the masks."""
    folders = defaultdict(list)
    for paths in files.values():
        for path in paths:
            folders[path.parent].append(path)
    images: Files = defaultdict(list)
    masks: Files = defaultdict(list)
    for folder, paths in folders.items():
        side = masks if all(looks_like_mask(p) and not _is_ours(p) for p in paths[:3]) else images
        place = () if folder == listing.folder else listing.place(folder)
        for path in paths:
            side[(*place, listing.split_of(path) or "", folded(path.stem))].append(path)
    return (images, masks) if images.keys() & masks.keys() else (files, {})


def _paired(listing: Listing, images: Files, masks: Files) -> Labels:
    found = Labels(FORMAT)

    def unpaired(path: Path, message: str) -> None:
        found.faults.append(Fault("unpaired", path, message, listing.split_of(path)))

    for key, paths in images.items():
        image, *others = sorted(paths, key=lambda path: role_named(path.parent.name) != "image")
        if others and role_named(others[0].parent.name) == role_named(image.parent.name):
            unpaired(image, f"{image} and {others[0]} would share one mask. Rename one of them.")
            continue
        for other in others:  # One that is not under images/ is the stray.
            unpaired(other, f"{other} and {image} would share one mask. Rename one of them.")
        if masks.get(key):
            found.examples.append(Example(image, tuple(masks[key]), listing.split_of(image)))
        else:
            unpaired(image, f"no mask for {image}")
    for key, paths in masks.items():
        if key not in images and paths:
            unpaired(paths[0], f"no image for the mask {paths[0]}")
    return found


def _as_cityscapes(listing: Listing, images: Files, masks: Files) -> Labels:
    listed = find_class_list(listing)
    by_colour = bool(listed and any(len(set(colour)) > 1 for colour in listed.colours or ()))
    masks = {key: cityscapes.best_mask(paths, by_colour) for key, paths in masks.items()}
    found = replace(_paired(listing, images, masks), format=cityscapes.FORMAT)
    # The masks of its test split are blanks.
    telling = [e.masks[0] for e in sorted(found.examples, key=lambda e: e.split == "test")]
    found.listed = None if listed or not telling else cityscapes.own_classes(telling)
    return found


def _layered(listing: Listing, images: Files, layered: ByClass, left: Files) -> Labels:
    found = class_folders.read(listing, images, layered)
    bare = {key: paths for key, paths in images.items() if key not in layered}
    found.faults += _paired(listing, bare, left).faults
    return found


def _as_class_folders(listing: Listing, images: Files, masks: Files) -> Labels | None:
    """None unless that pairs more images than plain names do."""
    strays = {key: paths for key, paths in masks.items() if key not in images}
    if len(layered := class_folders.by_class(images, strays)) <= len(masks) - len(strays):
        return None
    used = {path for own in layered.values() for _, path in own}
    left = {key: paths for key, paths in strays.items() if paths[0] not in used}
    if class_folders.are_batches(listing, layered):
        plain = {key: [path for _, path in own] for key, own in layered.items()}
        return _paired(listing, images, left | plain)
    return _layered(listing, images, layered, left)


def read(listing: Listing, may_guess: bool) -> Labels:
    images, masks = _by_name(listing)
    if any(cityscapes.mask_named(folded(paths[0].stem)) for paths in masks.values()):
        return _as_cityscapes(listing, images, masks)
    if found := _as_class_folders(listing, images, masks):
        return found
    if may_guess and not masks:
        images, masks = _by_content(listing, images)
        left = {key: paths for key, paths in masks.items() if key not in images}
        if layered := class_folders.by_sibling({k: masks[k] for k in masks if k not in left}):
            return _layered(listing, images, layered, left)
    elif may_guess and not images.keys() & masks.keys():
        images = _one_folder_up(images, masks)
    return _paired(listing, images, masks)
