from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options
from kanedge.errors import InputError


def report(
    surveys: Annotated[
        list[Path], typer.Argument(metavar="FILE.db...", help="What `collect` wrote.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the map and its data.")] = Path(
        "report"
    ),
    area: Annotated[
        float | None,
        typer.Option(metavar="METRES", help="Side of an area. By default, to suit the positions."),
    ] = None,
    days: Annotated[float, typer.Option(help="How many days the latest survey took.")] = 3,
    rates: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,C,D",
            help="Write a prescription map, with these rates for healthy, mild, moderate, severe.",
        ),
    ] = None,
    rate_unit: Annotated[str, typer.Option(metavar="UNIT", help="Of --rates.")] = "L/ha",
    grade_limits: options.GradeLimits = None,
) -> None:
    """Turn a survey into an offline map, GeoJSON, CSV and a prescription map."""
    from kanedge.fleet.survey.report import write_report
    from kanedge.fleet.survey.zones import Rates

    limits = options.three_numbers(grade_limits, "--grade-limits")
    if limits and rates is None:
        raise InputError("--grade-limits is for a prescription map, and goes with --rates")
    try:
        numbers = None if rates is None else tuple(map(float, rates.split(",")))
    except ValueError:
        raise InputError(f"--rates takes four numbers with commas between, not '{rates}'") from None
    chosen = Rates(numbers, rate_unit, limits) if numbers else None
    print(f"Wrote {write_report(surveys, out, area, days, chosen)}")
