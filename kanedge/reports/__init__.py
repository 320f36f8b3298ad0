"""Reports as single HTML files that open offline and run no script."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from kanedge.errors import InputError
from kanedge.files import write_whole
from kanedge.reports.charts import Axis

_HEAD_BYTES = 999


def page_path(out: Path, command: str) -> Path:
    """Where `--out` puts the page. It may replace the same command's page, and nothing else."""
    page = out / "index.html" if out.is_dir() or not out.suffix else out
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: a page's name must end in .html")
    if page.exists():
        with page.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if f'<meta name="generator" content="kanedge {command}">'.encode() not in head:
            raise InputError(
                f"{page} exists, and is not from `kanedge {command}`. Choose another --out."
            )
    return page


def _figure(value: float | None, form: str = ".1f") -> str:
    return "-" if value is None else format(value, form)


def write_page(out: Path, command: str, template: str = "", **values: Any) -> Path:
    """Fill a template: by default, the one that is named for the command."""
    pages = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        undefined=StrictUndefined,
    )
    pages.filters["figure"] = _figure
    text = pages.get_template(f"{template or command}.html").render(
        command=command, Axis=Axis, **values
    )
    page = page_path(out, command)
    write_whole(page, text.encode(errors="replace"))
    return page
