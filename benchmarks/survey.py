"""How true a map is, over simulated drives with GPS error. Prints JSON.

Each error is tried as noise and as a slow drift, both declared by the receiver and not.
"""

import json
from contextlib import closing
from itertools import product
from pathlib import Path

import harness  # noqa: F401  It puts the tests on the path.
import typer

from kanedge.fleet.messages import Severity
from kanedge.fleet.survey.sites import Site, read_sites
from kanedge.fleet.survey.store import open_survey, store
from tests.fleet.drives import OUTBREAKS, drive_twice, listed, photograph_twice


def mapped(results: list[Severity]) -> Site:
    with closing(open_survey(Path(":memory:"), create=True)) as db:
        store(db, results)
        return read_sites(db).sites[0]


def scores(error_m: float, seeds: int) -> dict[str, float]:
    ways = list(product((True, False), (True, False), range(seeds)))
    drives = (drive_twice(error_m, drifts, declared, seed=seed) for drifts, declared, seed in ways)
    plants = (photograph_twice(error_m, declared, 2 * seed + odd) for odd, declared, seed in ways)
    figures: dict[str, float] = {"surveys of each kind": len(ways)}
    for kind, surveys in (("drives", drives), ("30 plants", plants)):
        sites = [(mapped(results), truth) for results, truth in surveys]
        errors = [abs(site.change.points - truth) for site, truth in sites]
        figures[f"{kind}: worst error of the change, points"] = max(errors)
        shares = [100 * site.change.areas / len(site.areas) for site, _ in sites]
        figures[f"{kind}: fewest areas with a change, %"] = min(shares)
        if kind == "drives":
            both = [listed(site, site.outbreaks, error_m) == OUTBREAKS for site, _ in sites]
            figures["drives: both outbreaks listed"] = sum(both)
            figures["drives: most outbreaks listed"] = max(len(site.outbreaks) for site, _ in sites)
    return figures


def main(quick: bool = False, seeds: int = 5) -> None:
    figures = {
        f"{error_m} m, {name}": float(f"{value:.3g}")
        for error_m in ((5,) if quick else (0.02, 2, 5))
        for name, value in scores(error_m, 1 if quick else seeds).items()
    }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    typer.run(main)
