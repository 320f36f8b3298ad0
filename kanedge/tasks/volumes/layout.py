"""Pairing a set's scans with their labels, by the names of files and folders."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from kanedge.data.example import Fault
from kanedge.data.layout import plain_folders, sibling_splits, split_named
from kanedge.errors import InputError
from kanedge.io.volumes.formats import format_name, stem
from kanedge.io.volumes.modalities import ScanFiles, scan_files, split_name
from kanedge.io.volumes.nifti import is_our_mask
from kanedge.io.volumes.search import case_beside, labelled_case, volume_files

_DECATHLON = re.compile(r"(?:images|labels|masks)(tr|ts|va|val)", re.IGNORECASE)
_ROLE_FOLDER = re.compile(r"(?:seg|segmentation|volume|scan|dicom)s?", re.IGNORECASE)
_SCAN_WORDS = "image|img|imaging|volume|vol|scan|dicom"
_BRATS_PART = re.compile(r"brats.*(validation)[_-]?data", re.IGNORECASE)
_SPLITS = {"tr": "images", "ts": "test", "va": "val", "val": "val", "validation": "val"}
_LABEL_FORMATS = ". Labels are NIfTI, NRRD or MetaImage files: convert DICOM's SEG and RTSTRUCT."
_PATIENT = re.compile(
    r"(brats-[a-z-]+-\d+|brats1[789]_[a-z0-9]+_[a-z0-9]+)[_-]\d+|(sub-[a-z0-9]+)(?:_.*)?"
)


@dataclass(frozen=True)
class VolumeCase:
    name: str
    files: ScanFiles
    label: Path
    split: str | None
    patient: str | None
    """Where the name tells a patient from a visit, as those of BraTS and BIDS do."""


def _place(path: Path, folder: Path) -> tuple[str, ...]:
    names = (n for n in path.relative_to(folder).parts[:-1] if not _ROLE_FOLDER.fullmatch(n))
    parts = ((name, _DECATHLON.fullmatch(name) or _BRATS_PART.search(name)) for name in names)
    return plain_folders(_SPLITS[part[1].lower()] if part else name for name, part in parts)


def _split(place: tuple[str, ...], twins: dict[str, str]) -> str | None:
    named = {split_named(name) or twins.get(name) for name in place}
    return next((split for split in ("test", "val", "train") if split in named), None)


def layout_name(cases: list[VolumeCase]) -> str:
    if any(_DECATHLON.fullmatch(case.label.parent.name) for case in cases):
        return "Decathlon"
    by_sequence = (isinstance(split_name(case.files.paths[0])[1], str) for case in cases)
    return (
        "BraTS" if any(by_sequence) else format_name(cases[0].files.paths[0]) if cases else "NIfTI"
    )


def _possible_cases(path: Path, is_alone: bool) -> list[str]:
    """Closest first. A scan alone in its folder may have a label that is only called one."""
    names = (
        stem(path),
        split_name(path)[0],
        case_beside(_SCAN_WORDS, path),
        "" if is_alone else None,
    )
    return [name.casefold() for name in names if name is not None]


def find_cases(
    folder: Path, declared: tuple[str, ...] | None
) -> tuple[list[VolumeCase], list[Fault], list[Path]]:
    """The cases, the faults, and the scans with no label.

    Those are faults too, unless their whole split has no labels, as a challenge's may.
    """
    labels: dict[tuple[tuple[str, ...], str], list[Path]] = defaultdict(list)
    scans: dict[tuple[tuple[str, ...], str], list[Path]] = defaultdict(list)
    places = {}
    for path in volume_files(folder):
        if (case := labelled_case(path, folder)) is not None:
            labels[_place(path, folder), case.casefold()].append(path)
        elif not is_our_mask(path):
            places[path] = _place(path, folder)
    crowds = Counter(places.values())
    for path, place in places.items():
        names = _possible_cases(path, crowds[place] == 1)
        scans[place, next((n for n in names if (place, n) in labels), names[1])].append(path)
    cases, faults, advice = [], [], "" if labels else _LABEL_FORMATS
    twins = sibling_splits({name for place, _ in scans for name in place})
    labelled_splits = {_split(place, twins) for place, _ in labels}
    for key in scans | labels:
        own, label, split = scans.get(key), labels.get(key), _split(key[0], twins)
        if own and label:
            name = key[1] or (key[0] or (folder.resolve().name,))[-1]
            visit = _PATIENT.fullmatch(name)
            try:
                if len(label) > 1:
                    raise InputError(f"{label[0]} and {label[1]} label the same scan. Keep one.")
                files = scan_files(own, declared)
            except InputError as error:
                faults.append(Fault("broken", own[0], str(error), split))
            else:
                cases.append(
                    VolumeCase(name, files, label[0], split, visit and (visit[1] or visit[2]))
                )
        elif label:
            faults.append(Fault("unpaired", label[0], f"no scan for {label[0]}", split))
        elif own and (split in labelled_splits or not labels):
            faults.append(Fault("unpaired", own[0], f"no label for {own[0]}{advice}", split))
    return cases, faults, [own[0] for key, own in scans.items() if key not in labels]
