"""groups.csv: the plant, plot or patient of each image, as a spreadsheet saves it."""

import re
from collections.abc import Sequence
from pathlib import Path

from kanedge.data.example import Example
from kanedge.data.image_index import ImageIndex, is_heading
from kanedge.data.listing import Listing
from kanedge.errors import InputError
from kanedge.io.text_files import Row, folded, read_table

SUBJECTS = "patient|subject|case|plant|plot|tree|vine|specimen"
_HEADING = re.compile(rf"(group|{SUBJECTS})[ _-]*(id|no\.?|number|name)?")
_FORM = "Write each line as IMAGE,GROUP"


def find_table(listing: Listing) -> Path | None:
    table = listing.find_sidecar("groups.csv", "groups.tsv")
    if not table and (book := listing.find_sidecar("groups.xlsx", "groups.xls", "groups.ods")):
        raise InputError(f"{book} cannot be read. Save it as groups.csv.")
    return table


def _key(group: str) -> tuple[str, ...]:
    """P-01, p 1 and P1 are one patient."""
    words = re.findall(r"\d+|[^\d\s_-]+", folded(group).removesuffix(".0"))
    return tuple(word.lstrip("0") for word in words)


def _group_column(path: Path, above: list[Row], rows: list[Row], images: int) -> int:
    filled = [c for c in range(len(rows[0][1])) if c != images and any(r[c] for _, r in rows)]
    headings = next((cells for _, cells in above[::-1] if sum(map(bool, cells)) > 1), None)
    if len(filled) > 1 and headings:
        filled = [column for column in filled if _HEADING.fullmatch(folded(headings[column]))]
        if len(filled) != 1:
            raise InputError(f"{path}: it is unclear which column holds the groups. {_FORM}")
    if not filled:
        raise InputError(f"{path} names no groups. {_FORM}")
    return next((column for column in filled if column > images), filled[0])


def read_groups(path: Path, examples: Sequence[Example], listing: Listing) -> list[str | None]:
    """A group for each example. A row that may be a mistyped image name is refused."""
    index, home = ImageIndex(listing, (e.source for e in examples)), path.parent.resolve()
    rows = read_table(path)
    images = index.column(rows, home)
    found = [index.named(cells[images], home) for _, cells in rows]
    if not any(paths for _, paths in found):
        raise InputError(f"{path} names none of the set's images. {_FORM}")
    first = next(i for i, (_, r) in enumerate(rows) if found[i][1] or not is_heading(r[images]))
    column = _group_column(path, rows[:first], rows[first:], images)
    spelt: dict[tuple[str, ...], str] = {}
    groups: dict[Path, tuple[int, str]] = {}
    unmatched = []
    closest_first = sorted(zip(rows[first:], found[first:], strict=True), key=lambda r: -r[1][0])
    for (number, cells), (parts, paths) in closest_first:
        where = f"{path}, line {number}: {cells[images]}"
        if not paths:
            is_repeated_heading = first and cells == rows[first - 1][1]
            unmatched += [where] if cells[images] and not is_repeated_heading else []
            continue
        if not cells[column]:  # As under a merged cell.
            raise InputError(f"{where} has no group. Fill it in, or remove the line.")
        group = spelt.setdefault(_key(cells[column]), cells[column])
        for image in paths:
            closest, earlier = groups.setdefault(image, (parts, group))
            if closest == parts and earlier != group:
                raise InputError(
                    f"{where} is in '{group}', but also in '{earlier}'. "
                    "If those are two images, write their folders too."
                )
    unlisted = [e.source for e in examples if e.source not in groups and e.split != "test"]
    # A table above the folder names the images of the other splits as well.
    if unmatched and unlisted and home.is_relative_to(listing.folder.resolve()):
        raise InputError(
            f"{unmatched[0]} matches no image, and {unlisted[0]} has no line. Correct or remove it."
        )
    return [groups[e.source][1] if e.source in groups else None for e in examples]
