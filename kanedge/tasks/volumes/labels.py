"""Label files, and what their values mean. Only the set can say that: BraTS's releases differ."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kanedge.arrays import Array, Mask
from kanedge.data.class_list import find_class_list
from kanedge.data.listing import Listing
from kanedge.errors import InputError
from kanedge.io.volumes.dataset_json import dataset_json_near, read_dataset_json
from kanedge.io.volumes.formats import format_name, read_volume
from kanedge.io.volumes.itk import segment_names
from kanedge.io.volumes.scan import Volume
from kanedge.metrics.segmentation import IGNORE
from kanedge.runtime.spec import MAX_CLASSES, class_name
from kanedge.tasks.volumes.spec import MAX_LABEL

HOW_TO_NAME = "Name the values in classes.txt, one to a line, as in `0 background` and `4 et`."
_ROUNDING = 0.1  # nibabel scales floats to fill an integer type, so that 1 comes back as 0.996.


@dataclass(frozen=True)
class LabelScheme:
    classes: tuple[str, ...]
    values: tuple[int, ...]
    """Each class's, in the files."""
    named: bool = True
    ignored: int | None = None
    """The value of voxels that nobody labelled."""

    @property
    def labels(self) -> dict[str, int]:
        return dict(zip(self.classes, self.values, strict=True))

    def names_all(self, segments: dict[int, str]) -> bool:
        return bool(segments) and set(segments.values()) <= set(self.classes)

    def indices(self, values: Array) -> Mask:
        table = np.full(MAX_LABEL + 1, IGNORE, np.uint8)
        table[list(self.values)] = range(len(self.values))
        return table[values]


def named_segments(path: Path) -> dict[int, str]:
    """3D Slicer numbers a file's segments as they are added, so only their names can be trusted."""
    found = segment_names(path) if format_name(path) == "NRRD" else {}
    return {value: class_name(name) for value, name in found.items()}


def _renumbered(values: Array, segments: dict[int, str], scheme: LabelScheme | None) -> Array:
    if not scheme or not scheme.names_all(segments):
        return values
    table = np.arange(max(MAX_LABEL, *segments) + 1)
    table[list(segments)] = [scheme.labels[name] for name in segments.values()]
    return table.astype(np.min_scalar_type(max(*scheme.values, int(values.max()))))[values]


def read_label(path: Path, scan: Volume, scheme: LabelScheme | None) -> Array:
    """Its values as unsigned integers, stored as the scan is. Named segments take `scheme`'s."""
    label = read_volume(path)
    if len(label.channels) > 1:
        raise InputError(
            f"{path}: a label has three axes, with one value in each voxel. "
            "In 3D Slicer, export the segments as a labelmap."
        )
    if how := label.grid.differs_from(scan.grid):
        raise InputError(f"{path} is not on the grid of {scan.name}: {how}")
    values = label.channels[0]
    if values.dtype.kind == "f":
        given, values = values, np.rint(values)
        if (between := np.abs(given - values) > _ROUNDING).any():
            raise InputError(
                f"{path}: labels must be whole numbers, and it holds {given[between][0]:.4g}. "
                "Resample labels by the nearest voxel."
            )
    if not 0 <= values.min() <= (most := values.max()) <= MAX_LABEL:
        raise InputError(f"{path}: labels must be from 0 to {MAX_LABEL}")
    values = _renumbered(values.astype(np.min_scalar_type(int(most))), named_segments(path), scheme)
    return scan.grid.as_stored(label.grid.upright(values))


def _declared_scheme(path: Path | None) -> LabelScheme | None:
    pairs = []
    for key, entry in read_dataset_json(path).labels.items():
        if isinstance(entry, list) and len(entry) != 1:
            raise InputError(f"{path}: '{key}' is a region of several values. Name each value.")
        name, value = key, str(entry[0] if isinstance(entry, list) else entry)
        name, value = (name, value) if value.isdecimal() else (value, name)
        if not value.isdecimal() or len(value) > 5 or int(value) > MAX_LABEL:
            raise InputError(f"{path}: label '{name}' needs a value from 0 to {MAX_LABEL}")
        pairs.append((int(value), class_name(name)))
    if not pairs:
        return None
    ignored = next((value for value, name in pairs if name == "ignore"), None)
    kept = [(0, "background"), *sorted(pair for pair in pairs if pair[0] not in (0, ignored))]
    values, classes = zip(*kept, strict=True)
    if not 2 <= len(set(values)) == len(set(classes)) == len(kept) <= MAX_CLASSES:
        raise InputError(f"{path}: list 2 to {MAX_CLASSES} different labels, with background as 0")
    return LabelScheme(classes, values, True, ignored)


def stated_scheme(listing: Listing) -> LabelScheme | None:
    declared = _declared_scheme(dataset_json_near(listing.folder))
    if not (listed := find_class_list(listing)):
        return declared
    numbered = [colour[0] for colour in listed.colours or () if len(set(colour)) == 1]
    if listed.colours and len(numbered) != len(listed.names):
        raise InputError(f"{listing.folder}: volumes have no colours. {HOW_TO_NAME}")
    own = LabelScheme(listed.names, tuple(numbered or range(len(listed.names))))
    if not declared:
        return own
    # It may rename the classes of dataset.json, but not move them.
    moved = any(
        n in declared.classes and n != d
        for n, d in zip(own.classes, declared.classes, strict=False)
    )
    if (
        moved
        or len(own.classes) != len(declared.classes)
        or (numbered and own.values != declared.values)
    ):
        raise InputError(f"{listing.folder}: classes.txt and dataset.json disagree. Keep one.")
    return replace(declared, classes=own.classes)


def plain_scheme(found: Collection[int], origin: Path) -> LabelScheme:
    """For a set that names no class: each is called after its value."""
    values = sorted({0, *found})
    if not 2 <= len(values) <= MAX_CLASSES:
        raise InputError(
            f"{origin}: its labels hold {len(values)} values, and need 2 to {MAX_CLASSES}"
        )
    names = ["target"] if len(values) == 2 else [f"class{value}" for value in values[1:]]
    return LabelScheme(("background", *names), tuple(values), named=False)
