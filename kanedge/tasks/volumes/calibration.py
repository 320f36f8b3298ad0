"""Windows of volumes to calibrate and validate an export on."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from kanedge.arrays import Array, Mask, subsample
from kanedge.compiler.validation.data import FEWEST_CALIBRATED, CalibrationData, ValidationSet
from kanedge.data.synthetic.volumes import draw_head
from kanedge.errors import Failure, InputError
from kanedge.io.volumes.modalities import read_scan
from kanedge.io.volumes.search import find_scans
from kanedge.metrics.segmentation import IGNORE
from kanedge.progress import say
from kanedge.tasks.images.gate import SegmentationGate
from kanedge.tasks.volumes.dataset import VolumeInfo, VolumeSet, open_volumes
from kanedge.tasks.volumes.intensity import intensity_stats, to_levels
from kanedge.tasks.volumes.spec import MIDDLE, VolumeSpec
from kanedge.tasks.volumes.view import view_of
from kanedge.tasks.volumes.windows import meeting, starts_along, window_at

GATE = SegmentationGate
_CALIBRATED, _VALIDATED, _SYNTHETIC = 24, 40, 4
_MOST_VOXELS = 1 << 22  # in each of the two lists, since time and the gate's memory go with them
_FEWEST = 8
_HEADROOM = 1.5  # A few windows miss the extremes. On real scans, room for those cost no Dice.


def _count(most: int, spec: VolumeSpec) -> int:
    return min(most, max(_FEWEST, _MOST_VOXELS // math.prod(spec.size)))


def synthetic(spec: VolumeSpec) -> ValidationSet:
    rng, windows = np.random.default_rng(2027), []
    for _ in range(_SYNTHETIC):
        voxels, _labels = draw_head(spec.size[::-1], len(spec.modalities), len(spec.classes), rng)
        channels = ((channel, intensity_stats(channel)) for channel in np.moveaxis(voxels, 3, 0))
        windows.append(np.stack([to_levels(c, s.mean, s.deviation) for c, s in channels], 3))
    return ValidationSet("drawn", windows)


def _corner(marked: Array, spec: VolumeSpec, turn: int) -> Sequence[int]:
    """One that prediction uses: that with most of `marked`, but on every third turn any."""
    sides = spec.size[::-1]
    corners = list(product(*map(starts_along, marked.shape, sides)))
    if turn % 3 == 2:
        return corners[np.random.default_rng(turn).integers(len(corners))]
    return max(corners, key=lambda at: int(marked[meeting(at, sides, marked.shape)[0]].sum()))


def _pairs(
    dataset: VolumeSet, volumes: Sequence[VolumeInfo], spec: VolumeSpec
) -> Iterator[tuple[Array, Mask]]:
    """A window of each volume, and its labels."""
    sides, to_model = spec.size[::-1], np.full(256, IGNORE, np.uint8)
    to_model[: len(dataset.scheme.classes)] = dataset.indices_in(spec)
    for turn, volume in enumerate(volumes):
        scan, stored = dataset.read(volume, spec.modalities)
        view = view_of(scan, spec)
        labels = to_model[view.labels(stored)]
        at = _corner((labels > 0) & (labels != IGNORE), spec, turn)
        yield window_at(view.levels, at, sides, MIDDLE), window_at(labels, at, sides, IGNORE)


def _validation_set(dataset: VolumeSet, spec: VolumeSpec) -> ValidationSet:
    if not dataset.val:
        raise InputError(f"{dataset.folder}: too few patients to hold some out for the gate")
    pairs = list(_pairs(dataset, subsample(dataset.val, _count(_VALIDATED, spec)), spec))
    return ValidationSet(dataset.name, [pair[0] for pair in pairs], [pair[1] for pair in pairs])


def _unlabelled(folder: Path, spec: VolumeSpec) -> list[Array]:
    """Of each scan, mostly the window with most that is unusually bright, as lesions tend to be."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    windows: list[Array] = []
    found = list(find_scans([folder], spec.modalities))
    for files in subsample(found, _count(_CALIBRATED, spec) * 3 // 2):
        try:
            if isinstance(files, Failure):
                raise InputError(files.error)
            levels = view_of(read_scan(files, spec.modalities), spec).levels
        except InputError as error:
            say(f"Left out: {error}")
            continue
        corner = _corner(levels.max(3) > MIDDLE * 3 // 2, spec, len(windows))
        windows.append(window_at(levels, corner, spec.size[::-1], MIDDLE))
    return windows


def _varied(windows: list[Array], origin: Path) -> list[Array]:
    varied = list({window.tobytes(): window for window in windows}.values())
    if len(varied) < FEWEST_CALIBRATED:
        raise InputError(
            f"{origin}: calibration needs at least {FEWEST_CALIBRATED} different volumes, and "
            f"does best with {_CALIBRATED}. It has {len(varied)}."
        )
    return varied


def gather_from(
    spec: VolumeSpec, datasets: list[VolumeSet], unlabelled: Path | None
) -> CalibrationData:
    sets, most = [_validation_set(dataset, spec) for dataset in datasets], _count(_CALIBRATED, spec)
    if unlabelled is None:
        each = max(1, most // len(datasets))
        windows = [pair[0] for d in datasets for pair in _pairs(d, subsample(d.train, each), spec)]
        return CalibrationData(_varied(windows, datasets[0].folder), sets, _HEADROOM)
    windows = _varied(_unlabelled(unlabelled, spec), unlabelled)
    if sets:
        return CalibrationData(subsample(windows, most), sets, _HEADROOM)
    held_out = ValidationSet(unlabelled.resolve().name, windows[::3])
    del windows[::3]
    return CalibrationData(windows, [held_out], _HEADROOM)


def gather(spec: VolumeSpec, folders: Sequence[Path], unlabelled: Path | None) -> CalibrationData:
    return gather_from(spec, [open_volumes(f).named_like(spec) for f in folders], unlabelled)
