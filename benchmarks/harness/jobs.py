"""The list of jobs that `commands.py` times, and the drawn inputs that several of them share.

A job works in the current folder, and checks its result. Its inputs are made before it is timed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2

from harness.processes import Cost
from kanedge.arrays import Rgb, Size
from tests.samples import leaf_photo, write_scans, write_set

STORED = Path(__file__).resolve().parents[2] / "tests/stored"


@dataclass(frozen=True)
class Job:
    name: str
    work: Callable[..., Cost]
    usual: int | None
    """The size of its usual input. None if it takes no input."""
    unit: str
    needs: tuple[str, ...]
    """Extras, and parts of the machine."""


JOBS: list[Job] = []


def job(name: str, usual: int | None = None, unit: str = "", needs: str = "") -> Callable:
    def add(work: Callable[..., Cost]) -> Callable[..., Cost]:
        JOBS.append(Job(name, work, usual, unit, tuple(needs.split())))
        return work

    return add


@cache
def frame(size: Size) -> Rgb:
    """A moderately diseased leaf."""
    return cv2.resize(leaf_photo((640, 480))[0], size)


@cache
def photos(count: int, size: Size = (2048, 1536)) -> Path:
    (folder := Path(f"photos-{count}-{size[0]}")).mkdir()
    jpeg = cv2.imencode(".jpg", frame(size)[..., ::-1])[1].tobytes()
    for index in range(count):  # Bytes after the end make each a different file.
        (folder / f"{index}.jpg").write_bytes(jpeg + b"%d" % index)
    return folder


@cache
def leaves(count: int) -> Path:
    """Labelled JPEGs of 768x768, a fifth of them in val."""
    val = max(1, count // 5)
    return write_set(Path(f"leaves-{count}"), count - val, val, enlarge=6, suffix=".jpg")


@cache
def scans(count: int) -> Path:
    return write_scans(Path(f"scans-{count}"), count, (320, 256))
