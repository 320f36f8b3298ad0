"""What file names say of modalities, and putting a scan's channels in a model's order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kanedge.errors import InputError
from kanedge.io.volumes.formats import read_volume, stem
from kanedge.io.volumes.scan import Volume

SEQUENCES = ("t1", "t1ce", "t2", "flair")
_ALIASES = {
    **dict.fromkeys(["t1", "t1n", "t1w"], "t1"),
    **dict.fromkeys(["t1ce", "t1c", "t1gd"], "t1ce"),
    **dict.fromkeys(["t2", "t2w"], "t2"),
    **dict.fromkeys(["flair", "t2f"], "flair"),
}
_NAMED = re.compile(rf"(?:(.*)[_-])?({'|'.join(_ALIASES)})", re.IGNORECASE)
_NUMBERED = re.compile(r"(.+)_(00[01]\d)")


def modality_name(typed: str) -> str:
    """`T1w` and `t1n` are one modality."""
    name = " ".join(typed.split()).casefold()
    return _ALIASES.get(name, name)


def plain_modalities(count: int) -> tuple[str, ...]:
    return ("image",) if count == 1 else tuple(f"channel{index}" for index in range(count))


def split_name(path: Path) -> tuple[str, str | int | None]:
    """The case, and the modality: by name as BraTS gives it, or by number as nnU-Net does."""
    if named := _NAMED.fullmatch(stem(path)):
        return named[1] or "", modality_name(named[2])
    if numbered := _NUMBERED.fullmatch(stem(path)):
        return numbered[1], int(numbered[2])
    return stem(path), None


@dataclass(frozen=True)
class ScanFiles:
    paths: tuple[Path, ...]
    modalities: tuple[str, ...] | None = None
    """Of their channels in turn, where names say."""

    @property
    def name(self) -> str:
        """The file, or a pattern for the files."""
        if len(self.paths) == 1:
            return str(self.paths[0])
        return str(self.paths[0].with_name(f"{split_name(self.paths[0])[0]}*"))


def scan_files(paths: Sequence[Path], declared: tuple[str, ...] | None = None) -> ScanFiles:
    """One case's files. `declared` are the modalities that its set lists."""
    from kanedge.io.volumes.nifti import holds_several

    given = ScanFiles(tuple(paths), declared)
    marks = [split_name(path)[1] for path in paths]
    if marks == [None]:
        return given
    if None in marks or len(set(map(type, marks))) > 1:
        listed = ", ".join(path.name for path in paths)
        raise InputError(f"{given.name}: its files are not named as a case's modalities: {listed}")
    by_mark = dict(zip(marks, paths, strict=True))
    if len(by_mark) < len(paths):
        twice = [str(p) for p, mark in zip(paths, marks, strict=True) if marks.count(mark) > 1]
        raise InputError(f"{' and '.join(twice[:2])} are the same modality. Keep one.")
    if isinstance(marks[0], str):
        names = tuple(name for name in SEQUENCES if name in by_mark)
        return ScanFiles(tuple(by_mark[name] for name in names), names)
    if len(paths) == 1 and (len(declared or ()) < 2 or holds_several(paths[0])):
        return given  # The number may be the case's own.
    count = max(len(paths), len(declared or ()))
    if missing := [f"_{number:04}" for number in range(count) if number not in by_mark]:
        raise InputError(f"{given.name}: no file for modality {', '.join(missing)}")
    return ScanFiles(tuple(by_mark[number] for number in range(count)), declared)


def channel_order(name: str, have: Sequence[str] | None, wanted: Sequence[str]) -> list[int] | None:
    """Where each wanted modality is among those that a scan has. None where names do not say."""
    if have is None or tuple(have) == plain_modalities(len(have)):
        return None
    if not (missing := [modality for modality in wanted if modality not in have]):
        return [have.index(modality) for modality in wanted]
    if len(have) == len(wanted) == 1 and not {*have, *wanted} <= {*SEQUENCES, "ct"}:
        return None  # One of the two names is as vague as "MRI".
    raise InputError(
        f"{name}: missing modality {', '.join(missing)}. It has {', '.join(have)}, and the model "
        f"takes {', '.join(wanted)}."
    )


def _joined(name: str, parts: list[Volume]) -> Volume:
    first = parts[0]
    for part in parts[1:]:
        if how := part.grid.differs_from(first.grid):
            raise InputError(f"{part.name} is not on the grid of {first.name}: {how}")
    channels = (first.grid.as_stored(p.grid.upright(c)) for p in parts for c in p.channels)
    return replace(first, name=name, channels=tuple(channels))


def read_scan(files: ScanFiles, wanted: Sequence[str] | None = None) -> Volume:
    """With the `wanted` modalities in their order, or else with all."""
    have = files.modalities
    order = channel_order(files.name, have, wanted) if wanted else None
    if order and have and len(order) < len(have) == len(files.paths):
        # The others need not be sound, nor on the same grid.
        paths, names = zip(*((files.paths[at], have[at]) for at in sorted(order)), strict=True)
        return read_scan(ScanFiles(paths, names), wanted)
    scan = _joined(files.name, [read_volume(path) for path in files.paths])
    if have and len(have) != len(scan.channels):
        raise InputError(
            f"{scan.name}: it holds {len(scan.channels)} modalities, and should hold "
            f"{len(have)}: {', '.join(have)}"
        )
    if order:
        return replace(scan, channels=tuple(scan.channels[index] for index in order))
    if not wanted or tuple(wanted) == plain_modalities(len(wanted)):
        return scan
    if len(wanted) > 1:
        note = f"nothing names its modalities, so they were read as {', '.join(wanted)}"
    elif have and have != plain_modalities(1):
        note = f"its modality is called {have[0]}, and was read as the model's {wanted[0]}"
    else:
        return scan
    return replace(scan, notes=(*scan.notes, note))
