"""classes.txt: a class per line, in order or numbered, and perhaps with its mask colour."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from kanedge.data.example import UNLABELLED, label_name
from kanedge.data.listing import Listing
from kanedge.data.masks import Colour
from kanedge.errors import InputError
from kanedge.io.text_files import read_lines, read_text
from kanedge.runtime.spec import MAX_CLASSES

_INDEX = re.compile(r"(\d{1,5})(?:\.0)?[=,;:.)\s]+(?=.)")
_CLASS = re.compile(
    r"""(?:-\ )? (?P<name>[^=,;\t]+?)
    (?: \s*[=,;:\t]\s* (?P<number>\d{1,5}) (?:\.0)?
      | [=,;:\s]+ [(\[]? (?P<rgb>\d{1,3} (?:[,;\s]+\d{1,3}){2}) [)\]]? (?::.*)?  # CVAT adds :parts
      | [=,;:\s]+ \#(?P<hex>[0-9a-fA-F]{6})
    )?""",
    re.VERBOSE,
)
"""A line, after any index: NAME, NAME = NUMBER or NAME = COLOUR."""
_HEADING = re.compile(
    r"(class(es)?|(class.?)?names?|labels):?|(?=.*[,;\t])\D*(class|name|label)\D*"
)
_TABLE_ROW = re.compile(r"^[\d.]+\s*[,;\t]|[,;\t]\s*(\(?[\d.]+\)?|#\w{6})$")
_COMMENT_OR_QUOTE = re.compile(r"""^#.*|\s#(?![0-9a-fA-F]{6}$|\d+$).*|["\u201c\u201d]""")
_LONGEST_LINE = 200
_UNORDERED = ("labelmap.txt", "label_colors.txt", "class_dict.csv", "codes.txt")
"""The lists of CVAT, CamVid and Cityscapes, where the background may be anywhere, or be void."""
_VOID = ("void", "unlabeled", "unlabelled")


@dataclass(frozen=True)
class ClassList:
    names: tuple[str, ...]
    colours: tuple[Colour, ...] | None = None
    background_implied: bool = False
    owners: tuple[int, ...] | None = None
    """The class of each colour, where a class has several."""


@dataclass(frozen=True)
class ClassLine:
    name: str
    number: int | None
    colour: Colour | None


def plain_names(count: int) -> tuple[str, ...]:
    """For a set that names none of its classes."""
    return ("background", *(["target"] if count == 2 else [f"class{i}" for i in range(1, count)]))


def _entry(text: str, indexed: bool) -> ClassLine:
    index = _INDEX.match(text) if indexed else None
    match = len(text) <= _LONGEST_LINE and _CLASS.fullmatch(text, index.end() if index else 0)
    if not match or (index and match["number"]):
        raise ValueError("write one class, as NAME, NAME = VALUE or NAME = R,G,B")
    rgb = [*bytes.fromhex(match["hex"] or ""), *map(int, re.findall(r"\d+", match["rgb"] or ""))]
    if max(rgb, default=0) > 255:
        raise ValueError("a colour's values are 0 to 255")
    name, number = re.sub(r"^'(.*)'$", r"\1", match["name"]), index[1] if index else match["number"]
    colour = (rgb[0], rgb[1], rgb[2]) if rgb else None
    return ClassLine(label_name(name), int(number) if number else None, colour)


def _colour_last(text: str) -> str:
    """label_colors.txt, of CamVid and Cityscapes, has lines of R G B NAME."""
    return re.sub(r"^(\d+)\s+(\d+)\s+(\d+)\s+(\D.*)", r"\4 = \1,\2,\3", text)


def read_entries(path: Path) -> list[ClassLine]:
    """In the order of their numbers, if they have them. Every line must have the same form."""
    lines = [(n, _COMMENT_OR_QUOTE.sub("", line).strip()) for n, line in read_lines(path)]
    lines = [(number, _colour_last(text)) for number, text in lines if text]
    if len(lines) > 1 and _HEADING.fullmatch(lines[0][1].lower()):
        del lines[0]
    if path.suffix.lower() == ".csv":  # Above the first numbered row are titles and column names.
        del lines[: next((row for row, line in enumerate(lines) if _TABLE_ROW.search(line[1])), 0)]
    indexed = all(_INDEX.match(text) for _, text in lines if text != UNLABELLED)
    entries, forms = [], set()
    for number, text in lines:
        try:
            entries.append(entry := _entry(text, indexed))
            forms |= {(entry.number is None, entry.colour is None)} if text != UNLABELLED else set()
            if len(forms) > 1:
                raise ValueError("write every class in the same form")
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    numbers = [entry.number for entry in entries if entry.number is not None]
    if len(set(numbers)) < len(numbers):
        raise InputError(f"{path}: two classes have the same number")
    return sorted(entries, key=lambda entry: entry.number or 0)


def find_class_list(listing: Listing, deep: bool = True) -> ClassList | None:
    names = "classes.txt", "classes.csv", "class_names.txt", "label_names.txt"
    path = listing.find_sidecar(*names, *_UNORDERED, "_classes.csv", deep=deep)
    # Many tools write a labels.txt. Only LabelMe's starts like this.
    if not path and (path := listing.find_sidecar("labels.txt", deep=False)):
        path = path if read_text(path, "replace").startswith((UNLABELLED, "_background_")) else None
    return read_class_list(path) if path else None


def _background_first(path: Path, entries: list[ClassLine]) -> list[ClassLine]:
    if path.name.casefold() in _UNORDERED:
        entries = [replace(e, name="background") if e.name in _VOID else e for e in entries]
        colours, names = {entry.colour for entry in entries}, [entry.name for entry in entries]
        if "background" not in names and not colours & {None, (0, 0, 0)}:
            entries.append(ClassLine("background", None, (0, 0, 0)))
        if "background" in names[1:] and colours == {None} and entries[0].number is None:
            entries = [replace(entry, number=line) for line, entry in enumerate(entries)]
    elif not any(entry.name == "background" and entry.number == 255 for entry in entries):
        return entries  # Only on white paper is the background the highest level.
    return sorted(entries, key=lambda entry: entry.name != "background")


def read_class_list(path: Path) -> ClassList:
    entries = _background_first(path, [e for e in read_entries(path) if e.name != UNLABELLED])
    names, colours = [e.name for e in entries], [e.colour for e in entries if e.colour]
    # Some tools list only the objects. Whether the masks fit that is checked against them.
    implied = names[:1] != ["background"]
    numbers = [entry.number for entry in entries if entry.number is not None]
    if not colours and numbers and numbers != list(range(len(numbers))):
        if implied and numbers[0]:
            names, numbers, implied = ["background", *names], [0, *numbers], False
        if max(numbers) > 255:
            raise InputError(f"{path}: a class's number is its value in the masks, 0 to 255")
        colours = [(n, n, n) for n in numbers] if numbers != list(range(len(numbers))) else []
    if colours and len(set(colours)) != len(names):
        raise InputError(f"{path}: give every class a colour of its own, or give none")
    owners = None
    if colours and len(set(names)) < len(names):  # CVAT adds its background to a user's Background.
        names, each = list(dict.fromkeys(names)), names
        owners = tuple(map(names.index, each))
    if "background" in names[1:] or (colours and implied):
        raise InputError(f"{path}: background must be the first class")
    names = ["background", *names] if implied else names
    if not 2 <= len(set(names)) == len(names) <= MAX_CLASSES:
        raise InputError(
            f"{path}: list 2 to {MAX_CLASSES} different classes in index order, background first"
        )
    return ClassList(tuple(names), tuple(colours) or None, implied, owners)
