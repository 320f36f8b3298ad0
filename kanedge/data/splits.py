"""Holding out a validation set, with near-duplicates and groups kept on one side."""

from collections.abc import Callable, Sequence

import numpy as np

from kanedge.arrays import Array, Mask
from kanedge.data.duplicates import PRINT_SIZE, find_copies, fingerprint, join
from kanedge.data.example import Example
from kanedge.io.photos import read_photo

_VAL_SHARE = 0.15


def fingerprints(examples: Sequence[Example]) -> Array:
    return np.stack(
        [
            fingerprint(read_photo(e.image, PRINT_SIZE).rgb) if e.look is None else e.look
            for e in examples
        ]
    )


def held_out(examples: Sequence[Example], copies: Array) -> Array:
    """True for the examples of val, given a group number for their near-duplicates."""
    _, lowest, members = np.unique(copies, return_index=True, return_inverse=True)
    groups, firsts = lowest[members], dict[str, int]()
    mates = [firsts.setdefault(e.group, i) if e.group else i for i, e in enumerate(examples)]
    join(groups, np.arange(len(examples)), np.array(mates))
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
    prints = fingerprints(examples)
    copies = find_copies(prints, (lambda row: label(examples[row])) if label else None)
    held = held_out(examples, copies.likely)
    return (
        [e for e, out in zip(examples, held, strict=True) if not out],
        [e for e, out in zip(examples, held, strict=True) if out],
    )
