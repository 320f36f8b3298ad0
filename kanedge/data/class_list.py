"""classes.txt: a class per line in index order, each with its mask colour where that is needed."""

import re
from dataclasses import dataclass
from pathlib import Path

from kanedge.errors import InputError
from kanedge.runtime.spec import MAX_CLASSES, class_name

Colour = tuple[int, int, int]
_LINE = re.compile(r"([^=]+?)(?:\s*=\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+))?")


@dataclass(frozen=True)
class ClassList:
    names: tuple[str, ...]
    colours: tuple[Colour, ...] | None = None
    background_implied: bool = False


def read_class_list(path: Path) -> ClassList:
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    names, colours = [], []
    for number, line in enumerate(lines, 1):
        if not line or line[0] == "#" or line == "__ignore__":
            continue
        match = _LINE.fullmatch(line)
        if not match or re.search(r"[,;\t\0]", match[1]):
            raise InputError(f"{path}, line {number}: write one class, as NAME or NAME = R,G,B")
        names.append(class_name(match[1].strip('"')))
        if match[2]:
            colours.append((int(match[2]), int(match[3]), int(match[4])))
    if colours and len(set(colours)) != len(names):
        raise InputError(f"{path}: give every class a colour of its own, or give none")
    if "background" in names[1:] or (colours and names[0] != "background"):
        raise InputError(f"{path}: background must be the first class")
    # Some tools list only the objects. Whether the masks fit that is checked against them.
    implied = names[:1] != ["background"]
    names = ["background", *names] if implied else names
    if not 2 <= len(set(names)) == len(names) <= MAX_CLASSES:
        raise InputError(
            f"{path}: list 2 to {MAX_CLASSES} different classes in index order, background first"
        )
    return ClassList(tuple(names), tuple(colours) or None, implied)
