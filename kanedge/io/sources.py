"""SOURCE arguments as frames. A source that fails is reported, and the others go on."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from kanedge.errors import Failure, InputError, require_extra
from kanedge.io import bags, stills, video
from kanedge.io.dicom import is_dicom
from kanedge.io.frames import Frame, FrameOptions
from kanedge.io.passed_over import OTHER_KIND, OWN_RESULT, PassedOver
from kanedge.io.pending import Pending
from kanedge.io.prefetch import cores, read_ahead, side_by_side
from kanedge.redact import redact, redact_argument

T = TypeVar("T")
Frames = Iterable[Frame | Pending | Failure]


@dataclass(frozen=True)
class FileKind:
    claims: Callable[[Path], bool]
    frames: Callable[[Path, FrameOptions], Frames]
    """It raises `InputError` to give up the file, and yields a `Failure` for one bad frame."""
    long: bool = True
    """Usually long enough to be worth choosing the fastest back end for."""
    why_none: str = OWN_RESULT
    """Why such a file in a folder may give no frame."""


@dataclass(frozen=True)
class LiveKind:
    claims: Callable[[str], bool]
    frames: Callable[[str], Iterator[Frame]]
    """It raises `InputError` when the source stops."""


def _dicom_frames(path: Path, wanted: FrameOptions) -> Frames:
    from kanedge.io.dicom.frames import dicom_frames

    return dicom_frames(path, wanted)


_STILL = FileKind(stills.is_still, stills.still_frames, long=False)
_DICOM = FileKind(is_dicom, _dicom_frames, long=False, why_none="DICOM with no scan in it")
FILE_KINDS = (
    _STILL,
    FileKind(video.is_video, video.pending_frames),
    FileKind(bags.is_bag, bags.bag_frames),
    _DICOM,  # Last, since it opens the file to tell.
)
LIVE_KINDS = (LiveKind(video.is_live, video.live_frames),)

_NOT_PICTURES = {
    (".nii", ".nii.gz"): "a NIfTI volume",
    (".nrrd", ".nhdr", ".mha", ".mhd"): "a volume",
    (".csv", ".tsv", ".txt", ".npy", ".wav", ".hea", ".edf", ".bdf"): "a signal or a table",
}
_BRIEF = 200  # photos
_MOST_THREADS = 8


@dataclass(frozen=True)
class _Listed:
    path: Path
    kind: FileKind
    in_folder: bool


class Sources:
    """Folders are listed at once, so that files written during the run are never read back."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._live: tuple[str, LiveKind] | None = None
        self._files: list[_Listed | Failure] = []
        self.passed_over = PassedOver()
        """Complete once every frame has been taken."""
        for source in arguments:
            if not (kind := next((k for k in LIVE_KINDS if k.claims(source)), None)):
                self._files += _list(source, self.passed_over)
            elif self._live:
                raise InputError("give one camera or stream per run, since none of them ends")
            else:
                self._live = source, kind
        kinds = [item.kind for item in self._files if isinstance(item, _Listed)]
        self.is_live, self.has_dicom = bool(self._live), _DICOM in kinds
        self.brief = not (self.is_live or len(kinds) >= _BRIEF or any(k.long for k in kinds))
        if not self.is_live and not kinds:
            causes = (f"{i.source}: {i.error}" for i in self._files[:3] if isinstance(i, Failure))
            raise InputError("; ".join(causes))
        if self.has_dicom:
            require_extra("cart", "Reading DICOM")

    def _read(self, item: _Listed, wanted: FrameOptions) -> Frames:
        given = False
        try:
            for frame in item.kind.frames(item.path, replace(wanted, in_folder=item.in_folder)):
                given = True
                yield partial(self._decoded, item, frame) if callable(frame) else frame
        except (InputError, OSError) as error:
            yield _failure(item.path, error)
        else:
            if not given:
                self.passed_over.add(item.path, item.kind.why_none)

    def _decoded(self, item: _Listed, pending: Pending) -> Frame | Failure | None:
        try:
            frame = pending()
        except (InputError, OSError) as error:
            return _failure(item.path, error)
        if frame is None:
            self.passed_over.add(item.path, item.kind.why_none)
        return frame

    def _file_frames(self, wanted: FrameOptions) -> Frames:
        for item in self._files:
            yield from [item] if isinstance(item, Failure) else self._read(item, wanted)

    def map(
        self, work: Callable[[Frame], T], wanted: FrameOptions
    ) -> Generator[T | Failure, None, None]:
        """`work` on every frame of every file, and then on the newest frames of a live source.

        Each core takes a file's frame from its bytes to the end of `work`. Results come in order.
        """

        def done(item: Frame | Pending | Failure) -> T | Failure | None:
            frame = item() if callable(item) else item
            return work(wanted.reduced(frame)) if isinstance(frame, Frame) else frame

        _recycle_frame_memory()
        # Frames that stay at full size are too large to hold many of.
        threads, ahead = (_MOST_THREADS, 3) if wanted.at_least else (2, 1)
        items = self._file_frames(wanted)
        with closing(side_by_side(done, items, min(cores(), threads), ahead)) as results:
            yield from (result for result in results if result is not None)
        if self._live:
            source, kind = self._live
            try:
                with closing(read_ahead(kind.frames(source), 1, newest_only=True)) as frames:
                    yield from map(work, frames)
            except InputError as error:
                yield Failure(redact(source), str(error))

    def frames(self, wanted: FrameOptions) -> Generator[Frame | Failure, None, None]:
        return self.map(lambda frame: frame, wanted)


def _recycle_frame_memory() -> None:
    """glibc gives each frame's memory back to the system, and to get it again costs 2 ms at 1080p.

    Once it has seen one large block freed, it keeps blocks up to that size (mallopt(3)).
    """
    np.empty(30 << 20, np.uint8)


def _failure(path: Path, error: InputError | OSError) -> Failure:
    cause = error.strerror if isinstance(error, OSError) else error
    return Failure(str(path), str(cause).removeprefix(f"{path}: "))


def _kind(path: Path) -> FileKind | None:
    return next((kind for kind in FILE_KINDS if kind.claims(path)), None)


def _mismatch(path: Path) -> str | None:
    for endings, what in _NOT_PICTURES.items():
        if path.name.lower().endswith(endings):
            return f"{what} by its name, and this model takes images"
    return None


def _list_folder(folder: Path, passed_over: PassedOver) -> Sequence[_Listed | Failure]:
    listed, others = [], []
    for path in bags.whole_bags(passed_over.files_in(folder)):
        # Opening a pipe would wait for ever.
        if not path.is_fifo() and (kind := _kind(path)):
            listed.append(_Listed(path, kind, in_folder=True))
        else:
            others.append(path)
            passed_over.add(path, OTHER_KIND)
    hints = (f": {path.name} is {cause}" for path in others if (cause := _mismatch(path)))
    hint = next(hints, f". {passed}" if (passed := passed_over.summary()) else "")
    return listed or [Failure(str(folder), f"no images or videos in it{hint}")]


def _list(source: str, passed_over: PassedOver) -> Sequence[_Listed | Failure]:
    path = Path(source)
    try:
        if source and path.is_dir():
            return _list_folder(path, passed_over)
        if not source or not path.is_file():
            cause = "no such file, folder, camera or kind of stream"
            return [Failure(redact_argument(source), cause)]
        kind = _DICOM if is_dicom(path) else _kind(path)
        if not kind and (mismatch := _mismatch(path)):
            return [Failure(source, f"it is {mismatch}")]
        return [_Listed(path, kind or _STILL, in_folder=False)]
    except OSError as error:
        return [Failure(redact(str(error.filename or source)), str(error.strerror))]
