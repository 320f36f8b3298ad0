"""Results as lines of JSON or CSV."""

import csv
from typing import Any, TextIO


def inert(cell: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in set("=+-@") else cell


def csv_writer(stream: TextIO, columns: list[str]) -> Any:
    print(",".join(columns), file=stream)
    # Quoted, so that a spreadsheet that splits on semicolons cannot start a cell inside a name.
    return csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
