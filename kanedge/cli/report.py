from pathlib import Path
from typing import Annotated

import typer


def report(
    survey: Annotated[Path, typer.Argument(metavar="FILE.db", help="What `collect` wrote.")],
    out: Annotated[Path, typer.Option(help="The folder for the map and its data.")] = Path(
        "report"
    ),
    area: Annotated[
        float | None, typer.Option(metavar="METRES", help="Side of an area. By default, to fit.")
    ] = None,
) -> None:
    """Turn a survey into an offline map, GeoJSON and CSV."""
    from kanedge.fleet.survey.report import write_report

    print(f"Wrote {write_report(survey, out, area)}")
