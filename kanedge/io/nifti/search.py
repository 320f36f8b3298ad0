"""Finding the scans among files and folders, and the files that make up each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from kanedge.errors import Failure, InputError
from kanedge.files import list_files
from kanedge.io.nifti.dataset_json import dataset_json_near, read_dataset_json
from kanedge.io.nifti.modalities import SEQUENCES, ScanFiles, is_nifti, scan_files, split_name, stem

_LABEL_WORDS = "seg|mask|gt|label|segmentation"
_LABEL_FOLDER = re.compile(
    rf"(?:(?:train|val|test)[_-])?(?:{_LABEL_WORDS}|annotation|ground[ _-]?truth)s?(?:t[rs]|val?)?",
    re.IGNORECASE,
)


def nifti_files(folder: Path) -> list[Path]:
    return [path for path in list_files(folder, {".nii", ".gz"}) if is_nifti(path)]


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


def _listed(source: Path, among_others: bool) -> list[Path]:
    from kanedge.io.nifti.files import is_our_mask

    if not source.is_dir():
        # A shell's CASE/* takes in the case's label too.
        is_label = case_beside(_LABEL_WORDS, source) is not None or is_our_mask(source)
        return [] if among_others and is_label and source.exists() else [source]
    paths = [p for p in nifti_files(source) if labelled_case(p, source) is None]
    if not (paths := [path for path in paths if not is_our_mask(path)]):
        raise InputError(f"{source}: no scans found (.nii or .nii.gz, other than labels)")
    return paths


def find_scans(sources: Sequence[Path], wanted: Sequence[str]) -> Iterator[ScanFiles | Failure]:
    """For a model of the `wanted` modalities. Labels and our own masks are passed over."""
    from kanedge.io.nifti.files import holds_several

    declared = cache(lambda folder: read_dataset_json(dataset_json_near(folder)).modalities)
    cases: dict[tuple[Path, str], dict[Path, None]] = defaultdict(dict)
    failed = False
    for source in sources:
        try:
            for path in _listed(source, len(sources) > 1):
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
    unmarked = all(not path.is_dir() and split_name(path)[1] is None for path in sources)
    if unmarked and len(sources) == len(wanted) > 1:
        return ScanFiles(tuple(sources))
    found = list(find_scans(sources, wanted))
    if len(found) != 1:
        raise InputError(f"{sources[0]}: predict takes one scan, and was given {len(found)}")
    if isinstance(found[0], Failure):
        raise InputError(found[0].error)
    return found[0]
