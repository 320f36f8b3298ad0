"""Holding out a validation set, with near-duplicate photos kept on one side."""

import cv2
import numpy as np

from kanedge.arrays import Array, Rgb
from kanedge.data.layout import Example
from kanedge.runtime.photos import read_photo

_SIDE = 24
_ALIKE = 0.97
_VAL_SHARE = 0.15


def fingerprint(rgb: Rgb) -> Array:
    """A unit vector of coarse detail. The dot product of two is near 1 for near-duplicates."""
    small = cv2.resize(rgb, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).mean(2, dtype=np.float32)
    detail = (small - cv2.blur(small, (5, 5))).ravel()
    return detail / max(float(np.linalg.norm(detail)), 1e-6)


def duplicate_groups(prints: Array) -> Array:
    """A group number for each row of (images, features)."""
    groups = np.arange(len(prints))
    for start in range(0, len(prints), 256):
        alike = prints[start : start + 256] @ prints.T > _ALIKE
        for row in alike[alike.sum(1) > 1]:
            joined = np.unique(groups[row])
            if len(joined) > 1:
                groups[np.isin(groups, joined)] = joined[0]
    return groups


def hold_out(examples: list[Example]) -> tuple[list[Example], list[Example]]:
    """Train and val. The same files always split the same way, whatever the training seed."""
    prints = [fingerprint(read_photo(e.image, (_SIDE, _SIDE)).rgb) for e in examples]
    groups = duplicate_groups(np.stack(prints))
    numbers, sizes = np.unique(groups, return_counts=True)
    room, chosen = max(1, round(_VAL_SHARE * len(examples))), []
    for index in np.random.default_rng(0).permutation(len(numbers)):
        if sizes[index] <= room and len(numbers) > 1:
            chosen.append(numbers[index])
            room -= sizes[index]
    held = np.isin(groups, chosen)
    return (
        [e for e, out in zip(examples, held, strict=True) if not out],
        [e for e, out in zip(examples, held, strict=True) if out],
    )
