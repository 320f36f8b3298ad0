"""classes.txt: a class per line, in order or numbered, and perhaps with its mask colour."""

import re
from dataclasses import dataclass
from pathlib import Path

from kanedge.data.example import UNLABELLED, label_name
from kanedge.data.listing import Listing
from kanedge.data.masks import Colour
from kanedge.data.text_files import read_lines
from kanedge.errors import InputError
from kanedge.runtime.spec import MAX_CLASSES

_NUMBER = r"(?P<number>\d{1,5})(?:\.0)?"
_RGB = r"[(\[]?(?P<rgb>\d{1,3}(?:[,;\s]+\d{1,3}){2})[)\]]?"
_COLOUR = rf"[=,;:\s]+(?:{_RGB}|#(?P<hex>[0-9a-fA-F]{{6}})):*"
_NAME = r"(?P<name>[^=,;\t]+?)"
_FORMS = [
    re.compile(form)
    for form in (
        rf"{_NUMBER}[,;:\s]+{_NAME}{_COLOUR}",
        rf"{_NAME}{_COLOUR}",
        rf"{_NUMBER}[=,;:.)\s]+(?:- )?{_NAME}",
        rf"{_NAME} ?[=,;:\t]\s*{_NUMBER}",
        rf"(?:- )?{_NAME}",
    )
]
"""Every line of a list has the same one."""
_HEADING = re.compile(r"class(es)?|(class[ _]?)?names?|labels|.*\b(class|name|label)\b.*", re.I)
_LONGEST_LINE = 200


@dataclass(frozen=True)
class ClassList:
    names: tuple[str, ...]
    colours: tuple[Colour, ...] | None = None
    background_implied: bool = False


@dataclass(frozen=True)
class Entry:
    name: str
    number: int | None
    colour: Colour | None


def plain_names(count: int) -> tuple[str, ...]:
    """For a set that names none of its classes."""
    return ("background", *(["target"] if count == 2 else [f"class{i}" for i in range(1, count)]))


def _entry(fields: dict[str, str]) -> Entry:
    values = bytes.fromhex(fields.get("hex") or "") or re.findall(r"\d+", fields.get("rgb") or "")
    colour = (int(values[0]), int(values[1]), int(values[2])) if values else None
    if colour and max(colour) > 255:
        raise ValueError("a colour's values are 0 to 255")
    number = int(fields["number"]) if fields.get("number") else None
    return Entry(label_name(fields["name"]), number, colour)


def _bare(line: str) -> str:
    line = re.sub(r"^#.*|\s#(?![0-9a-fA-F]{6}$|\d+$).*", "", line[: _LONGEST_LINE + 1])
    line = re.sub(r"(:\d+,\d+,\d+):.*", r"\1", line)  # CVAT's parts and actions.
    return re.sub(r"^'(.*)'$", r"\1", re.sub('["\u201c\u201d]', "", line).strip().rstrip(":"))


def read_entries(path: Path) -> list[Entry]:
    """In the order of their numbers, where all have one."""
    lines = [(number, text) for number, line in read_lines(path) if (text := _bare(line))]
    numbered = [any(form.fullmatch(text) for form in _FORMS[:-1]) for _, text in lines]
    if path.suffix.lower() == ".csv" and any(numbered):  # Whatever is above is a title or heading.
        lines = lines[numbered.index(True) :]
    elif len(lines) > 1 and (heading := _HEADING.fullmatch(lines[0][1])):
        # "name plate" is a class, and "Pixel Value, Class" is not.
        lines = lines[not heading[3] or bool(re.fullmatch(r"\D*[,;\t]\D*", heading[0])) :]
    typed = [text for _, text in lines if text != UNLABELLED]
    form = next((f for f in _FORMS[:-1] if typed and all(map(f.fullmatch, typed))), _FORMS[-1])
    entries = []
    for number, text in lines:
        match = (_FORMS[-1] if text == UNLABELLED else form).fullmatch(text)
        try:
            if not match or len(text) > _LONGEST_LINE:
                raise ValueError("write one class, as NAME. Or write every class as NAME = R,G,B")
            entries.append(_entry(match.groupdict()))
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    numbers = [entry.number for entry in entries if entry.number is not None]
    if len(set(numbers)) < len(numbers):
        raise InputError(f"{path}: two classes have the same number")
    return sorted(entries, key=lambda entry: entry.number or 0)


def find_class_list(listing: Listing, deep: bool = True) -> ClassList | None:
    names = "classes.txt", "classes.csv", "class_names.txt", "label_names.txt"
    path = listing.side_file(*names, "labelmap.txt", "_classes.csv", deep=deep)
    # Many tools write a labels.txt. Only LabelMe's starts like this.
    if not path and (path := listing.side_file("labels.txt", deep=False)):
        start = path.read_bytes()[:20].removeprefix(b"\xef\xbb\xbf")
        path = path if start.startswith((b"__ignore__", b"_background_")) else None
    return read_class_list(path) if path else None


def read_class_list(path: Path) -> ClassList:
    entries = [entry for entry in read_entries(path) if entry.name != UNLABELLED]
    # On white paper the background is the highest level, and CVAT sorts it among the others.
    on_white = any(entry.name == "background" and entry.number == 255 for entry in entries)
    if on_white or path.name.casefold() == "labelmap.txt":
        entries.sort(key=lambda entry: entry.name != "background")
    names, colours = [e.name for e in entries], [e.colour for e in entries if e.colour]
    # Some tools list only the objects. Whether the masks fit that is checked against them.
    implied = names[:1] != ["background"]
    numbers = [entry.number for entry in entries if entry.number is not None]
    if not colours and numbers and numbers != list(range(len(numbers))):
        if implied and numbers[0]:
            names, numbers, implied = ["background", *names], [0, *numbers], False
        if max(numbers) > 255:
            raise InputError(f"{path}: a class's number is its value in the masks, 0 to 255")
        colours = [(n, n, n) for n in numbers] if max(numbers) >= len(numbers) else []
    if colours and len(set(colours)) != len(names):
        raise InputError(f"{path}: give every class a colour of its own, or give none")
    if "background" in names[1:] or (colours and implied):
        raise InputError(f"{path}: background must be the first class")
    names = ["background", *names] if implied else names
    if not 2 <= len(set(names)) == len(names) <= MAX_CLASSES:
        raise InputError(
            f"{path}: list 2 to {MAX_CLASSES} different classes in index order, background first"
        )
    return ClassList(tuple(names), tuple(colours) or None, implied)
