"""SOURCE arguments as frames. A source that fails is reported, and the others go on."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kanedge.errors import Failure, InputError, require_extra
from kanedge.files import list_files
from kanedge.io import bags, stills, video
from kanedge.io.dicom import is_dicom
from kanedge.io.frames import Frame, FrameOptions
from kanedge.io.prefetch import read_ahead, side_by_side
from kanedge.redact import redact, redact_argument

Frames = Iterable[Frame | Failure]


@dataclass(frozen=True)
class FileKind:
    claims: Callable[[Path], bool]
    frames: Callable[[Path, FrameOptions], Frames]
    """It raises `InputError` to give up the file, and yields a `Failure` for one bad frame."""
    long: bool = True
    """Usually long enough to be worth choosing the fastest back end for."""


@dataclass(frozen=True)
class LiveKind:
    claims: Callable[[str], bool]
    frames: Callable[[str], Iterator[Frame]]
    """It raises `InputError` when the source stops."""


def _dicom_frames(path: Path, wanted: FrameOptions) -> Frames:
    from kanedge.io.dicom.frames import dicom_frames

    return dicom_frames(path, wanted)


_STILL = FileKind(stills.is_still, stills.still_frames, long=False)
_DICOM = FileKind(is_dicom, _dicom_frames, long=False)
FILE_KINDS = (
    _STILL,
    FileKind(video.is_video, video.file_frames),
    FileKind(bags.is_bag, bags.bag_frames),
    _DICOM,  # Last, since it opens the file to tell.
)
LIVE_KINDS = (LiveKind(video.is_live, video.live_frames),)

_NOT_PICTURES = {
    (".nii", ".nii.gz"): "a NIfTI volume",
    (".csv", ".tsv", ".txt", ".npy", ".wav"): "a signal or a table",
}
_BRIEF = 200  # photos


@dataclass(frozen=True)
class _Listed:
    path: Path
    kind: FileKind
    in_folder: bool


class _AnySuffix(frozenset[str]):
    def __contains__(self, suffix: object) -> bool:
        return True


class Sources:
    """Folders are listed at once, so that files written during the run are never read back."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._live: tuple[str, LiveKind] | None = None
        self._files: list[_Listed | Failure] = []
        for source in arguments:
            if not (kind := next((k for k in LIVE_KINDS if k.claims(source)), None)):
                self._files += _list(source)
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

    def _file_frames(self, wanted: FrameOptions) -> Iterator[Frame | Failure]:
        # Frames that stay at full size are too large to hold many of.
        together = bool(wanted.at_least) and len(self._files) > 1
        with closing(side_by_side(partial(_opened, wanted), self._files, together)) as opened:
            for frames in opened:
                yield from frames

    def frames(self, wanted: FrameOptions) -> Generator[Frame | Failure, None, None]:
        """Every frame of every file in order, and then the newest frames of a live source."""
        yield from read_ahead(self._file_frames(wanted), depth=2)
        if self._live:
            source, kind = self._live
            try:
                yield from read_ahead(kind.frames(source), depth=1, newest_only=True)
            except InputError as error:
                yield Failure(redact(source), str(error))


def _read(item: _Listed, wanted: FrameOptions) -> Frames:
    try:
        for frame in item.kind.frames(item.path, replace(wanted, in_folder=item.in_folder)):
            yield frame if isinstance(frame, Failure) else wanted.reduced(frame)
    except InputError as error:
        yield Failure(str(item.path), str(error).removeprefix(f"{item.path}: "))
    except OSError as error:
        yield Failure(str(item.path), str(error.strerror))


def _opened(wanted: FrameOptions, item: _Listed | Failure) -> Frames:
    """A photo is decoded now. Any other file is read as its frames are taken."""
    if isinstance(item, Failure):
        return [item]
    return list(_read(item, wanted)) if item.kind is _STILL else _read(item, wanted)


def _kind(path: Path) -> FileKind | None:
    return next((kind for kind in FILE_KINDS if kind.claims(path)), None)


def _mismatch(path: Path) -> str | None:
    for endings, what in _NOT_PICTURES.items():
        if path.name.lower().endswith(endings):
            return f"{what} by its name, and this model takes images"
    return None


def _list_folder(folder: Path) -> Sequence[_Listed | Failure]:
    paths = list(dict.fromkeys(map(bags.whole_bag, list_files(folder, _AnySuffix()))))
    if listed := [_Listed(path, kind, in_folder=True) for path in paths if (kind := _kind(path))]:
        return listed
    hints = (f": {path.name} is {cause}" for path in paths if (cause := _mismatch(path)))
    return [Failure(str(folder), "no images or videos in it" + next(hints, ""))]


def _list(source: str) -> Sequence[_Listed | Failure]:
    path = Path(source)
    try:
        if source and path.is_dir() and not bags.is_bag(path):
            return _list_folder(path)
        if not source or not (path.is_file() or path.is_dir()):
            cause = "no such file, folder, camera or kind of stream"
            return [Failure(redact_argument(source), cause)]
        kind = _DICOM if is_dicom(path) else _kind(path)
        if not kind and (mismatch := _mismatch(path)):
            return [Failure(source, f"it is {mismatch}")]
        return [_Listed(path, kind or _STILL, in_folder=False)]
    except OSError as error:
        return [Failure(redact(str(error.filename or source)), str(error.strerror))]
