"""Per-image statistics of a data set, gathered in one pass."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from kanedge.arrays import Array
from kanedge.data.duplicates import Duplicates, find_duplicates
from kanedge.data.splits import fingerprints, held_out
from kanedge.progress import tracked
from kanedge.tasks.images.dataset import Dataset


@dataclass(frozen=True)
class ClassBalance:
    share_pct: float
    """The share of an image that the class covers, on average."""
    images: dict[str, int]
    """How many images of each split hold the class."""


@dataclass(frozen=True)
class SetStats:
    """Each field has a row for each of the set's examples."""

    splits: list[str]
    shares: Array
    """(examples, classes): the part of the image that each class covers."""
    duplicates: Duplicates
    automatic: bool
    """The set has no val split, so one was held out as training would."""

    @property
    def sizes(self) -> dict[str, int]:
        counts = Counter(self.splits)
        return {split: counts[split] for split in ("train", "val", "test") if counts[split]}

    def balance(self, classes: Sequence[str]) -> dict[str, ClassBalance]:
        splits = np.array(self.splits)
        held = {split: (self.shares[splits == split] > 0).sum(0) for split in self.sizes}
        return {
            name: ClassBalance(
                100 * float(self.shares[:, index].mean()),
                {split: int(counts[index]) for split, counts in held.items()},
            )
            for index, name in enumerate(classes)
        }

    def across_splits(self, keys: Iterable[Hashable | None]) -> list[list[int]]:
        """For each key found in several splits, its rows: one from each split comes first."""
        rows = defaultdict(list)
        for row, key in enumerate(keys):
            if key is not None:
                rows[key].append(row)
        found = []
        for members in rows.values():
            firsts = sorted({self.splits[row]: row for row in reversed(members)}.values())
            if len(firsts) > 1:
                found.append(firsts + [row for row in members if row not in firsts])
        return found


def gather_stats(dataset: Dataset) -> SetStats:
    examples, classes = dataset.examples, len(dataset.classes)
    features = fingerprints(examples)
    shares = np.empty((len(examples), classes), np.float32)
    for row, example in enumerate(tracked(examples, "auditing")):
        mask = dataset.read_mask(example)
        shares[row] = cv2.calcHist([mask], [0], None, [classes], [0, classes]).ravel() / mask.size
    splits = [example.split or "train" for example in examples]
    duplicates = find_duplicates(features, lambda row: dataset.read_mask(examples[row]))
    automatic = "train" in splits and "val" not in splits
    if automatic:
        rows = [row for row, split in enumerate(splits) if split == "train"]
        own, pool = duplicates, [examples[row] for row in rows]
        if len(pool) < len(examples):  # Training never sees the test split.
            own = find_duplicates(features[rows], lambda row: dataset.read_mask(pool[row]))
        for row in np.array(rows)[held_out(pool, own.likely)]:
            splits[row] = "val"
    return SetStats(splits, shares, duplicates, automatic)
