"""Frames to readings: what `kanedge run` reports."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass

from kanedge.field.ahead import read_ahead
from kanedge.field.frames import Failure, Frame
from kanedge.field.outputs import OutputFolder
from kanedge.measure.severity import Leaf
from kanedge.runtime.result import Result


@dataclass(frozen=True)
class Reading:
    source: str
    frame: int | None
    time_s: float | None
    width: int
    height: int
    severity_pct: float | None
    basis: str | None
    grade: str | None
    lesion_count: int | None
    reason: str | None
    quality: tuple[str, ...]
    leaves: tuple[Leaf, ...]
    mask: str | None
    overlay: str | None


def _reading(frame: Frame, result: Result, out: OutputFolder | None) -> Reading:
    mask, overlay = out.write(frame, result) if out else (None, None)
    return Reading(
        source=frame.source,
        frame=frame.index,
        time_s=frame.time_s,
        width=result.size[0],
        height=result.size[1],
        severity_pct=result.severity_pct,
        basis=result.basis,
        grade=result.grade,
        lesion_count=result.lesion_count,
        reason=result.reason,
        quality=result.quality,
        leaves=result.leaves,
        mask=str(mask) if mask else None,
        overlay=str(overlay) if overlay else None,
    )


def readings(
    inspect: Callable[[Frame], Result],
    frames: Iterable[Frame | Failure],
    out: OutputFolder | None = None,
) -> Generator[Reading | Failure, None, None]:
    """The network works on the next frame while this one is measured and written."""
    results = (frame if isinstance(frame, Failure) else (frame, inspect(frame)) for frame in frames)
    with closing(read_ahead(results, depth=1)) as ahead:
        for item in ahead:
            yield item if isinstance(item, Failure) else _reading(*item, out)
