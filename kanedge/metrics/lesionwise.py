"""BraTS's regions, and its lesion-wise Dice and HD95, by the rules of its glioma challenges."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from kanedge.arrays import Array, Mask, bounds
from kanedge.metrics.surfaces import surface_hd95

_TISSUES = {
    "NETC": r"netc?|ncr( net)?|necro(sis|tic( tumou?r)?( core)?)|non ?enhancing( tumou?r)?( core)?",
    "SNFH": r"snfh|ed|(peritumou?ral )?o?edema",
    "ET": r"et|enhancing( tumou?r| tissue)?",
    "RC": r"rc|resection( cavity)?",
}
_GROWTH = ndimage.generate_binary_structure(3, 2)
_TOUCHING = ndimage.generate_binary_structure(3, 3)


@dataclass(frozen=True)
class TumourRegion:
    tissues: tuple[str, ...]
    reach: int
    """Voxels of dilation. Pieces that it joins are one lesion, and it finds a lesion's match."""
    smallest_mm3: float
    """A true lesion of this volume or less is not scored."""
    joined_by: tuple[str, ...] = ()
    """Its lesions that touch one lesion of these tissues are one."""


@dataclass(frozen=True)
class Rules:
    name: str
    regions: dict[str, TumourRegion]
    penalty_mm: float
    """The HD95 of a missed or spurious lesion: the diagonal of that year's volumes."""
    tidies: bool
    """Whether predicted pieces are joined as true ones are, and the smallest dropped."""


_WHOLE, _CORE = ("NETC", "SNFH", "ET"), ("NETC", "ET")
BRATS_2023 = Rules(
    "BraTS 2023",
    {
        "ET": TumourRegion(("ET",), 3, 50),
        "TC": TumourRegion(_CORE, 3, 50),
        "WT": TumourRegion(_WHOLE, 3, 50),
    },
    374,
    tidies=False,
)
BRATS_2024 = Rules(
    "BraTS 2024",
    {
        "ET": TumourRegion(("ET",), 3, 10, ("NETC", "RC")),
        "NETC": TumourRegion(("NETC",), 5, 20, ("ET", "RC")),
        "RC": TumourRegion(("RC",), 5, 20, ("ET", "NETC")),
        "SNFH": TumourRegion(("SNFH",), 3, 20, ("ET", "RC", "NETC")),
        "TC": TumourRegion(_CORE, 3, 20),
        "WT": TumourRegion(_WHOLE, 3, 20),
    },
    337,
    tidies=True,
)


@dataclass(frozen=True)
class RegionScore:
    """Dice is in percent. A region that neither mask holds scores 100 and 0 mm."""

    lesion_dice: float
    lesion_hd95_mm: float | None
    dice: float
    hd95_mm: float | None
    found: int
    missed: int
    spurious: int


def tissue_indices(classes: Sequence[str]) -> dict[str, int]:
    """By the classes' names alone. Empty unless they are exactly a glioma's tissues."""
    words = [re.sub(r"[\W_]+", " ", name.casefold()) for name in classes]
    found = {
        tissue: index
        for index, name in enumerate(words)
        for tissue, pattern in _TISSUES.items()
        if re.fullmatch(pattern, name)
    }
    others = [name for name in words[1:] if name not in ("unused", "empty")]
    return found if found.keys() >= set(_WHOLE) and len(found) == len(others) else {}


def rules_for(classes: Sequence[str]) -> Rules | None:
    tissues = tissue_indices(classes)
    return None if not tissues else BRATS_2024 if "RC" in tissues else BRATS_2023


def _grown(region: Array, reach: int) -> Array:
    grown = np.zeros_like(region)
    if region.any():
        box = bounds(region, reach)
        grown[box] = ndimage.binary_dilation(region[box], _GROWTH, reach) if reach else region[box]
    return grown


def _around(boxes: Sequence[Sequence[slice]], margin: int) -> tuple[slice, ...]:
    return tuple(
        slice(max(0, min(s.start for s in spans) - margin), max(s.stop for s in spans) + margin)
        for spans in zip(*boxes, strict=True)
    )


def _numbered(region: Array, reach: int, fewest: float = 0) -> Array:
    """Each lesion of more than `fewest` voxels has a number of its own."""
    lesions = ndimage.label(_grown(region, reach), _TOUCHING)[0] * region
    return lesions * (np.bincount(lesions.ravel()) > fewest)[lesions] if fewest else lesions


def _joined(lesions: Array, others: Array) -> Array:
    """Each lesion goes with the first of the `others` that it touches."""
    last = int(lesions.max())
    numbers = np.arange(last + 1)
    for number, box in enumerate(ndimage.find_objects(lesions), 1):
        if box:
            wider = _around([box], 1)
            touched = others[wider][_grown(lesions[wider] == number, 1)]
            if touched.any():
                numbers[number] = last + touched[touched > 0].min()
    return numbers.astype(np.int32)[lesions]


def _lesions(masks: dict[str, Array], rules: Rules, predicted: bool) -> dict[str, Array]:
    if predicted and not rules.tidies:
        return {name: _numbered(mask, 0) for name, mask in masks.items()}
    # The challenge counts a predicted lesion's size in voxels, and a true one's in mm3.
    apart = {
        name: _numbered(masks[name], region.reach, region.smallest_mm3 * predicted)
        for name, region in rules.regions.items()
    }
    lesions = dict(apart)
    for name, region in rules.regions.items():
        for other in region.joined_by:
            lesions[name] = _joined(lesions[name], apart[other])
    return lesions


def _compared(true: Array, found: Array, steps: Array, penalty: float) -> tuple[float, float]:
    areas = np.count_nonzero(true), np.count_nonzero(found)
    if not all(areas):
        return (0, penalty) if any(areas) else (100, 0)
    dice = float(200 * np.count_nonzero(true & found) / sum(areas))
    return dice, surface_hd95(true, found, steps)


def _score(
    true: Array, found: Array, region: TumourRegion, steps: Array, penalty: float
) -> RegionScore:
    pieces, voxel_mm3 = set(np.unique(found[found > 0]).tolist()), abs(np.linalg.det(steps))
    each, missed = [], 0
    extents = ndimage.find_objects(found)
    for number, box in enumerate(ndimage.find_objects(true), 1):
        if not box:
            continue
        near = _around([box], region.reach)
        lesion = true[near] == number
        matches = set(np.unique(found[near][_grown(lesion, region.reach)]).tolist()) - {0}
        pieces -= matches
        if round(np.count_nonzero(lesion) * voxel_mm3, 3) > region.smallest_mm3:
            both = _around([box, *(extents[match - 1] for match in matches)], 1)
            pair = true[both] == number, np.isin(found[both], list(matches))
            each.append(_compared(*pair, steps, penalty))
            missed += not matches
    dice, distance = np.mean(each + [(0, penalty)] * len(pieces) or [(100, 0)], 0).tolist()
    whole = _compared(true > 0, found > 0, steps, penalty)
    return RegionScore(dice, distance, *whole, len(each) - missed, missed, len(pieces))


def region_scores(
    truth: Mask, predicted: Mask, classes: Sequence[str], steps: Array
) -> dict[str, RegionScore]:
    """Of one volume. Each column of `steps` is the move along one of its axes, in millimetres."""
    if not (rules := rules_for(classes)):
        return {}
    tissues, marked = tissue_indices(classes), (truth | predicted) > 0
    most = max(region.reach for region in rules.regions.values())
    box = bounds(marked, most) if marked.any() else (slice(0, 1),) * 3
    members = {n: [tissues[t] for t in region.tissues] for n, region in rules.regions.items()}
    true, found = (
        _lesions({n: np.isin(mask[box], own) for n, own in members.items()}, rules, guessed)
        for mask, guessed in ((truth, False), (predicted, True))
    )
    return {
        name: _score(true[name], found[name], region, steps, rules.penalty_mm)
        for name, region in rules.regions.items()
    }
