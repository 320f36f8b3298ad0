"""Frames to readings: what `kanedge run` reports."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass

from kanedge.io.frames import Failure, Frame
from kanedge.io.prefetch import read_ahead, side_by_side
from kanedge.metrics.severity import Leaf
from kanedge.tasks.images.result import Result
from kanedge.tasks.images.run.outputs import MASK, OVERLAY, UNCERTAINTY, OutputFolder
from kanedge.tasks.prompted.examination import CUT_OFF, OTHER_ANATOMY, Origin
from kanedge.tasks.prompted.outlines import Outline, area_mm2, outline_of
from kanedge.tasks.prompted.panes import is_cut_off


@dataclass(frozen=True)
class Dicom:
    """What a DICOM frame adds."""

    source_id: str
    area_mm2: float | None


@dataclass(frozen=True)
class Prompted:
    """What a prompted model adds."""

    box_origin: Origin
    findings: tuple[Outline, ...]
    uncertainty: str | None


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
    dicom: Dicom | None
    prompted: Prompted | None


def _marks(frame: Frame, result: Result) -> tuple[str, ...]:
    elsewhere = frame.other_anatomy and result.spec.prompted
    cut_off = any(f.area_px and is_cut_off(f.mask, frame.regions) for f in result.findings)
    return (OTHER_ANATOMY,) * elsewhere + result.quality + (CUT_OFF,) * cut_off


def _reading(frame: Frame, result: Result, files: dict[str, str], origin: Origin) -> Reading:
    mask, overlay, uncertainty = map(files.get, (MASK, OVERLAY, UNCERTAINTY))
    findings = tuple(outline_of(finding, frame.regions) for finding in result.findings)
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
        quality=_marks(frame, result),
        leaves=result.leaves,
        mask=mask,
        overlay=overlay,
        dicom=Dicom(frame.alias, area_mm2(result, frame.regions)) if frame.alias else None,
        prompted=Prompted(origin, findings, uncertainty) if result.spec.prompted else None,
    )


def readings(
    inspect: Callable[[Frame], Result],
    frames: Iterable[Frame | Failure],
    out: OutputFolder | None = None,
    origin: Origin = "operator",
    together: bool = False,
) -> Generator[Reading | Failure, None, None]:
    """The network works on the next frame while this one is measured and written.

    With `together`, several frames' pictures are made at once. Files are still named in order.
    """

    def pictured(
        item: tuple[Frame, Result] | Failure,
    ) -> tuple[Frame, Result, dict[str, bytes]] | Failure:
        return item if isinstance(item, Failure) else (*item, out.pictures(*item) if out else {})

    results = (frame if isinstance(frame, Failure) else (frame, inspect(frame)) for frame in frames)
    with (
        closing(read_ahead(results, depth=1)) as ahead,
        closing(side_by_side(pictured, ahead, together)) as items,
    ):
        for item in items:
            if isinstance(item, Failure):
                yield item
                continue
            frame, result, pictures = item
            yield _reading(frame, result, out.create(frame.stem, pictures) if out else {}, origin)
