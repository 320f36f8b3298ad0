from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kanedge.cli import options, tables
from kanedge.tasks.signals import commands
from kanedge.tasks.volumes import commands as volumes

if TYPE_CHECKING:
    from kanedge.tasks.images.audit import Audit

_MOST_OF_A_KIND = 20


def _show(report: "Audit") -> None:
    from kanedge.data.audit import abridged

    dataset, splits = report.dataset, report.census.sizes
    counts = ", ".join(f"{count} {split}" for split, count in splits.items())
    held = " (val held out by kanedge)" if report.census.automatic and "val" in splits else ""
    summary = f"{len(dataset.examples)} images, read as {dataset.format}: {counts}{held}"
    print(f"{dataset.folder}: {summary}")
    tables.show(
        ["class", "% of an image", *(f"{split} images" for split in splits)],
        [(n, b.share_pct, *map(str, b.images.values())) for n, b in report.balance.items()],
    )
    for finding in abridged(report.findings, _MOST_OF_A_KIND):
        print(f"{finding.level}: {finding.message}")
    print("No errors." if report.passed else "It has errors to mend.")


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
    json: options.Json = False,
) -> None:
    """Audit a data set before training on it."""
    from kanedge.progress import say
    from kanedge.reports import page_path
    from kanedge.tasks.images.audit import audit
    from kanedge.tasks.images.audit.page import write_audit

    page = page_path(out, "check") if out else None
    if (passed := volumes.check(data, json, page)) is not None:
        raise typer.Exit(int(not passed))
    if (passed := commands.check(data, json)) is not None:
        if page:
            say(f"{page} was not written: signals have no contact sheet")
        raise typer.Exit(int(not passed))
    report = audit(data, options.size(size), options.names(host), options.names(lesion))
    if json:
        print(dumps(report.facts()))
    else:
        _show(report)
    say(f"Wrote {write_audit(report, page)}" if page else "For a contact sheet: --out check.html")
    raise typer.Exit(int(not report.passed))
