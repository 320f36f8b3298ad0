"""Which columns of a table hold samples, and which hold labels, times and notes."""

import re
from dataclasses import replace

import numpy as np

from kanedge.arrays import Array
from kanedge.tasks.signals.spec import SHORTEST
from kanedge.tasks.signals.text import MOST_OTHER_COLUMNS, Table

_MOST_LABELS = 16
_LABEL = re.compile(r"labels?|class|target|category|annotation|diagnosis|y")
_OTHER = re.compile(r"|unnamed: 0|index|(.*[ _])?id|patient|subject|record|name|date|time(stamp)?")
_MARKS = re.compile(r"labels?|class|annotations?|markers?|events?|(patient|subject)([ _]?id)?")


def _name(table: Table, column: int) -> str:
    return table.header[column] if table.header else "?"


def _numbers_in(table: Table, column: int) -> Array:
    values = table.values[:, column]
    return values[np.isfinite(values)]


def is_text(table: Table, column: int) -> bool:
    return len(table.words.get(column, ())) > len(_numbers_in(table, column))


def is_empty(table: Table, column: int) -> bool:
    return column not in table.words and not len(_numbers_in(table, column))


def is_index(table: Table, column: int) -> bool:
    """Whether its name says that it tells rows apart, as an id or a time does."""
    return bool(_OTHER.fullmatch(_name(table, column)))


def is_marker(table: Table, column: int) -> bool:
    return bool(_MARKS.fullmatch(_name(table, column)))


def rises(table: Table, column: int) -> bool:
    steps = np.diff(_numbers_in(table, column))
    return len(steps) > 1 and bool((steps >= 0).all() and np.mean(steps > 0) > 0.9)


def _holds_codes(table: Table, column: int) -> bool:
    codes = np.unique(_numbers_in(table, column))
    return 0 < len(codes) <= _MOST_LABELS and not (codes % 1).any() and abs(codes).max() < 100


def _named_apart(table: Table, column: int) -> bool:
    """Whether the samples' names count up, as s1 and s2 do, and this one is of another kind."""
    name, middle = _name(table, column), _name(table, table.values.shape[1] // 2)
    stems = {"".join(filter(str.isalpha, text)) for text in (name, middle)}
    return len(stems) > 1 and any(map(str.isdigit, middle)) and not any(map(str.isdigit, name))


def _role(table: Table, column: int, inner: int, spare: int | None) -> str | None:
    """What a column at one end is, if not samples. There are `spare` more than a beat has."""
    if _LABEL.fullmatch(_name(table, column)):
        return "label"
    if is_index(table, column):
        return "other"
    if spare != 0 and is_empty(table, column):
        return "other"
    if is_text(table, column):
        few = len(set(table.words[column].values())) <= _MOST_LABELS
        return None if spare == 0 else "label" if few else "other"
    if _named_apart(table, column) and not _holds_codes(table, column):
        return "other"
    values = _numbers_in(table, column)
    if (len(values) > _MOST_LABELS or (spare or 0) > 1) and rises(table, column):
        return "other" if spare != 0 and not (values % 1).any() else None
    # Samples may be whole numbers too, or zeros that pad. Then their neighbours are alike.
    unlike = not _holds_codes(table, inner) and (spare is None or values.any())
    return "label" if _holds_codes(table, column) and ((spare or 0) > 0 or unlike) else None


def parted(table: Table, length: int | None) -> tuple[range, int | None]:
    """The columns of samples, and that of the labels."""
    columns, label = range(table.values.shape[1]), None
    for _ in range(MOST_OTHER_COLUMNS):
        spare = None if length is None else len(columns) - length
        ends = [(columns[0], columns[1]), (columns[-1], columns[-2])]
        roles = {end: _role(table, end, inner, spare) for end, inner in ends}
        found = [end for end, role in roles.items() if role == "other"]
        if not found and label is None:
            found = [end for end, role in roles.items() if role == "label"]
            found.sort(key=lambda end: not _LABEL.fullmatch(_name(table, end)))
            label = found[0] if found else None
        elif not found and (spare is None or spare > 0):  # Notes, beside the label.
            found = [end for end in roles if is_text(table, end)]
        if not found:
            break
        columns = columns[1:] if found[0] == columns[0] else columns[:-1]
    return columns, label


def unpadded(table: Table, length: int | None) -> Table:
    """A spreadsheet pads every row to the longest, so one that is too long would spoil all."""
    known = np.isfinite(table.values)
    width, least = known.shape[1], length or SHORTEST
    while width > least and _name(table, width - 1) in ("", "?"):
        if 2 * (known[:, width - 1].sum() + len(table.words.get(width - 1, ()))) >= len(known):
            break
        width -= 1
    longer = np.flatnonzero(known[:, width:].any(1)).tolist()
    if not longer:
        return table
    widths = table.widths | {row: int(np.flatnonzero(known[row])[-1]) + 1 for row in longer}
    return replace(table, values=table.values[:, :width], widths=widths)
