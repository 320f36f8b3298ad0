from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options, signals, tables, volumes

_MOST_OF_A_KIND = 20


def check(
    data: Annotated[Path, typer.Argument(help="Labelled images, in any supported layout.")],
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
    from kanedge.audit import audit
    from kanedge.audit.findings import abridged
    from kanedge.pages import page_path
    from kanedge.pages.check import write_audit
    from kanedge.progress import say

    page = page_path(out, "check") if out else None
    for kind in (volumes, signals):
        if (passed := kind.check(data, json)) is not None:
            raise typer.Exit(int(not passed))
    report = audit(data, options.size(size), options.names(host), options.names(lesion))
    dataset, splits = report.dataset, report.census.sizes
    if json:
        facts = {
            "data": str(data),
            "passed": report.passed,
            "format": dataset.format,
            "images": len(dataset.examples),
            "splits": splits,
            "held_out": report.census.automatic,
            "classes": {name: asdict(balance) for name, balance in report.balance.items()},
            "lesions": asdict(report.lesions),
            "findings": [asdict(finding) for finding in report.findings],
        }
        print(dumps(facts))
    else:
        counts = ", ".join(f"{count} {split}" for split, count in splits.items())
        held = " (val held out by kanedge)" if report.census.automatic and "val" in splits else ""
        print(f"{data}: {len(dataset.examples)} images, read as {dataset.format}: {counts}{held}")
        tables.show(
            ["class", "% of an image", *(f"{split} images" for split in splits)],
            [(n, b.share_pct, *map(str, b.images.values())) for n, b in report.balance.items()],
        )
        for finding in abridged(report.findings, _MOST_OF_A_KIND):
            print(f"{finding.level}: {finding.message}")
        print("No errors." if report.passed else "It has errors to mend.")
    say(f"Wrote {write_audit(report, page)}" if page else "For a contact sheet: --out check.html")
    raise typer.Exit(int(not report.passed))
