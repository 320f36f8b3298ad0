"""Results as tables on standard output."""

from collections.abc import Iterable, Sequence
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    from kanedge.tasks.interface import Summary


def show(headings: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(c if isinstance(c, str) else "-" if c is None else f"{c:.2f}" for c in row))
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 160
    console.print(table)


def present(summary: "Summary", json: bool, page: Path | None) -> NoReturn:
    """Print the result of `eval` or `check`, write its page, and exit with its status."""
    from kanedge.progress import say

    for block in [dumps(summary.facts)] if json else summary.blocks:
        if isinstance(block, str):
            print(block)
        elif block.title:
            print(block.title)
            show(block.headings, block.rows)
            print()
        else:
            show(block.headings, block.rows)
    for caution in summary.cautions:
        say(caution)
    if page and summary.write_page:
        say(f"Wrote {summary.write_page(page)}")
    raise typer.Exit(int(summary.failed))
