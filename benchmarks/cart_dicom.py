"""`kanedge cart` between DCMTK's tools: delay, and a long loop. Prints JSON."""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer
from harness import peak_mb

from tests import dcmtk
from tests.cart.processes import CartProcess
from tests.scanner import drawn_scan, image, written
from tests.waiting import until


def delay(folder: Path, count: int) -> dict[str, float]:
    times = []
    with dcmtk.Pacs(folder / "pacs") as pacs, CartProcess(folder, pacs.address) as service:
        for _ in range(count + 1):
            path = written(image(drawn_scan(size=(800, 600))[0], "RGB"), folder / "next.dcm")
            start = time.perf_counter()
            assert dcmtk.storescu(service.port, path) == [0]
            until(service.is_empty)
            times.append(time.perf_counter() - start)
    assert len(pacs.received()) == 3 * (count + 1)
    return {"800x600 image from the scanner to the PACS, ms": 1000 * float(np.median(times[1:]))}


def long_loop(folder: Path, frames: int) -> dict[str, float]:
    grey = drawn_scan(size=(800, 600))[0][..., 0]
    loops = [written(image(np.tile(grey, (n, 1, 1))), folder / f"{n}.dcm") for n in (2, frames)]
    peaks = []
    with dcmtk.Pacs(folder / "pacs") as pacs, CartProcess(folder, pacs.address) as service:
        for loop in loops:
            assert dcmtk.storescu(service.port, loop) == [0]
            until(service.is_empty)
            peaks.append(peak_mb(service.process.pid))
    megabytes = loops[1].stat().st_size / 1e6
    assert len(pacs.received()) == 8 and peaks[1] - peaks[0] < megabytes / 2
    return {
        "frames in the long loop": frames,
        "long loop, MB": megabytes,
        "peak memory after a loop of 2 frames, MB": peaks[0],
        "peak memory after the long loop, MB": peaks[1],
    }


def main(quick: bool = False, only: str = "") -> None:
    if not dcmtk.INSTALLED:
        print("DCMTK and dicom3tools", file=sys.stderr)
        raise typer.Exit(77)
    parts = {delay: 1 if quick else 30, long_loop: 200 if quick else 1000}
    figures = {}
    for part, size in parts.items():
        with TemporaryDirectory() as name:
            figures |= part(Path(name), size) if only in part.__name__ else {}
    print(json.dumps({name: round(value, 1) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
