"""Results as lines of JSON, CSV or plain text."""

import csv
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import Any, Literal, TextIO

Form = Literal["json", "csv", "table"]


def printable(text: str) -> str:
    """A file's name must not steer the terminal."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def inert(cell: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in set("=+-@") else cell


def csv_writer(stream: TextIO, columns: Sequence[str]) -> Any:
    print(",".join(columns), file=stream)
    # Quoted, so that a spreadsheet that splits on semicolons cannot start a cell inside a name.
    return csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


class Layout:
    """How a task's readings, and the failures among them, are printed as they come."""

    columns: Sequence[str]
    heading: str | None = None
    flushed = True

    def fields(self, item: Any) -> dict[str, Any]:
        """Its JSON object."""
        return asdict(item)

    def rows(self, item: Any) -> Sequence[Any]:
        return [item]

    def cells(self, row: Any) -> Iterable[Any]:
        """A row of CSV."""
        return map(self.fields(row).get, self.columns)

    def line(self, row: Any) -> str:
        """A row for a terminal."""
        raise NotImplementedError

    def writer(self, form: Form, stream: TextIO) -> Callable[[Any], None]:
        """Print any heading, and give the function that prints one item."""
        table = csv_writer(stream, self.columns) if form == "csv" else None
        if form == "table" and self.heading:
            print(self.heading, file=stream)

        def write(item: Any) -> None:
            if form == "json":
                print(json.dumps(self.fields(item)), file=stream)
            elif table:
                table.writerows(map(inert, self.cells(row)) for row in self.rows(item))
            else:
                for text in map(self.line, self.rows(item)):
                    print(printable(text), file=stream)
            if self.flushed:
                stream.flush()

        return write
