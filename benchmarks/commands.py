"""Every command and public call, on a usual input and one ten times the size. Prints JSON.

Each runs in a process of its own, so its seconds and its peak memory include starting up.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from harness.jobs import JOBS, Job

from tests import dcmtk
from tests.mosquitto import MOSQUITTO

_GROUPS = "device_jobs", "service_jobs", "other_kind_jobs", "workstation_jobs"
_PARTS = {"mosquitto": MOSQUITTO, "dcmtk": dcmtk.INSTALLED, "ros": os.environ.get("KANEDGE_ROS")}
_QUICK = "--help", "load", "run photos", "run signals", "report"


def measure(job: Job, scales: tuple[float, ...]) -> dict[str, float]:
    sizes = (
        [max(min(job.usual, 8), round(job.usual * scale)) for scale in scales]
        if job.usual
        else [None]
    )
    figures, costs = {}, []
    for size in sizes:
        name = f"{job.name}, {size} {job.unit}" if size else job.name
        costs.append(cost := job.work(size) if size else job.work())
        figures |= {f"{name}, s": cost.seconds, f"{name}, CPU s": cost.cpu_seconds}
        figures[f"{name}, peak MB"] = cost.peak_mb
        summary = f"{cost.seconds:7.2f} s {cost.cpu_seconds:7.2f} CPU s {cost.peak_mb:6.0f} MB"
        print(f"{name:52}{summary}", file=sys.stderr)
    if len(costs) > 1:
        figures[f"{job.name}, growth in CPU s"] = costs[1].cpu_seconds / costs[0].cpu_seconds
        figures[f"{job.name}, growth in peak MB"] = costs[1].peak_mb / costs[0].peak_mb
    return figures


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Jobs whose names hold these.")] = None,
    quick: Annotated[bool, typer.Option(help="Tiny inputs and, without NAMES, few jobs.")] = False,
    times: Annotated[float, typer.Option(help="The larger size. 1 leaves it out.")] = 10,
    keep: Annotated[Path | None, typer.Option(help="Leave the inputs here, to profile.")] = None,
) -> None:
    for group in _GROUPS:
        import_module(f"harness.{group}")
    if names:
        chosen = [job for job in JOBS if any(name in job.name for name in names)]
    else:
        chosen = [job for job in JOBS if not quick or job.name in _QUICK]
    if not all(any(name in job.name for job in JOBS) for name in names or ()):
        raise typer.BadParameter(f"choose from: {'; '.join(job.name for job in JOBS)}")
    scales, figures = (0.1,) if quick else tuple({1: 1, times: times}), {}
    with TemporaryDirectory() as scratch:
        (folder := (keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=not keep)
        os.chdir(folder)
        os.environ.update(XDG_CACHE_HOME=f"{folder}/cache", XDG_STATE_HOME=f"{folder}/state")
        for job in chosen:
            if missing := [part for part in job.needs if not _PARTS.get(part, True)]:
                print(f"{job.name}: left out, as it needs {missing[0]}", file=sys.stderr)
            else:
                figures |= measure(job, scales)
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
