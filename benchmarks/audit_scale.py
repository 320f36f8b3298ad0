"""Auditing 2,000 and 20,000 small images, each set in a process of its own. Prints JSON.

The images are tiny, so that decoding hides no step whose cost grows faster than the set.
"""

import json
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import typer

from kanedge.progress import console
from kanedge.tasks.images.audit import audit

_SIDE, _COPY_EVERY = 96, 50


def write_set(folder: Path, count: int) -> None:
    """LabelMe files. One image in fifty is in val too, a little darker."""
    rng, rgb = np.random.default_rng(0), np.empty(0)
    for split in ("train", "val"):
        (folder / split).mkdir(parents=True)
    for index in range(count):
        split = "val" if index % 5 == 1 else "train"
        if index % _COPY_EVERY == 1:
            rgb = cv2.convertScaleAbs(rgb, alpha=0.9)
        else:
            rgb = cv2.resize(rng.integers(0, 256, (12, 12, 3), np.uint8), (_SIDE, _SIDE))
        shape = {"label": "spot", "points": rng.uniform(0, _SIDE, (5, 2)).tolist()}
        cv2.imwrite(str(folder / split / f"{index}.jpg"), rgb)
        labels = {"shapes": [shape], "imagePath": f"{index}.jpg"}
        (folder / split / f"{index}.json").write_text(json.dumps(labels))


def measure(folder: Path) -> tuple[float, float, float, int, int]:
    """CPU seconds to start and to audit, peak megabytes, images and leaks found."""
    cv2.setNumThreads(1)
    console.quiet = True
    start = time.process_time()
    report = audit(folder)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    leaks = sum(finding.kind == "duplicate" for finding in report.findings)
    return start, seconds, peak / 1024, len(report.dataset.examples), leaks


def main(quick: bool = False) -> None:
    figures, times = {}, []
    for count in (50, 500) if quick else (2_000, 20_000):
        with tempfile.TemporaryDirectory() as folder:
            write_set(Path(folder), count)
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                start, seconds, megabytes, images, leaks = pool.submit(
                    measure, Path(folder)
                ).result()
        assert (images, leaks) == (count, count // _COPY_EVERY), (images, leaks)
        figures |= {f"{count} images, CPU s": seconds, f"{count} images, peak MB": megabytes}
        times.append((seconds, start + seconds))
    figures["ratio of times"], figures["ratio with start-up"] = np.divide(times[1], times[0])
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
