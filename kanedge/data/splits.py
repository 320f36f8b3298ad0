"""Holding out a validation set, with near-duplicates and groups kept on one side."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from kanedge.arrays import Array, Mask
from kanedge.data.duplicates import THUMB_SIZE, find_duplicates, fingerprint, join_by_key
from kanedge.data.example import Example
from kanedge.io.photos import read_photo

_VAL_SHARE = 0.15


def fingerprints(examples: Sequence[Example]) -> Array:
    def compute(example: Example) -> Array:
        return fingerprint(read_photo(example.image, THUMB_SIZE).rgb)

    return np.stack([compute(e) if e.fingerprint is None else e.fingerprint for e in examples])


def held_out(examples: Sequence[Example], copies: Array) -> Array:
    """True for the examples of val, given a group number for their near-duplicates."""
    _, lowest, members = np.unique(copies, return_index=True, return_inverse=True)
    join_by_key(groups := lowest[members], (example.group for example in examples))
    numbers, sizes = np.unique(groups, return_counts=True)
    wanted = room = max(1, round(_VAL_SHARE * len(examples)))
    chosen = np.zeros(len(numbers), bool)
    for index in np.random.default_rng(0).permutation(len(numbers)):
        if sizes[index] <= room and len(numbers) > 1:
            chosen[index] = True
            room -= sizes[index]
    if room > wanted / 2 and (~chosen).sum() > 1:  # Every group that is left is too large.
        chosen[np.where(chosen, len(examples), sizes).argmin()] = True
    return np.isin(groups, numbers[chosen])


def hold_out(
    examples: list[Example], label: Callable[[Example], Mask] | None = None
) -> tuple[list[Example], list[Example]]:
    """Train and val. The same files always split the same way, whatever the training seed.

    Given `label`, which reads a mask, a fixed camera's frames are not all taken for one photo.
    """
    if not examples:
        return [], []
    read_mask = (lambda row: label(examples[row])) if label else None
    held = held_out(examples, find_duplicates(fingerprints(examples), read_mask).likely)
    return list(compress(examples, ~held)), list(compress(examples, held))
