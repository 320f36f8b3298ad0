"""Finding the scans among files and folders, and the files that make up each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from kanedge.errors import Failure, InputError
from kanedge.files import walk
from kanedge.io.passed_over import OTHER_KIND, OWN_RESULT, PassedOver
from kanedge.io.volumes.dataset_json import dataset_json_near, read_dataset_json
from kanedge.io.volumes.formats import ENDINGS, is_series, is_volume_file, stem
from kanedge.io.volumes.modalities import SEQUENCES, ScanFiles, scan_files, split_name
from kanedge.io.volumes.series import may_be_slice, volume_of, volumes_in

_DATA_FILES = (".raw", ".zraw", ".raw.gz")
_LABEL_WORDS = "seg|mask|gt|label|segmentation"
_LABEL_FOLDER = re.compile(
    rf"(?:(?:train|val|test)[_-])?(?:{_LABEL_WORDS}|annotation|ground[ _-]?truth)s?(?:t[rs]|val?)?",
    re.IGNORECASE,
)


def _volumes_among(files: list[Path]) -> dict[Path, Sequence[Path]]:
    """Each volume, with the files that hold it."""
    found: dict[Path, Sequence[Path]] = {}
    searched = set()
    for path in files:
        if is_volume_file(path):
            detached = path.suffix.lower() in (".mhd", ".nhdr")
            found[path] = [path, *(path.with_suffix(ending) for ending in _DATA_FILES if detached)]
        elif path.parent not in searched and may_be_slice(path):
            searched.add(path.parent)
            found |= {name: series.files for name, series in volumes_in(path.parent).items()}
    return found


def volume_files(folder: Path, series: bool = True) -> list[Path]:
    """A DICOM series counts as one. Finding those reads each of their files."""
    return list(_volumes_among([p for p in walk(folder)[0] if series or is_volume_file(p)]))


def case_beside(words: str, path: Path) -> str | None:
    """Where it is named CASE_WORD, WORD-12 or just WORD: the case, the number, or nothing."""
    word = f"(?:{words})s?"
    named = re.fullmatch(rf"(?:(.*)[_-])?{word}|{word}[_-]?(\d+)", stem(path), re.IGNORECASE)
    return (named[1] or named[2] or "") if named else None


def labelled_case(path: Path, folder: Path) -> str | None:
    """The case that it labels, if its name or a folder below `folder` marks it as a label."""
    if (case := case_beside(_LABEL_WORDS, path)) is not None:
        return case
    inside = any(map(_LABEL_FOLDER.fullmatch, path.relative_to(folder).parts[:-1]))
    return stem(path) if inside else None


def _why_no_scan(path: Path, folder: Path) -> str | None:
    from kanedge.io.volumes.nifti import is_our_mask

    if is_our_mask(path):
        return OWN_RESULT
    return None if labelled_case(path, folder) is None else "named as labels"


def _listed(source: Path, among_others: bool, passed: PassedOver) -> list[Path]:
    if not source.is_dir():
        # A shell's CASE/* takes in the case's label too.
        if among_others and source.exists() and (why := _why_no_scan(source, source.parent)):
            passed.add(source, why)
            return []
        return [volume_of(source)[0] if source.exists() and is_series(source) else source]
    volumes, scans = _volumes_among(files := passed.files_in(source)), []
    for name, own in volumes.items():
        if why := _why_no_scan(name, source):
            for path in filter(Path.exists, own):
                passed.add(path, why)
        else:
            scans.append(name)
    used = {path for own in volumes.values() for path in own}
    for path in (path for path in files if path not in used):
        passed.add(path, "in DICOM, but of no volume" if may_be_slice(path) else OTHER_KIND)
    if not scans:
        raise InputError(f"{source}: no scans found ({ENDINGS} or DICOM series, other than labels)")
    return scans


def find_scans(
    sources: Sequence[Path], wanted: Sequence[str], passed: PassedOver | None = None
) -> Iterator[ScanFiles | Failure]:
    """For a model of the `wanted` modalities. Labels and our own masks are `passed` over."""
    from kanedge.io.volumes.nifti import holds_several

    declared = cache(lambda folder: read_dataset_json(dataset_json_near(folder)).modalities)
    cases: dict[tuple[Path, str], dict[Path, None]] = defaultdict(dict)
    failed = False
    for source in sources:
        try:
            for path in _listed(source, len(sources) > 1, passed or PassedOver()):
                case, mark = split_name(path)
                if isinstance(mark, str):
                    together = len(wanted) > 1 or wanted[0] in SEQUENCES
                else:
                    several = mark is not None and len(declared(path.parent) or wanted) > 1
                    together = several and not holds_several(path)
                cases[path.parent, case if together else path.name][path] = None
        except (InputError, OSError) as error:
            failed = True
            yield Failure(str(source), str(error))
    if not cases and not failed:
        yield Failure(str(sources[0]), f"{sources[0]} and the other files are labels, not scans")
    for (folder, _), paths in cases.items():
        try:
            yield scan_files(list(paths), declared(folder))
        except InputError as error:
            yield Failure(ScanFiles(tuple(paths)).name, str(error))


def one_scan(sources: Sequence[Path], wanted: Sequence[str]) -> ScanFiles:
    """Files whose names say nothing are its modalities, in the order given."""
    unmarked = all(not is_series(path) and split_name(path)[1] is None for path in sources)
    if unmarked and len(sources) == len(wanted) > 1:
        return ScanFiles(tuple(sources))
    found = list(find_scans(sources, wanted))
    if len(found) != 1:
        raise InputError(f"{sources[0]}: predict takes one scan, and was given {len(found)}")
    if isinstance(found[0], Failure):
        raise InputError(found[0].error)
    return found[0]
