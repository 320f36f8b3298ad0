import sys
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options
from kanedge.errors import InputError


def run(
    model: options.Model,
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...", help="Images, folders, videos, a camera's number, or rtsp://..."
        ),
    ],
    out: Annotated[Path | None, typer.Option(help="Write masks and overlays here.")] = None,
    overlay: Annotated[bool, typer.Option(help="With --out, write overlays too.")] = True,
    json: options.Json = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, and nothing else.")] = False,
    per_leaf: Annotated[
        bool, typer.Option("--per-leaf", help="A row per leaf. JSON always lists leaves.")
    ] = False,
    grade_limits: options.GradeLimits = None,
    bit_depth: Annotated[
        int | None, typer.Option(min=8, max=16, help="Bits in use in 16-bit images.")
    ] = None,
    max_frames: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    threads: options.Threads = None,
    backend: options.Backend = None,
) -> None:
    """Measure photos, folders, video, a camera or a stream."""
    import cv2

    from kanedge.field import formats
    from kanedge.field.frames import Failure
    from kanedge.field.outputs import OutputFolder
    from kanedge.field.readings import readings
    from kanedge.field.sources import Sources
    from kanedge.loading import load

    if json and csv:
        raise InputError("give --json or --csv, not both")
    cv2.setNumThreads(1)  # Decoding and inference already have a thread each.
    limits, given = options.three_numbers(grade_limits, "--grade-limits"), Sources(sources)
    predictor = load(model, threads, backend, limits, brief=given.brief)
    folder = OutputFolder(out, overlay, bit_depth) if out else None
    rows = formats.csv_rows if csv else formats.table
    write = formats.json_lines(sys.stdout) if json else rows(sys.stdout, per_leaf)
    failures = 0
    with closing(given.frames(predictor.spec.decode_size, bit_depth)) as frames:
        for item in readings(predictor, islice(frames, max_frames), folder):
            failures += isinstance(item, Failure)
            write(item)
    if failures:
        print(f"{failures} of the inputs could not be processed", file=sys.stderr)
        raise typer.Exit(1)
