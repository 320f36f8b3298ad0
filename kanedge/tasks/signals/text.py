"""A table of numbers from CSV or UCR text, as spreadsheets and loggers save them."""

import math
import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain, islice, repeat, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.io.text_files import SAMPLED_LINES, Block, Row, find_delimiter, iter_blocks, mostly
from kanedge.tasks.signals.spec import SHORTEST

MAX_TEXT_BYTES = 256 << 20
"""Of a table of beats, which is read whole."""
MOST_OTHER_COLUMNS = 3
"""Beside a beat's samples: a label, an index and the like."""
_MISSING = re.compile(r"|n/?a|null|none|[-?]|#n/[a-z]|#nv|#\S+[!?]|##+|err:\d+", re.IGNORECASE)
"""With a spreadsheet's errors, such as #DIV/0!, which each language spells differently."""
_PAIR = re.compile(r"-?\d{1,30}(,\d+([eE][-+]?\d+)?)?")
"""A line such as 12,5, which may be one number or two."""
_CLOCK = re.compile(r"(?:(\d{1,2}):)?(\d{1,4}):(\d\d[.,]\d+)")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([., '])\d{3}(\1\d{3})*((?!\1)[.,]\d+|(?<![.,]...))")
"""Only what cannot be read another way: 1,234.5 or 1 234, and not 1,234."""


@dataclass(frozen=True)
class NumberTable:
    values: Array
    """float64 (rows, columns), NaN where a cell is missing or is text."""
    rows: Array
    """Each row's number in its file, from 1."""
    header: list[str] = field(default_factory=list)
    words: dict[int, dict[int, str]] = field(default_factory=dict)
    """The cells that are text, by column and then by row."""
    widths: dict[int, int] = field(default_factory=dict)
    """By row, the number of cells where that is not the table's."""


def _spaced(line: str) -> bool:
    """Whether spaces part its numbers. The space between a date and a time does not count."""
    dated = ":" in line and "," in line
    return bool(re.search(r'\d"? +"?[-+]?\.?\d', line)) and ", " not in line and not dated


def _delimiter(path: Path, lines: list[str]) -> str:
    if (delimiter := find_delimiter(lines)) != ",":
        return delimiter
    if not mostly(lines, _PAIR.fullmatch):
        return " " if mostly(lines, _spaced) else ","
    pairs = list(filter(_PAIR.fullmatch, lines))
    if any(re.search(r"^[^,]*$|^-0,|,0\d", line) for line in pairs[:-1] or pairs):
        return ";"  # 12, -0,5 and 0,05 can only be one number each.
    firsts = [int(line.partition(",")[0]) for line in pairs]
    if firsts == sorted(set(firsts)) or any(re.match(r"[^,]*,\W*[^\W\d]", s) for s in lines[:5]):
        return ","  # The first column counts up, or a header names the second.
    raise InputError(
        f"{path}: {pairs[0]} may be one number or two. "
        "Add a first line of sep=; if it is one, or of sep=, if it is two."
    )


def _decimal_mark(path: Path, rows: list[list[str]]) -> str:
    """Refuses 1.024 beside 987, where nothing shows whether its point is a decimal one."""
    for cells in rows if len(rows[-1]) >= SHORTEST else zip_longest(*rows, fillvalue=""):
        marked = [cell for cell in cells if re.fullmatch(r"-?\d+[.,]\d+", cell)]
        grouped = all(re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked)
        if marked and grouped and any(re.fullmatch(r"-?\d{3}", cell) for cell in cells):
            raise InputError(
                f"{path}: {marked[0]} may have a thousands separator. Save the numbers without one."
            )
    text = f" {' '.join(chain(*rows))} "
    points = re.search(r" -?\d+\.\d+ ", text) and not re.search(r" -?\d+,(?!\d{3} )\d+ ", text)
    return "." if points else ","


def _parse(cell: str, decimal: str = ",") -> tuple[float, str]:
    """A cell's value or NaN, and its type: n(umber), m(issing), t(ime or date) or w(ord)."""
    if not (cell := cell.strip()).isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    if grouped := _THOUSANDS.fullmatch(cell):
        cell, decimal = cell.replace(grouped[1], ""), ","
    try:
        return float(cell.replace(decimal, ".")), "n"
    except ValueError:
        return math.nan, "m" if _MISSING.fullmatch(cell) else "t" if cell[0].isdigit() else "w"


@lru_cache(64)
def _is_data(types: str, usual: str) -> bool:
    """A row with text is data only if it has numbers and times where a usual row has them."""
    same = [a == b for a, b in zip(types, usual, strict=False) if a != "m" and b in "nt"]
    expected = usual.count("n") + usual.count("t")
    return not types.strip("nm") or 2 * sum(same) >= min(8, expected + same.count(False) or 1)


def clock_seconds(cell: str) -> float:
    """Of a time such as 1:02.5 or 2027-01-02T10:00:00.004, within its day. NaN for other text."""
    if not (time := _CLOCK.search(cell)):
        return math.nan
    return 3600 * int(time[1] or 0) + 60 * int(time[2]) + float(time[3].replace(",", "."))


def are_times(row: Array) -> bool:
    """Whether a row rises evenly, give or take rounding, as a header of times or indices does."""
    if len(row := row[np.isfinite(row)]) < SHORTEST:
        return False
    line, step = np.linspace(row[0], row[-1], len(row), retstep=True)
    return bool(abs(row - line).max() < step / 2)


def _split_preamble(sample: list[list[str]]) -> tuple[int, str]:
    """How many rows of titles, settings, names and units come first, and a usual row's types."""
    lowest = ("".join(_parse(cell)[1] for cell in cells) for cells in sample[:-6:-1])
    usual, count = max(lowest, key=lambda types: types.count("n") + types.count("t")), 0
    for row, cells in enumerate(sample, 1):
        values, types = zip(*map(_parse, cells), strict=True)
        # pandas heads an index and an unnamed column with ",0". A dash stands for no unit.
        heading = cells == ["", "0"] or ("-" in cells and "n" not in types)
        if heading or not _is_data("".join(types), usual) or are_times(np.array(values)):
            count = row
        elif "n" in types:
            break
    return count, usual


class NumberReader:
    """The rows of data, without those above and below. `length` is a beat's, if it is known."""

    def __init__(self, path: Path, length: int | None) -> None:
        # Excel's plain CSV is in the local code page, but its numbers are ASCII in all of them.
        self._blocks = iter_blocks(path, partial(_delimiter, path), errors="replace")
        rows = next(self._blocks, Block(path, ",", 0, [])).rows()
        if not (start := list(islice(rows, SAMPLED_LINES))):
            raise InputError(f"{path}: the file is empty")
        first, self._usual = _split_preamble([cells[:SAMPLED_LINES] for _, cells in start])
        if first == len(start):
            raise InputError(f"{path}: it holds no numbers")
        self._path, self._rows = path, [*start[first:], *rows]
        self._decimal = _decimal_mark(path, [cells[:SHORTEST] for _, cells in start[first:]])
        self._preamble = [cells for _, cells in start[:first] if cells not in ([""], ["-"])]
        counts = Counter(len(cells) for _, cells in self._rows)
        fitting = range(length, length + MOST_OTHER_COLUMNS + 1) if length else ()
        self.width = max(counts, key=lambda width: (width in fitting, counts[width]))
        self._header = self._find_header()
        self._next = next(self._blocks, None)

    def _find_header(self) -> list[str]:
        # A padded title is mostly empty, and units and settings have fewer different words.
        full = [row for row in self._preamble if len(row) <= 2 * sum(map(bool, row))]
        fitting = [row for row in full if len(row) == self.width]
        if not fitting and 1 < self.width < SHORTEST:
            # Loggers leave out a row's last cells where they are empty, or add one that always is.
            least = self.width - all(not cells[-1] for _, cells in self._rows)
            fitting = [row + [""] * (self.width - len(row)) for row in full if len(row) >= least]
        best = max(
            fitting, key=lambda row: len({c for c in row if _parse(c)[1] == "w"}), default=[]
        )
        return [cell.strip().strip("'") for cell in best]

    def _values(self, cells: list[str]) -> tuple[list[float], dict[int, str], bool]:
        """A row's numbers, its text by column, and whether it is data."""
        try:
            plain = cells if self._decimal == "." else [cell.replace(",", ".") for cell in cells]
            return list(map(float, plain)), {}, True
        except ValueError:
            values, types = zip(*(_parse(cell, self._decimal) for cell in cells), strict=True)
        words = {at: cells[at].strip() for at, kind in enumerate(types) if kind in "tw"}
        is_data = _is_data("".join(types), self._usual)
        return list(values) if is_data else [math.nan] * len(cells), words, is_data

    def _table(self, given: Iterable[Row], is_last: bool) -> NumberTable:
        flat, rows, widths, end, width = array("d"), array("q"), array("q"), 0, self.width
        words: dict[int, dict[int, str]] = defaultdict(dict)
        named = len(self._header) if width < SHORTEST else 0
        for number, cells in given:
            if cells in self._preamble:  # As where files were joined.
                continue
            if width != len(cells) <= named:
                cells = (cells + [""] * width)[:width]
            values, text, is_data = self._values(cells)
            for column, word in text.items():
                words[column][len(rows)] = word
            flat.fromlist(values)
            rows.append(number)
            widths.append(len(cells))
            end = len(rows) if is_data or not is_last else end
        if len(rows) * width > 4 * len(flat) + 100_000:
            raise InputError(f"{self._path}: its rows differ too much in length to be one table")
        whole = np.equal(widths, width)
        table = np.full((len(rows), width), np.nan)
        table[whole] = np.asarray(flat)[whole.repeat(widths)].reshape(-1, width)
        odd = {row: widths[row] for row in np.flatnonzero(~whole[:end]).tolist()}
        kept = {column: {r: w for r, w in by.items() if r < end} for column, by in words.items()}
        return NumberTable(table[:end], np.asarray(rows[:end]), self._header[:width], kept, odd)

    def _later(self) -> Iterator[Block]:
        while block := self._next:
            self._next = next(self._blocks, None)
            yield block

    def whole(self) -> NumberTable:
        if self._path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(
                f"{self._path}: beats are limited to {MAX_TEXT_BYTES >> 20} MiB of text"
            )
        return self._table(chain(self._rows, *(block.rows() for block in self._later())), True)

    def first(self) -> NumberTable:
        """Its first rows, which show what each column holds."""
        return self._table(self._rows, self._next is None)

    def _plain(self, block: Block, columns: list[int], clocks: list[int]) -> NumberTable | None:
        """Ten times as fast, for lines that are all alike, with a number in each of `columns`."""
        lines, text = block.lines, "".join(block.lines)
        if '"' in text:
            return None
        if self._decimal == "," != block.delimiter:
            lines = text.replace(",", ".").splitlines()
        # Spaces may be repeated, to line the columns up.
        delimiter = None if block.delimiter == " " else block.delimiter
        if delimiter:
            widths = {count + 1 for count in set(map(str.count, lines, repeat(delimiter)))}
        else:
            widths = set(map(len, map(str.split, lines)))
        if any(self.width != width > len(self._header) for width in widths):
            return None
        values = np.full((len(block.lines), self.width), np.nan)
        parsers: dict[Any, Any] = dict.fromkeys(clocks, clock_seconds)
        try:
            found = np.loadtxt(lines, float, None, delimiter, parsers, usecols=columns, ndmin=2)
        except ValueError:
            return None
        if len(found) != len(values):
            return None
        values[:, columns] = found
        return NumberTable(values, block.before + 1 + np.arange(len(values)))

    def rest(self, columns: list[int], clocks: list[int]) -> Iterator[NumberTable]:
        """The rows after `first`, a part at a time. Only `columns` need be filled.

        Those of them that are `clocks` may be given in seconds, and not as text.
        """
        for block in self._later():
            is_last = self._next is None  # Totals may follow the samples.
            plain = not is_last and block.lines[0].strip() and self._plain(block, columns, clocks)
            yield plain or self._table(block.rows(), is_last)
