from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import tables
from kanedge.errors import require_extra


def demo(
    out: Annotated[Path, typer.Option(help="Where the bundle and picture go.")] = Path(
        "kanedge-demo"
    ),
) -> None:
    """Export leaf to INT8, measure drawn leaves, and write a picture."""
    require_extra("train", "The demo")
    from kanedge.demo import run_demo

    done = run_demo(out)
    tables.show(
        ["grade", "true %", "measured %"],
        [
            (s.result.grade or s.result.reason, s.true_severity, s.result.severity_pct)
            for s in done.specimens
        ],
    )
    print(f"The bundle is {done.exported.folder}, and the picture is {done.picture}")
    print(f"Now try your own photos: kanedge run {done.exported.folder} PHOTOS --out results")
