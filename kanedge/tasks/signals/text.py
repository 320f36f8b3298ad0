"""A table of numbers from CSV or UCR text, as spreadsheets and loggers save them."""

import csv
import json
import math
import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.tasks.signals.spec import SHORTEST

MAX_TEXT_BYTES = 256 << 20
MOST_OTHER_COLUMNS = 3
"""Beside a beat's samples: a label, an index and the like."""
_SAMPLED_LINES, _SAMPLED_CHARACTERS = 400, 4000
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "?", "-"}
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Table:
    values: Array
    """float64 (rows, columns), NaN where a cell is missing or is text."""
    rows: Array
    """Each one's number in its file, from 1."""
    header: list[str] = field(default_factory=list)
    words: dict[int, dict[int, str]] = field(default_factory=dict)
    """The cells that are text, by column and then by row."""
    widths: dict[int, int] = field(default_factory=dict)
    """Of each row that has another number of cells than the table."""


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, match in enumerate(re.finditer(r"([^\r\n]*)(?:\r\n?|\n|\Z)", text), 1):
        if (line := match[1].strip(" \x00\x1a\ufeff\xa0")) and not line.startswith(("# ", "```")):
            yield number, line.replace("\u2212", "-")


def _has_decimal_commas(path: Path, lines: list[str], headed: bool) -> bool:
    """Of lines such as 12,5, which may be one number or two."""
    if any("," not in line or re.search(r"^-0,|,0\d", line) for line in lines):
        return True
    firsts = [int(line.split(",")[0]) for line in lines]
    if headed or firsts == sorted(set(firsts)):
        return False
    raise InputError(
        f"{path}: {lines[0]} may be one number or two. Save it with decimal points, or a header."
    )


def _delimiter(path: Path, sample: list[str]) -> str:
    """A space stands for any run of blanks."""
    lines = [line for line in sample if not re.search(r"[^\W\d_]{4}", line[40:] or line)] or sample
    for mark in ";\t|":
        if 2 * sum(mark in line for line in lines) > len(lines):
            return mark
    if 2 * sum(bool(re.search(r"\d\s+[-+.\d]", s)) and ", " not in s for s in lines) > len(lines):
        # A date and a time have a space between them, whatever parts the columns.
        return "," if all(":" in line and "," in line for line in lines) else " "
    pairs = [line for line in lines if re.fullmatch(r"-?\d{1,30}(,\d+([eE][-+]?\d+)?)?", line)]
    if len(pairs) > 0.9 * len(lines) and any("," in line for line in pairs):
        headed = any(re.fullmatch(r"[^,]*,\W*[^\W\d].*", line) for line in sample[:5])
        return ";" if _has_decimal_commas(path, pairs, headed) else ","
    return ","


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.replace('"', "").split()
    if '"' not in line:
        return line.split(delimiter)
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _refuse_doubtful_thousands(path: Path, cells: list[str]) -> None:
    marked = [cell for cell in cells if re.fullmatch(r"-?\d+[.,]\d+", cell)]
    hundreds = any(re.fullmatch(r"-?\d{3}", cell) for cell in cells)
    if marked and hundreds and all(map(_GROUPED.fullmatch, marked)):
        raise InputError(
            f"{path}: {marked[0]} may have a thousands separator. Save the numbers without one."
        )


def _number(cell: str, commas: bool) -> float:
    """`commas` says that a comma alone is a decimal mark."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell)
    if grouped := _THOUSANDS.fullmatch(cell):
        return float(cell.replace(grouped[1], "").replace(",", "."))
    return float((cell.replace(",", ".") if commas else cell).lstrip("'"))


def _numbers(cells: list[str], commas: bool) -> tuple[list[float], dict[int, str]]:
    """The values, and by column the cells that are text."""
    try:
        return list(map(float, cells)), {}
    except ValueError:
        values, words = [], {}
    for column, cell in enumerate(cell.strip() for cell in cells):
        try:
            values.append(_number(cell, commas))
        except ValueError:
            values.append(math.nan)
            if cell.casefold() not in _MISSING:
                words[column] = cell
    return values, words


def _numbers_columns(cells: list[str]) -> bool:
    """Whether it is a header of 0, 1, 2 and so on, as pandas writes, perhaps beside a label's."""
    digits = [cell.strip() for cell in cells if cell.strip().isdigit()]
    runs = (list(map(str, range(first, first + len(digits)))) for first in (0, 1))
    return cells == ["", "0"] or (len(digits) >= max(8, len(cells) - 3) and digits in runs)


def are_times(row: Array) -> bool:
    """Whether a row rises evenly, give or take rounding, as the times above beats do."""
    if len(row := row[np.isfinite(row)]) < SHORTEST:
        return False
    line, step = np.linspace(row[0], row[-1], len(row), retstep=True)
    return bool(abs(row - line).max() < step / 2)


def _is_setting(cells: list[str], values: list[float]) -> bool:
    """A name and a number, as in "Sample rate,250,Hz"."""
    named = cells[0].strip()[:1].isalpha() and cells[0].strip().casefold() not in {"nan", *_MISSING}
    return named and math.isnan(values[0]) and np.isfinite(values).sum() == 1


def _is_heading(values: list[float], words: dict[int, str], below: dict[int, str]) -> bool:
    """`below` is the text of a row of data, which may have a time or a label in words."""
    numbers = [value for value in values if value == value]
    return bool(words) and len(words.keys() - below) >= len(numbers)


def _read(path: Path, text: str, length: int | None) -> Table:
    sample = [line[:_SAMPLED_CHARACTERS] for _, line in islice(_lines(text), _SAMPLED_LINES)]
    if not sample:
        raise InputError(f"{path}: the file is empty")
    delimiter = _delimiter(path, sample)
    sampled = [[cell.strip() for cell in _cells(line, delimiter)] for line in sample]
    some = [cell for cells in sampled for cell in cells[:20]]
    _refuse_doubtful_thousands(path, some)
    commas = not any(re.fullmatch(r"-?\d+\.\d+", cell) for cell in some[len(some) // 2 :])
    commas |= any(re.fullmatch(r"-?\d+,(?!\d{3}$)\d+", cell) for cell in some)
    usual = max(sampled[len(sampled) // 2 :][:3], key=len)
    usual_values, below = _numbers(usual, commas)
    below = below if len(sampled) > 2 else {}
    flat, rows, widths = array("d"), array("q"), array("q")
    header: list[str] = []
    words: dict[int, dict[int, str]] = defaultdict(dict)
    for number, line in _lines(text):
        cells = _cells(line, delimiter)
        # A lone "" is how pandas writes a missing sample.
        if cells == header or not (line == '""' or any(map(str.strip, cells))):
            continue
        values, texts = _numbers(cells, commas)
        if not rows:
            if usual[0] and _is_setting(cells, values) and not _is_setting(usual, usual_values):
                header = []
                continue
            if texts and len(cells) == len(header) > 1 and np.isnan(values).all():
                header = cells if sum(map(bool, header)) == 1 else header  # A subtitle, or units.
                continue
            named = len(cells) == len(header) > 1 and all(header[1:])
            numbered = _numbers_columns(cells) or are_times(np.array(values))
            if numbered or _is_heading(values, texts, texts if named else below):
                header = cells if len(cells) >= len(header) or len(cells) > 1 else header
                continue
        for column, word in texts.items():
            words[column][len(rows)] = word
        flat.extend(values)
        rows.append(number)
        widths.append(len(values))
    if not rows:
        raise InputError(f"{path}: it holds no numbers")
    counts = Counter(widths)
    fitting = range(length, length + MOST_OTHER_COLUMNS + 1) if length else ()
    width = max(counts, key=lambda w: (w in fitting, counts[w]))
    if len(rows) * width > 4 * len(flat) + 100_000:
        raise InputError(f"{path}: its rows differ too much in length to be one table")
    whole = np.equal(widths, width)
    table = np.full((len(rows), width), np.nan)
    table[whole] = np.asarray(flat)[whole.repeat(widths)].reshape(-1, width)
    names = [cell.strip().casefold() for cell in header] if len(header) == width else []
    if names.count("") > max(width // 2, MOST_OTHER_COLUMNS):  # A title, padded by a spreadsheet.
        names = []
    odd = {row: widths[row] for row in np.flatnonzero(~whole).tolist()}
    return Table(table, np.asarray(rows), names, dict(words), odd)


def read_table(path: Path, length: int | None) -> Table:
    """`length` is a beat's, where a model has fixed it."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path}: text is limited to {MAX_TEXT_BYTES >> 20} MiB. Use .npy or WAV.")
    content = path.read_bytes()
    # Excel's plain CSV is in the local code page, but its numbers are ASCII in all of them.
    text = content.decode(json.detect_encoding(content), "replace")
    del content
    try:
        return _read(path, text, length)
    except csv.Error as error:
        raise InputError(f"{path}: not CSV ({error})") from None
