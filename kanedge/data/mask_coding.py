"""Deciding once for a whole set which class each value or colour of its masks is."""

from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

from kanedge.data.class_list import ClassList
from kanedge.data.mask_stats import SAME_COLOUR, MaskStats, distance
from kanedge.data.masks import MOST_INDICES, Colour, MaskCoding
from kanedge.errors import InputError

_NEARLY_WHITE = 250


def _show(colours: Iterable[Colour]) -> str:
    return "; ".join(",".join(map(str, colour)) for colour in sorted(colours, key=sum)[:12])


def _is_grey(colour: Colour) -> bool:
    return max(colour) - min(colour) <= 8


def _by_given_colours(stats: MaskStats, listed: ClassList, folder: Path) -> MaskCoding:
    given = listed.colours or ()
    closest = min(distance(a, b) for a, b in combinations(given, 2))
    if closest > SAME_COLOUR and not stats.palette and not stats.filled <= set(given):
        # CVAT lists colours for masks of indices too. By colour, those would all be background.
        dark = all(max(colour) < len(given) or min(colour) == 255 for colour in stats.filled)
        if dark and not listed.owners and stats.indices(len(given)):
            return MaskCoding(len(given))
    tolerance, seen = min(SAME_COLOUR, closest // 2), {*stats.solid_colours(), *stats.filled}
    if strange := [c for c in seen if min(distance(c, other) for other in given) > tolerance]:
        raise InputError(f"{folder}: the class list lacks the mask colours {_show(strange)}")
    return MaskCoding(len(listed.names), given, listed.owners)


def _by_index(
    values: set[int], stats: MaskStats, listed: ClassList | None, folder: Path
) -> MaskCoding:
    count = len(listed.names) if listed else 0
    held = f"{folder}: masks hold the values {sorted(values)}"
    if listed and max(values) >= count:
        raise InputError(f"{held}, but classes.txt names {count}")
    if listed and listed.background_implied and max(values) != count - 1:
        raise InputError(
            f"{held}, so it is unclear which is {listed.names[1]}. "
            "Start classes.txt with background, the class of value 0."
        )
    if not listed and not stats.palette and max(values) >= 2 * len(values):
        raise InputError(
            f"{held}, which are neither class indices nor clear grey levels. "
            "In classes.txt, write each class as NAME = VALUE."
        )
    return MaskCoding(count or max(*values, 1) + 1)


def _by_colour(stats: MaskStats, count: int, folder: Path) -> MaskCoding:
    colours = stats.solid_colours()
    if stats.on_white:
        raise InputError(
            f"{folder}: white fills most of the masks and their borders ({_show(colours)}), so it "
            "may be the background. In classes.txt, write each class as NAME = VALUE, with "
            "background = 255 if it is, and background = 0 if not."
        )
    # Exact levels as close as 0, 1 and 2 are classes, and reading by colour would merge them.
    exact = [colour for colour in stats.filled if _is_grey(colour) and min(colour) < _NEARLY_WHITE]
    merged = any(distance(a, b) <= SAME_COLOUR for a, b in combinations(exact, 2))
    if len(colours) > count:
        colours = [colour for colour in colours if not stats.is_soft_edge(colour)]
    if len(colours) == 1 and count in (0, 2):
        dark = sum(colours[0]) <= 3 * SAME_COLOUR
        colours = [colours[0], (255, 255, 255)] if dark else [(0, 0, 0), colours[0]]
    greys = all(map(_is_grey, colours))
    on_black = len(colours) == 2 and sum(colours[0]) <= 3 * SAME_COLOUR
    if not merged and (greys or on_black) and len(colours) == (count or max(2, len(colours))):
        return MaskCoding(len(colours), tuple(colours))
    raise InputError(
        f"{folder}: cannot tell which class each mask colour is "
        f"({_show({*colours, *stats.filled})}). In classes.txt, write each class as NAME = R,G,B."
    )


def infer_coding(stats: MaskStats, listed: ClassList | None, folder: Path) -> MaskCoding:
    if listed and listed.colours:
        return _by_given_colours(stats, listed, folder)
    count = len(listed.names) if listed else 0
    if (values := stats.indices(max(count, MOST_INDICES))) is not None:
        return _by_index(values, stats, listed, folder)
    return _by_colour(stats, count, folder)
