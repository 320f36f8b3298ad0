"""The one place where users' text files are decoded, and their tables split into cells.

Text is Unicode: UTF-8, or UTF-16 as Windows saves it. Other encodings are not guessed at.
"""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO
from xml.etree import ElementTree

from kanedge.errors import InputError

MAX_BYTES, MAX_COLUMNS = 1 << 30, 256
SAMPLED_LINES = 400
"""How much of a table is read to find its delimiter and its header."""
Row = tuple[int, list[str]]
"""A line number, from 1, and that line's cells."""
_BLOCK_BYTES = 1 << 19
_BOM = "\ufeff"  # Files that were joined have one at each seam.
_PADDING = f" \n\0\x1a\xa0{_BOM}"


def folded(text: str) -> str:
    """For comparing names. macOS stores a letter and its accent apart."""
    return unicodedata.normalize("NFC", text).casefold()


@contextmanager
def _open_text(path: Path, errors: str) -> Iterator[TextIO]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 30} GiB")
        with path.open("rb") as file:
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek()), errors)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None


def read_text(path: Path, errors: str = "strict") -> str:
    with _open_text(path, errors) as file:
        return file.read().replace(_BOM, "")


def read_start(path: Path) -> str:
    """Enough to tell what kind of file it is."""
    with _open_text(path, "replace") as file:
        return file.read(2 * _BLOCK_BYTES).replace(_BOM, "")


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The non-empty lines with their numbers, less the empty cells that a spreadsheet adds."""
    lines = (line.strip().rstrip(",; \t") for line in read_text(path).splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def mostly(lines: list[str], test: Callable[[str], object]) -> bool:
    """Whether most of a table's text passes `test`. The first half may be titles, so is ignored."""
    body = lines[len(lines) // 2 :]
    return 2 * sum(len(line) for line in body if test(line)) > sum(map(len, body))


def find_delimiter(lines: list[str]) -> str:
    """A comma comes last, because it may be a decimal mark beside any of the others."""
    unquoted = [re.sub(r'"[^"]*"', "_", line) for line in lines]
    return next((d for d in "\t;|" if mostly(unquoted, re.compile(f"[{d}]").search)), ",")


def _cleaned(lines: list[str]) -> Iterator[str]:
    stripped = (line.strip(_PADDING) for line in lines)
    return ("" if line.startswith(("# ", "```")) else line for line in stripped)


@dataclass(frozen=True)
class Block:
    """Some lines of a table, as they are in the file."""

    path: Path
    delimiter: str
    before: int
    """How many lines came earlier."""
    lines: list[str]

    def rows(self) -> Iterator[Row]:
        """Without blank rows and `# comments`."""
        reader = csv.reader(
            _cleaned(self.lines), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        try:
            # A lone "" is how pandas writes a missing value in a table of one column.
            yield from ((self.before + reader.line_num, r) for r in reader if any(r) or r == [""])
        except csv.Error as error:
            line = self.before + reader.line_num
            raise InputError(f"{self.path}, line {line}: not valid CSV ({error})") from None


def iter_blocks(
    path: Path, delimiter_of: Callable[[list[str]], str] = find_delimiter, errors: str = "strict"
) -> Iterator[Block]:
    """Stream a table.

    A first line such as `sep=;` gives the delimiter, as it does in Excel. Otherwise `delimiter_of`
    is given the first lines. `errors` is as for `bytes.decode`.
    """
    with _open_text(path, errors) as file:
        lines, before = list(islice(file, SAMPLED_LINES)), 0
        start = list(_cleaned(lines))
        if stated := re.fullmatch(r'sep=([^"])', "".join(start[:1])):
            lines[0] = ""
        delimiter = stated[1] if stated else delimiter_of([s for s in start if s.strip("\t;,")])
        while lines := lines + file.readlines(_BLOCK_BYTES):
            if "".join(lines).count('"') % 2:  # A quoted cell runs on to a later line.
                for line in islice(file, SAMPLED_LINES):
                    lines.append(line)
                    if line.count('"') % 2:
                        break
            yield Block(path, delimiter, before, lines)
            lines, before = [], before + len(lines)


def read_table(path: Path) -> list[Row]:
    """A small table of text, with every row padded to the same number of cells."""
    found = (row for block in iter_blocks(path) for row in block.rows())
    rows = [(number, [cell.strip() for cell in cells]) for number, cells in found]
    width = max((len(cells) for _, cells in rows), default=0)
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: more than the limit of {MAX_COLUMNS} columns")
    return [(number, cells + [""] * (width - len(cells))) for number, cells in rows if any(cells)]


def read_xml(path: Path) -> ElementTree.Element:
    if "<!ENTITY" in (text := read_text(path)):
        raise InputError(f"{path}: XML entities are not read")
    try:
        return ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML ({error})") from None


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except RecursionError:
        raise InputError(f"{path}: its JSON is nested too deeply") from None
    except ValueError as error:
        cause = f"not valid JSON ({error})" if text.strip() else "the file is empty"
        raise InputError(f"{path}: {cause}") from None
