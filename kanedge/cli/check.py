from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options, tables


def check(
    data: Annotated[Path, typer.Argument(help="Labelled images, volumes or signals.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page with a contact sheet.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The model's input size: 256x256.")
    ] = None,
    host: options.Host = None,
    lesion: options.Lesion = None,
    lead: options.Lead = None,
    json: options.Json = False,
) -> None:
    """Audit a data set before training on it."""
    from kanedge.reports import page_path
    from kanedge.tasks import TASKS
    from kanedge.tasks.interface import CheckRequest

    page = page_path(out, "check") if out else None
    roles = options.names(host), options.names(lesion)
    request = CheckRequest(data, page, options.size(size), *roles, lead)
    for task in reversed(TASKS.values()):
        if task.has("audit") and (summary := task.module("audit").summarize(request)):
            tables.present(summary, json, page)
