"""Label files as text, within a limit of size."""

import csv
import io
import json
import unicodedata
from pathlib import Path
from typing import Any

from kanedge.errors import InputError

MAX_BYTES, MAX_COLUMNS = 1 << 30, 256
Row = tuple[int, list[str]]
"""A line's number, and its cells."""


def folded(text: str) -> str:
    """For comparing names. macOS stores a letter and its accent apart."""
    return unicodedata.normalize("NFC", text).casefold()


def read_text(path: Path) -> str:
    """In any of Unicode's encodings."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 30} GiB")
        content = path.read_bytes()
        # Files that were joined have a byte-order mark at each seam.
        return content.decode(json.detect_encoding(content)).replace("\ufeff", "")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Each with its number, and without the empty cells that a spreadsheet adds."""
    lines = (line.strip().rstrip(",; \t") for line in read_text(path).splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def read_rows(path: Path) -> list[Row]:
    """The rows of a spreadsheet that hold anything. All have the same number of cells."""
    text = read_text(path)
    lines = text.splitlines()
    delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in lines))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from None
    width = max((len(cells) for _, cells in rows), default=0)
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: more than the limit of {MAX_COLUMNS} columns")
    return [(number, cells + [""] * (width - len(cells))) for number, cells in rows if any(cells)]


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except RecursionError:
        raise InputError(f"{path}: its JSON is nested too deeply") from None
    except ValueError as error:
        cause = f"not valid JSON ({error})" if text.strip() else "the file is empty"
        raise InputError(f"{path}: {cause}") from None
