"""What the name of a folder or file says: which split, and image or label."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path

from kanedge.io.text_files import folded

_ROLES = {
    **dict.fromkeys(["images", "image", "imgs", "img", "photos", "jpegimages"], "image"),
    **dict.fromkeys(["masks", "mask", "labels", "label", "gt", "groundtruth"], "label"),
    **dict.fromkeys(["annotations", "annotation", "ann", "anns", "segmentationclass"], "label"),
    "annot": "label",
}
_ROLE_FOLDERS = {
    "image": re.compile(r"(leftimg8bit|imgsfine)(_\w+)?|701_stillsraw_full"),
    "label": re.compile(r"gt(fine|coarse)(_\w+)?|labeledapproved_full"),
}
"""Those of Cityscapes and CamVid."""
_ANNOT = re.compile(r"(.+?)[_-]?annot")
"""CamVid keeps the masks of NAME/ in NAMEannot/."""
_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_FILLERS = ("dir", "data", "dataset", "set", "split", "list", "files", "ids")
_KNOWN_WORD = re.compile("|".join(sorted([*_ROLES, *_SPLITS, *_FILLERS], key=len, reverse=True)))
_MASK_ENDING = re.compile(r"(.+)[_-](?:mask|gt|label|segmentation)(?:_\d+)?")


def _words(name: str) -> list[str]:
    return re.split(r"[ _.-]+", re.sub(r"(?<=[a-z])20\d\d$", "", name.casefold()))


def _only_split(words: Iterable[str]) -> str | None:
    splits = {_SPLITS[word] for word in words if word in _SPLITS}
    return splits.pop() if len(splits) == 1 else None


@lru_cache(4096)
def _known_words(name: str) -> list[str]:
    """The words of a name such as masks, val2017 or TestSet. Empty if it has any other."""
    letters = "".join(_words(name))
    words = _KNOWN_WORD.findall(letters)
    return words if "".join(words) == letters else []


@lru_cache(4096)
def role_named(name: str) -> str | None:
    """image or label: what a folder of this name holds."""
    own = [role for role, folders in _ROLE_FOLDERS.items() if folders.fullmatch(name.casefold())]
    own += ["label"] * bool(_ANNOT.fullmatch(name.casefold()))
    return max(
        (*own, *(_ROLES[word] for word in _known_words(name) if word in _ROLES)), default=None
    )


def split_named(name: str) -> str | None:
    """The split that a folder, or a list of images, of this name holds."""
    return _only_split(_known_words(name))


def split_mentioned(stem: str) -> str | None:
    """The one split among the words of a name such as instances_val2017."""
    return split_named(stem) or _only_split(_words(stem))


def plain_folders(names: Iterable[str], people: Collection[str] = ()) -> tuple[str, ...]:
    """Without those that only tell images from labels, and with one name for each split."""
    names = (annot[1] if (annot := _ANNOT.fullmatch(n.casefold())) else n for n in names)
    kept = (n for n in names if split_named(n) or not role_named(n) or n.casefold() in people)
    return tuple(split_named(name) or folded(name) for name in kept)


def sibling_splits(siblings: Iterable[str]) -> dict[str, str]:
    """The splits of folders whose names differ in nothing else: leaves_train and leaves_test."""
    alike: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for name in siblings:
        if split := split_mentioned(name):
            alike[tuple(word for word in _words(name) if word not in _SPLITS)][name] = split
    twins = (splits for splits in alike.values() if len(set(splits.values())) > 1)
    return {name: split for splits in twins for name, split in splits.items()}


def mask_stem(path: Path) -> str | None:
    """The image's stem, where the name has an ending such as _mask."""
    ending = _MASK_ENDING.fullmatch(folded(path.stem))
    return ending[1] if ending else None
