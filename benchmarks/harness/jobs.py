"""The list of jobs that `commands.py` times, and the synthetic inputs that several of them share.

A job works in the current folder, and checks its result. Its inputs are made before it is timed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2

from harness.processes import Cost
from kanedge.arrays import Rgb, Size, subsample
from kanedge.io.photos import read_photo
from tests.samples import leaf_photo, write_scans, write_set

STORED = Path(__file__).resolve().parents[2] / "tests/stored"
CAMERA_SIZES = {"480p": (640, 480), "720p": (1280, 720), "1080p": (1920, 1080)}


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


def camera_frames(size: Size, jpegs: Path | None, count: int = 12) -> list[Rgb]:
    """Enough that, taken in turn, a large one has left the cache when it comes round again."""
    if not jpegs:
        return [frame(size).copy() for _ in range(count)]
    paths = subsample(sorted(jpegs.rglob("*.jpg")), count)
    return [cv2.resize(read_photo(path).rgb, size) for path in paths]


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
