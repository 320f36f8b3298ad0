"""A folder of labelled volumes. Every file is read once as it opens, so faults show at once."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from kanedge.arrays import Array, Bounds, Mask
from kanedge.data.example import Example, Fault, Labels
from kanedge.data.formats.split_lists import listed_splits
from kanedge.data.group_table import find_table, read_groups
from kanedge.data.listing import Listing
from kanedge.data.splits import held_out
from kanedge.errors import InputError
from kanedge.io.volumes.dataset_json import dataset_json_near, read_dataset_json
from kanedge.io.volumes.formats import stem
from kanedge.io.volumes.grid import VoxelGrid
from kanedge.io.volumes.modalities import plain_modalities, read_scan, split_name
from kanedge.io.volumes.scan import Volume
from kanedge.progress import say, tracked
from kanedge.tasks.volumes.labels import (
    HOW_TO_NAME,
    LabelScheme,
    named_segments,
    plain_scheme,
    read_label,
    stated_scheme,
)
from kanedge.tasks.volumes.layout import VolumeCase, find_cases, layout_name
from kanedge.tasks.volumes.spec import VolumeSpec
from kanedge.tasks.volumes.view import body_of, spreads_of

_MOST_SAID = 20
LEARNED = ("train", "val", None)


@dataclass(frozen=True, eq=False)
class VolumeInfo:
    """A case that was read without fault, and what was seen."""

    case: VolumeCase
    grid: VoxelGrid
    body: Bounds
    modalities: tuple[str, ...]
    counts: dict[int, int]
    """Voxels of each label value but 0."""
    digest: bytes
    """The same for copies of a scan, however they are stored."""
    notes: tuple[str, ...]
    segments: dict[int, str]
    """What its label file calls each value, unless the set's classes have all of those names."""


def _volume_info(case: VolumeCase, scheme: LabelScheme | None) -> VolumeInfo:
    scan = read_scan(case.files)
    values, segments = read_label(case.label, scan, scheme), named_segments(case.label)
    found, counts = np.unique(values[values > 0], return_counts=True)
    body = body_of(scan, spreads_of(scan))
    sample = scan.grid.upright(scan.channels[0])[body][::2, ::2, ::2].astype(np.float32)
    return VolumeInfo(
        case,
        scan.grid,
        body,
        case.files.modalities or plain_modalities(len(scan.channels)),
        dict(zip(found.tolist(), counts.tolist(), strict=True)),
        hashlib.sha256(sample.tobytes()).digest(),
        scan.notes,
        {} if scheme and scheme.names_all(segments) else segments,
    )


@dataclass(frozen=True)
class VolumeSet:
    folder: Path
    layout: str
    scheme: LabelScheme
    modalities: tuple[str, ...]
    volumes: list[VolumeInfo]
    faults: tuple[Fault, ...]

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @property
    def scored_split(self) -> str | None:
        """val or test, where that is all it holds."""
        splits = {volume.case.split for volume in self.volumes}
        return splits.pop() if splits in ({"val"}, {"test"}) else None

    @cached_property
    def _split(self) -> tuple[list[VolumeInfo], list[VolumeInfo]]:
        train = [v for v in self.volumes if v.case.split in ("train", None)]
        if (val := [v for v in self.volumes if v.case.split == "val"]) or not train:
            return train, val
        examples = [Example(v.case.label, (), None, v.case.patient) for v in train]
        copies = np.unique([v.digest.hex() for v in train], return_inverse=True)[1]
        sides = list(zip(train, held_out(examples, copies), strict=True))
        return [v for v, held in sides if not held], [v for v, held in sides if held]

    @property
    def train(self) -> list[VolumeInfo]:
        return self._split[0]

    @property
    def val(self) -> list[VolumeInfo]:
        return self._split[1]

    @property
    def splits(self) -> dict[str, list[VolumeInfo]]:
        test = [volume for volume in self.volumes if volume.case.split == "test"]
        named = {"train": self.train, "val": self.val, "test": test}
        return {name: volumes for name, volumes in named.items() if volumes}

    def leaks(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """A message and the files, for each patient or scan that the set puts in two splits."""
        sides: dict[str | bytes, dict[str, str]] = defaultdict(dict)
        for split, volumes in self.splits.items():
            for volume in volumes:
                sides[volume.digest].setdefault(split, volume.case.files.name)
                if volume.case.patient:
                    sides[volume.case.patient].setdefault(split, volume.case.files.name)
        for shared, files in sides.items():
            if len(files) > 1:
                who = f"patient {shared}" if isinstance(shared, str) else "one scan"
                where = " and ".join(f"{name} ({split})" for split, name in files.items())
                yield f"{who} is in two splits: {where}", tuple(files.values())

    def read(self, volume: VolumeInfo, modalities: Sequence[str]) -> tuple[Volume, Mask]:
        """The scan, and its labels on the same grid in this set's class indices."""
        scan = read_scan(volume.case.files, modalities)
        return scan, self.scheme.indices(read_label(volume.case.label, scan, self.scheme))

    def named_like(self, spec: VolumeSpec) -> "VolumeSet":
        """A set with no names takes a model's, if it has the same values and is not BraTS."""
        if self.scheme.named or self.scheme.classes == spec.classes:
            return self
        values = tuple(spec.labels.values())
        plain = plain_scheme(values, self.folder).classes == spec.classes
        fits = set(self.scheme.values) <= set(values) if plain else self.scheme.values == values
        if not fits or (self.layout == "BraTS" and not plain):
            raise InputError(
                f"{self.folder} does not say what its label values mean, and the model knows "
                f"{', '.join(spec.classes)}. {HOW_TO_NAME}"
            )
        return replace(self, scheme=LabelScheme(spec.classes, values, named=False))

    def indices_in(self, spec: VolumeSpec) -> Array:
        """uint8: the model's index for each of the set's classes."""
        names = self.scheme.classes
        if unknown := [name for name in names if name not in spec.classes]:
            raise InputError(
                f"{self.folder} labels {', '.join(unknown)}, but the model knows "
                f"{', '.join(spec.classes)}. Classes are matched by name."
            )
        return np.array([spec.classes.index(name) for name in names], np.uint8)


def _misfit(
    volume: VolumeInfo, modalities: tuple[str, ...], scheme: LabelScheme | None
) -> str | None:
    if volume.modalities != modalities:
        missing = [name for name in modalities if name not in volume.modalities]
        cause = f"missing modality {', '.join(missing)}. " * bool(
            missing and volume.case.files.modalities
        )
        return (
            f"{volume.case.files.name}: {cause}It has {', '.join(volume.modalities)}, and the "
            f"other scans have {', '.join(modalities)}."
        )
    if scheme and (unknown := volume.counts.keys() - {*scheme.values, scheme.ignored}):
        known = ", ".join(f"{v} {n}" for v, n in zip(scheme.values, scheme.classes, strict=True))
        return (
            f"{volume.case.label} holds {min(unknown)}, but the classes are {known}. {HOW_TO_NAME}"
        )
    return None


def _misnumbered(volume: VolumeInfo, usual: dict[str, int]) -> str | None:
    for value, name in volume.segments.items():
        if value != usual[name] and value in volume.counts:
            return (
                f"{volume.case.label} gives {name} the value {value}, where the set gives it "
                f"{usual[name]}. List every segment's name in classes.txt."
            )
    return None


def _fitting(
    read: list[VolumeInfo], scheme: LabelScheme | None, faults: list[Fault]
) -> tuple[tuple[str, ...], list[VolumeInfo]]:
    """The usual modalities, and the volumes that agree with the rest. Others add to `faults`."""
    usual = Counter(volume.modalities for volume in read)
    modalities, volumes = max(usual, key=lambda m: (usual[m], len(m)), default=()), []
    segments = Counter(pair for volume in read for pair in volume.segments.items()).most_common()
    values = {name: value for (value, name), _ in reversed(segments)}
    values |= scheme.labels if scheme else {}
    for volume in read:
        if cause := _misfit(volume, modalities, scheme) or _misnumbered(volume, values):
            faults.append(Fault("broken", volume.case.label, cause, volume.case.split))
        else:
            volumes.append(volume)
    return modalities, volumes


def _as_listed(name: str, path: Path, split: str | None) -> Example:
    """A list or a table names a case, and so its file where that has the same name."""
    own = path if stem(path).casefold() == name.casefold() else path.with_name(f"{name}.nii.gz")
    return Example(own, (), split)


def _with_lists(cases: list[VolumeCase], bare: list[Path], listing: Listing) -> list[VolumeCase]:
    """With the splits of val.txt and its like, and the patients of groups.csv."""
    named = [_as_listed(case.name, case.files.paths[0], case.split) for case in cases]
    unused = [_as_listed(split_name(path)[0] or path.parent.name, path, "test") for path in bare]
    splits = listed_splits(Labels("", named + unused), listing) if cases else {}
    table = find_table(listing) if cases else None
    groups = read_groups(table, named, listing) if table else [None] * len(cases)
    return [
        replace(
            case,
            split=case.split if case.split in ("val", "test") else splits.get(e.source, case.split),
            patient=group or case.patient,
        )
        for case, e, group in zip(cases, named, groups, strict=True)
    ]


def index_volumes(folder: Path, splits: Collection[str | None] | None) -> VolumeSet:
    """These splits, or with None the one to score: val, or else test, or else all."""
    listing = Listing(folder)
    declared = read_dataset_json(dataset_json_near(folder)).modalities
    cases, faults, bare = find_cases(folder, declared)
    cases = _with_lists(cases, bare, listing)
    if splits is None:
        present = {case.split for case in cases}
        splits = next(([s] for s in ("val", "test") if s in present), LEARNED)
    faults, read = [fault for fault in faults if fault.split in splits], []
    scheme = stated_scheme(listing)
    cases = [case for case in cases if case.split in splits]
    for case in tracked(cases, f"reading {folder}"):
        try:
            read.append(_volume_info(case, scheme))
        except InputError as error:
            faults.append(Fault("broken", case.files.paths[0], str(error), case.split))
    modalities, volumes = _fitting(read, scheme, faults)
    found = {value for volume in volumes for value in volume.counts}
    scheme = scheme or plain_scheme(found if volumes else [1], folder)
    return VolumeSet(folder, layout_name(cases), scheme, modalities, volumes, tuple(faults))


def open_volumes(folder: Path, splits: Collection[str | None] | None = LEARNED) -> VolumeSet:
    """As `index_volumes`, naming what was left out, and refusing a set with nothing left."""
    dataset = index_volumes(folder, splits)
    messages = [fault.message for fault in dataset.faults]
    if not dataset.volumes:
        more = f" (and {len(messages) - 1} more cannot be used)" * (len(messages) > 1)
        raise InputError(
            messages[0] + more
            if messages
            else f"{folder}: no labelled volumes found. Put NAME.nii.gz in images/ and in labels/."
        )
    for message in messages[:_MOST_SAID]:
        say(f"Left out: {message}")
    if len(messages) > _MOST_SAID:
        say(f"Left out: {len(messages) - _MOST_SAID} more, which `kanedge check` names")
    return dataset


def open_scored_volumes(folder: Path, held_out: bool = False) -> VolumeSet:
    """Its val split, or else its test split or all. With `held_out`, what training validates on."""
    if not held_out:
        return open_volumes(folder, None)
    if not (dataset := open_volumes(folder)).val:
        raise InputError(f"{folder}: too few patients to hold some out")
    val = [replace(volume, case=replace(volume.case, split="val")) for volume in dataset.val]
    return replace(dataset, volumes=val)
