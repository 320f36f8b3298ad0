from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import tables
from kanedge.errors import require_extra


def demo(
    out: Annotated[Path, typer.Option(help="Where the bundle, picture and map go.")] = Path(
        "kanedge-demo"
    ),
) -> None:
    """Export leaf to INT8, measure drawn leaves, and survey a drawn field."""
    require_extra("demo", "The demo")
    from kanedge.demo.leaves import measure_drawn_leaves
    from kanedge.demo.survey import survey_drawn_field
    from kanedge.exporting import export
    from kanedge.loading import load

    exported, picture = export("leaf", out / "bundle", int8=True), out / "kanedge-demo.png"
    model = load(exported, threads=1, brief=True)
    specimens = measure_drawn_leaves(model, exported.report.predict_ms, picture)
    tables.show(
        ["grade", "true %", "measured %"],
        [
            (s.result.grade or s.result.reason, s.true_severity, s.result.severity_pct)
            for s in specimens
        ],
    )
    results, page = survey_drawn_field(model, out / "survey")
    print(f"The picture is {picture}\nThe map of {results} results is {page}")
    print(f"Now try your own photos: kanedge run {exported.folder} PHOTOS --out results")
