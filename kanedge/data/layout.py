"""Finding which mask belongs to which image."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from kanedge.errors import InputError
from kanedge.files import list_files
from kanedge.runtime.photos import PHOTO_SUFFIXES, is_our_output

_IMAGE_FOLDERS = {"images", "image", "imgs", "img", "photos", "jpegimages"}
_MASK_FOLDERS = {"masks", "mask", "labels", "label", "gt", "annotations", "segmentationclass"}
_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_MASK_ENDING = re.compile(r"(.+)[_-](?:mask|gt|label)(?:_\d+)?")


@dataclass(frozen=True)
class Example:
    image: Path
    masks: tuple[Path, ...]
    """The label is their union."""


def _some(paths: list[Path]) -> str:
    return f"{paths[0]}" + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def is_mask(path: Path, folder: Path) -> bool:
    """Whether its name, or a folder between `folder` and it, marks it as one."""
    parents = (part.casefold() for part in path.relative_to(folder).parts[:-1])
    return bool(_MASK_ENDING.fullmatch(path.stem.casefold()) or _MASK_FOLDERS.intersection(parents))


def _sort_files(folder: Path) -> tuple[dict[Path, list[Path]], dict[Path, list[Path]]]:
    """Images and masks, by a key without the folder and ending that tell them apart."""
    images: dict[Path, list[Path]] = defaultdict(list)
    masks: dict[Path, list[Path]] = defaultdict(list)
    for path in list_files(folder, PHOTO_SUFFIXES):
        parents = [part.casefold() for part in path.relative_to(folder).parts[:-1]]
        if any(_SPLITS.get(part) == "test" for part in parents):
            continue
        key = Path(*(part for part in parents if part not in _IMAGE_FOLDERS | _MASK_FOLDERS))
        stem = path.stem.casefold()
        ending = _MASK_ENDING.fullmatch(stem)
        if is_mask(path, folder):
            masks[key / (ending[1] if ending else stem)].append(path)
        else:
            images[key / stem].append(path)
    for key, paths in images.items():
        pngs = [path for path in paths if path.suffix.lower() == ".png"]
        if key not in masks and len(paths) == 2 and len(pngs) == 1 and not is_our_output(pngs[0]):
            masks[key] = pngs
            paths.remove(pngs[0])
    return images, masks


def find_examples(folder: Path) -> list[Example]:
    """Pair the images below `folder`, but for a test split. Anything left over is an error."""
    images, masks = _sort_files(folder)
    if not images:
        raise InputError(f"{folder}: no images found")
    for paths in images.values():
        if len(paths) > 1:
            raise InputError(f"{paths[0]} and {paths[1]} would share one mask. Rename one of them.")
    if bare := [paths[0] for key, paths in images.items() if key not in masks]:
        raise InputError(
            f"no mask for {_some(bare)}. Put NAME.png in a masks/ folder beside images/, "
            "or NAME_mask.png beside the image."
        )
    if stray := [paths[0] for key, paths in masks.items() if key not in images]:
        raise InputError(f"no image for the mask {_some(stray)}")
    return [Example(paths[0], tuple(masks[key])) for key, paths in images.items()]


def split_of(example: Example, folder: Path) -> str | None:
    """train or val, where a folder on the way to the image is named so."""
    parents = example.image.relative_to(folder).parts[:-1]
    return next((_SPLITS[name] for part in parents if (name := part.casefold()) in _SPLITS), None)
