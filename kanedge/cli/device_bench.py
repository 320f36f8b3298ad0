"""The part of `kanedge bench` that a device runs."""

import time
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import tables
from kanedge.errors import InputError, require_extra

Device = Annotated[
    bool,
    typer.Option(
        "--device",
        help="Time only the bundle's back ends, and write a report of this device. "
        "The default without the bench extra.",
    ),
]
Out = Annotated[
    Path | None,
    typer.Option(help="Where --device writes its report. By default, bench-DATE-TIME.json."),
]


def is_wanted(device: bool, out: Path | None, **for_baselines: object) -> bool:
    """`for_baselines` are the options that only the comparison with the baselines takes."""
    given = [name for name, value in for_baselines.items() if value]
    if given and (device or out):
        raise InputError(f"--{given[0]} is for timing the baselines, and not for --device or --out")
    try:
        require_extra("bench", f"--{given[0]}" if given else "")
    except InputError:
        if given:
            raise
        return True
    return device or out is not None


def run(
    model: str,
    threads: int,
    rounds: int,
    frame: tuple[int, int] | None,
    out: Path | None,
    json: bool,
) -> None:
    from kanedge.files import write_whole
    from kanedge.progress import say
    from kanedge.tools.device_bench import benchmark

    out = out or Path(time.strftime("bench-%Y%m%d-%H%M%S.json"))
    if out.suffix.lower() != ".json" or out.is_dir():
        raise InputError(f"--out takes a file that ends in .json, not {out}")
    result = benchmark(model, threads, rounds, frame)
    if json:
        print(dumps(asdict(result)))
    else:
        device = result.device
        parts = device.board or device.cpu, device.gpu, device.power_mode
        print(f"{result.model} on {', '.join(filter(None, parts))}")
        rows: list[list[str | float]] = []
        for score in result.backends:
            if score.network and score.predict:
                times = score.network.median_ms, score.predict.median_ms, score.predict.p99_ms
                rows.append([score.backend, *(f"{ms:.3f}" for ms in times), 1000 / times[1]])
        tables.show(["back end", "network ms", "predict ms", "predict p99 ms", "per second"], rows)
    write_whole(out, (dumps(asdict(result), indent=2) + "\n").encode())
    say(f"Wrote {out}")
    if any(score.error for score in result.backends):
        raise typer.Exit(1)
