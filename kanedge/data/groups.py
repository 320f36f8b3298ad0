"""Which images show one plant, plot or patient: from groups.csv, or else from their names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kanedge.data.duplicates import join_by_key
from kanedge.data.example import Example
from kanedge.data.group_table import SUBJECTS, find_table, read_groups
from kanedge.data.listing import Listing
from kanedge.io.text_files import folded

_SUBJECT = re.compile(rf"(?<![a-z])({SUBJECTS})[ _#-]*0*(\d+)")
_RECORDING = re.compile(r"(?<![a-z])(video|clip)[ _-]?0*(\d+)")
_EXPORTED_COPY = re.compile(r"(.+)\.rf\.[0-9a-f]+")  # Roboflow's variants of one photo.
_CAMERA_WORDS = re.compile(r"(?:img|image|dsc[fn]?|dji|pxl|photo|pic|frame|scan|screenshot)?")
_KIND_WORDS = ("healthy", "normal", "benign", "malignant", "diseased")
_FEWEST_NUMBERED, _FEWEST_WORDED = 3, 5
_MOST_WORDS = 4

_Keys = list[str | None]


@dataclass(frozen=True)
class Grouping:
    groups: list[str | None]
    """One for each example, or none at all."""
    rule: str | None = None
    known: dict[Path, str] = field(default_factory=dict)
    """By image, the groups that are stated, and not guessed from a folder or a prefix."""


def _plausible(groups: list[str | None], classes: Sequence[str]) -> bool:
    """Enough groups to split by, and none that is named for a kind of image."""
    sizes = Counter(group for group in groups if group)
    numbered = all(re.search(r"\d", name) for name in sizes)
    kinds = [re.sub(r"[\W_]", "", word) for word in (*classes[1:], *_KIND_WORDS)]
    words = [re.sub(r"[\W_]", "", name) for name in sizes if not re.search(r"\d", name)]
    return (
        len(sizes) >= (_FEWEST_NUMBERED if numbered else _FEWEST_WORDED)
        and 1 < max(sizes.values()) <= 0.85 * len(groups)
        and not any(kind and kind in word for kind in kinds for word in words)
    )


def _start(folder: str, stem: str, count: int) -> str | None:
    words = re.findall(r"[^\W_]+", stem)
    start = "_".join(words[:count])
    if len(words) <= count or _CAMERA_WORDS.fullmatch(start) or _RECORDING.match(start):
        return None
    counter = start.rstrip("0123456789_")
    if counter and _CAMERA_WORDS.fullmatch(counter) and _RECORDING.search(stem):
        return None  # As in frame12_video3.
    return f"{folder}/{start}".lstrip("/")


def _numbered(pattern: re.Pattern[str], names: list[tuple[str, str]]) -> _Keys:
    matches = [pattern.search(f"{folder}/{stem}") for folder, stem in names]
    keys = [f"{match[1]} {match[2]}" if match else None for match in matches]
    return keys if len(set(keys) - {None}) > 1 else [None] * len(keys)


def _guess(names: list[tuple[str, str]], classes: Sequence[str]) -> tuple[str, _Keys]:
    if _plausible(folders := [folder or None for folder, _ in names], classes):
        return "folder", folders
    for count in range(1, _MOST_WORDS + 1):
        if _plausible(starts := [_start(folder, stem, count) for folder, stem in names], classes):
            return "the start of each name", starts
    return "", [None] * len(names)


def _without(keys: _Keys, better: _Keys) -> _Keys:
    """Only for the images that a better rule gave no key."""
    return [None if other else key for key, other in zip(keys, better, strict=True)]


def _joined(rules: dict[str, _Keys], known: dict[Path, str]) -> Grouping:
    """Images that share a key of any rule make one group, named by the first rule that has one."""
    rules = {rule: keys for rule, keys in rules.items() if any(keys)}
    if not rules:
        return Grouping([])
    numbers, names = np.arange(len(next(iter(rules.values())))), dict[int, str]()
    for keys in rules.values():
        join_by_key(numbers, keys)
    for keys in rules.values():
        for number, key in zip(numbers.tolist(), keys, strict=True):
            if key:
                names.setdefault(number, key)
    return Grouping([names.get(number) for number in numbers.tolist()], " and ".join(rules), known)


def _known(examples: Sequence[Example], keys: _Keys, copies: _Keys) -> dict[Path, str]:
    """Numbers that never recur within a split may only count its images."""
    photos = {
        (e.split, key, copy or e.source)
        for e, key, copy in zip(examples, keys, copies, strict=True)
        if key
    }
    if len(photos) == len({photo[:2] for photo in photos}):
        return {}
    return {e.source: key for e, key in zip(examples, keys, strict=True) if key}


def find_groups(examples: Sequence[Example], listing: Listing, classes: Sequence[str]) -> Grouping:
    names = [
        ("/".join(p for p in listing.place(e.source) if p != e.split), folded(e.source.stem))
        for e in examples
    ]
    copies = [match[1] if (match := _EXPORTED_COPY.fullmatch(stem)) else None for _, stem in names]
    table = find_table(listing)
    listed: _Keys = read_groups(table, examples, listing) if table else [None] * len(examples)
    subjects, (rule, guesses) = _numbered(_SUBJECT, names), _guess(names, classes)
    recordings = _without(_numbered(_RECORDING, names), subjects)
    # Where subjects are the rule, a folder is more likely a day, which would join them all.
    if 2 * subjects.count(None) < len(subjects):
        guesses = _without(guesses, subjects)
    # An image that was added after the table was written still stays with its patient.
    unlisted = set(_without(subjects, listed))
    rules = {
        table.name if table else "": listed,
        "the numbered subject in each name": [key if key in unlisted else None for key in subjects],
        rule: _without(guesses, listed),
        "the numbered video or clip": _without(_without(recordings, guesses), listed),
        "the photo that was exported": copies,
    }
    # Each patient or folder may have a clip 1 of its own.
    sure = [
        subject or (recording and " of ".join(filter(None, (recording, guess or folder))))
        for subject, recording, guess, (folder, _) in zip(
            subjects, recordings, guesses, names, strict=True
        )
    ]
    known = _known(examples, _without(sure, listed), copies)
    known |= {e.source: key for e, key in zip(examples, listed, strict=True) if key}
    return _joined(rules, known)
