"""Near-duplicate detection by perceptual fingerprints, in about linear time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from kanedge.arrays import Array, Mask, Rgb

THUMB_SIZE = (24, 24)
ALIKE, SAME = 0.97, 0.9995
_PAIRS_COMPARED, _FEWEST_PAIRS = 40, 8
_ALL_PAIRS_UP_TO, _BLOCK, _SORTINGS, _HASH_BITS = 1024, 128, 24, 24


def fingerprint(rgb: Rgb) -> Array:
    """A unit vector of coarse detail. The dot product of two is near 1 for near-duplicates."""
    small = cv2.resize(rgb, THUMB_SIZE, interpolation=cv2.INTER_AREA).mean(2, dtype=np.float32)
    detail = (small - cv2.blur(small, (5, 5))).ravel()
    return detail / max(float(np.linalg.norm(detail)), 1e-6)


def join(groups: Array, first: Array, second: Array) -> None:
    """Merge the groups of each pair, in place. A group's number is its lowest member."""
    while (apart := groups[first] != groups[second]).any():
        first, second = first[apart], second[apart]
        ends = groups[first], groups[second]
        np.minimum.at(groups, np.maximum(*ends), np.minimum(*ends))
        while not np.array_equal(roots := groups[groups], groups):
            groups[:] = roots


def join_by_key(groups: Array, keys: Iterable[str | None]) -> None:
    """Merge the groups of rows that have the same key, in place."""
    firsts: dict[str, int] = {}
    mates = [firsts.setdefault(key, row) if key else row for row, key in enumerate(keys)]
    join(groups, np.arange(len(groups)), np.array(mates))


def _candidate_blocks(features: Array) -> Iterator[list[Array]]:
    """Locality-sensitive hashing: partitions of the rows, in some of which similar rows meet.

    Similar rows fall on the same side of most random planes, so sorting by side groups them.
    """
    if len(features) <= _ALL_PAIRS_UP_TO:
        yield [np.arange(len(features))]
        return
    rng = np.random.default_rng(0)
    for _ in range(_SORTINGS):
        heights = features @ rng.standard_normal((features.shape[1], _HASH_BITS), np.float32)
        order = np.lexsort((heights > np.median(heights, 0)).T)
        yield np.array_split(order, len(order) // _BLOCK)


def duplicate_groups(features: Array, threshold: float = ALIKE) -> Array:
    """A group number for each row of (images, features)."""
    groups = np.arange(len(features))
    for blocks in _candidate_blocks(features):
        pairs = []
        for rows in blocks:
            block, own = features[rows], groups[rows]
            pairs.append(rows[np.argwhere((block @ block.T > threshold) & (own[:, None] < own))])
        join(groups, *np.concatenate(pairs).T)
    return groups


def _canonical_pose(features: Array) -> Array:
    """Each one flipped and rotated to a pose that its flipped and rotated copies share."""
    side = THUMB_SIZE[0]
    posed, ramp = features.reshape(-1, side, side).copy(), np.arange(side) - (side - 1) / 2
    for square in posed:
        down, across = (square**2).sum(1) @ ramp, (square**2).sum(0) @ ramp
        flipped = square[:: 1 if down > 0 else -1, :: 1 if across > 0 else -1]
        square[:] = (flipped if abs(down) > abs(across) else flipped.T).copy()
    return posed.reshape(features.shape)


def _groups_any_pose(features: Array, threshold: float) -> Array:
    groups = duplicate_groups(features, threshold)
    join(groups, np.arange(len(features)), duplicate_groups(_canonical_pose(features), threshold))
    return groups


def _mask_vector(mask: Mask) -> Array:
    cover = cv2.resize((mask > 0).astype(np.float32), THUMB_SIZE, interpolation=cv2.INTER_AREA)
    return cover.ravel() / max(float(np.linalg.norm(cover)), 1e-9)


def _is_fixed_view(features: Array, groups: Array, label: Callable[[int], Mask]) -> bool:
    """Most images look like another, and yet their labels lie elsewhere."""
    linked = np.flatnonzero(np.bincount(groups)[groups] > 1)
    if len(linked) <= len(features) / 2:
        return False
    rng, agreement = np.random.default_rng(0), []
    for row in rng.permutation(linked)[:_PAIRS_COMPARED]:
        if len(others := np.setdiff1d(np.flatnonzero(features @ features[row] > ALIKE), row)):
            first, second = _mask_vector(label(row)), _mask_vector(label(rng.choice(others)))
            agreement += [first @ second] if first.any() or second.any() else []
    return len(agreement) >= _FEWEST_PAIRS and bool(np.median(agreement) < 0.5)


@dataclass(frozen=True)
class Duplicates:
    """Group numbers, a row for each image."""

    certain: Array
    likely: Array
    """As `certain`, but with a fixed camera it also joins similar images whose labels match."""
    fixed_view: bool = False


def find_duplicates(features: Array, label: Callable[[int], Mask] | None = None) -> Duplicates:
    """Near-duplicates among `fingerprint`s, also flipped or rotated. `label` reads a row's mask.

    A fixed camera makes different parts look alike, and only their labels tell them apart.
    """
    groups = _groups_any_pose(features, ALIKE)
    if label is None or not _is_fixed_view(features, groups, label):
        return Duplicates(groups, groups)
    both = np.hstack([features, [_mask_vector(label(row)) for row in range(len(features))]])
    certain, likely = _groups_any_pose(features, SAME), duplicate_groups(both, 2 * ALIKE)
    join(likely, np.arange(len(features)), certain)
    return Duplicates(certain, likely, fixed_view=True)
