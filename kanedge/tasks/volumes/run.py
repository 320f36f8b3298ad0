"""Segmenting volumes one after another: a line for each scan, with its mask and its picture."""

import io
import re
import secrets
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice, zip_longest
from os.path import abspath
from pathlib import Path
from typing import Any

from PIL import Image

from kanedge.errors import Failure, InputError
from kanedge.io.outputs import MARK, OutputFolder
from kanedge.io.passed_over import PassedOver
from kanedge.io.volumes.formats import is_series, stem
from kanedge.io.volumes.modalities import ScanFiles, read_scan, split_name
from kanedge.io.volumes.nifti import packed
from kanedge.io.volumes.search import find_scans
from kanedge.io.writers import Layout
from kanedge.progress import say
from kanedge.tasks.interface import Failures, RunRequest
from kanedge.tasks.volumes.predictor import VolumePredictor, VolumeResult
from kanedge.tasks.volumes.slices import slices, with_key


@dataclass(frozen=True)
class VolumeReading:
    source: str
    files: list[str]
    width: int
    height: int
    depth: int
    """Voxels along the file's own three axes."""
    voxel_mm: list[float] | None
    volumes_ml: dict[str, float] | None
    voxels: dict[str, int]
    labels: dict[str, int]
    """Each class's value in the mask."""
    notes: tuple[str, ...]
    mask: str | None
    overlay: str | None


def _amounts(voxels: dict[str, int], ml: dict[str, float] | None) -> dict[str, str]:
    return {name: f"{ml[name]:.2f} ml" if ml else f"{n} voxels" for name, n in voxels.items()}


def _picture(result: VolumeResult) -> bytes:
    spec, file = result.spec, io.BytesIO()
    picture = slices(result.scan, result.mask, spec.classes, spec.modalities)
    picture = with_key(picture, spec.classes, _amounts(result.voxels, result.volumes_ml))
    Image.fromarray(picture).save(file, "JPEG", quality=88, subsampling=0, comment=MARK)
    return file.getvalue()


def _names(scans: Sequence[ScanFiles]) -> dict[ScanFiles, str]:
    """Each one's case, as nnU-Net and BraTS's scorer expect, after any folders that set it off."""
    numbers = Counter((f.paths[0].parent, split_name(f.paths[0])[0]) for f in scans)
    alike: dict[str, dict[ScanFiles, tuple[str, ...]]] = defaultdict(dict)
    for files in scans:
        first = files.paths[0]
        case, mark = split_name(first)
        is_part = len(files.paths) > 1 or (mark == 0 and numbers[first.parent, case] == 1)
        alike[case if is_part else stem(first)][files] = Path(abspath(first)).parent.parts[1:]
    names = {}
    for name, folders in alike.items():
        apart = [len(set(level)) > 1 for level in zip_longest(*folders.values())]
        for files, parts in folders.items():
            own = [*compress(parts, apart), name]
            names[files] = "_".join(filter(None, own)) or "".join(parts[-1:]) or "mask"
    # As for any DICOM file, whose folders are often named after the patient.
    return names | {f: f"dicom-{secrets.token_hex(6)}" for f in scans if is_series(f.paths[0])}


def _reading(
    model: VolumePredictor, files: ScanFiles, name: str, folder: OutputFolder | None, pictures: bool
) -> VolumeReading:
    result = model.predict_scan(read_scan(files, model.spec.modalities))
    written = []
    if folder:
        contents = {".nii.gz": packed(result.to_nifti())}
        contents |= {".overlay.jpg": _picture(result)} if pictures else {}
        written = [*folder.create(name, contents).values()]
    grid, ml = result.scan.grid, result.volumes_ml
    width, height, depth = grid.shape
    mask, overlay, *_ = *written, None, None
    return VolumeReading(
        files.name,
        list(map(str, files.paths)),
        width,
        height,
        depth,
        [round(side, 6) for side in grid.voxel_mm] if grid.voxel_mm else None,
        ml and {name: float(f"{amount:.7g}") for name, amount in ml.items()},
        result.voxels,
        model.spec.labels,
        result.notes,
        mask,
        overlay,
    )


def segmented(
    model: VolumePredictor, sources: Sequence[str], out: Path | None, pictures: bool = True
) -> Iterator[VolumeReading | Failure]:
    """A scan that cannot be used is named, and the others go on."""
    if any("://" in source for source in sources):  # Not repeated, since it may hold a password.
        raise InputError("this model takes volumes in files and folders, not a stream")
    paths = [Path(source) for source in sources]
    if not any(path.exists() for path in paths):
        raise InputError(f"{paths[0]}: no such file or folder")
    found = list(find_scans(paths, model.spec.modalities, passed := PassedOver()))
    if summary := passed.summary():
        say(summary)
    names = _names([files for files in found if isinstance(files, ScanFiles)])
    folder = OutputFolder(out) if out else None

    def attempt(files: ScanFiles) -> VolumeReading | Failure:
        try:
            return _reading(model, files, names[files], folder, pictures)
        except InputError as error:
            return Failure(files.name, str(error))

    return (files if isinstance(files, Failure) else attempt(files) for files in found)


class Readings(Layout):
    def __init__(self, classes: Sequence[str]) -> None:
        plain = [re.sub(r"\W", "_", name) for name in classes[1:]]
        amounts = [f"{name}_{unit}" for unit in ("ml", "voxels") for name in plain]
        self.columns = ["source", *amounts, "notes", "mask", "overlay", "error"]

    def cells(self, row: VolumeReading | Failure) -> Iterable[Any]:
        if isinstance(row, Failure):
            return map(vars(row).get, self.columns)
        amounts = *map((row.volumes_ml or {}).get, row.voxels), *row.voxels.values()
        return row.source, *amounts, "; ".join(row.notes), row.mask, row.overlay, None

    def line(self, row: VolumeReading | Failure) -> str:
        if isinstance(row, Failure):
            return f"failed: {row.error}"
        amounts = (f"{name} {n}" for name, n in _amounts(row.voxels, row.volumes_ml).items())
        return f"{row.source}: {', '.join(amounts)}" + "".join(f" ({note})" for note in row.notes)


def run(request: RunRequest) -> Failures:
    if request.link:
        raise InputError(
            "a volume is a patient's scan, so its name, mask and sizes never go to MQTT. "
            "Use --out, --json or --csv."
        )
    model, failures = request.load(request.few_files), 0
    items = segmented(model, request.sources, request.out, request.overlay)
    write = Readings(model.classes).writer(request.form, sys.stdout)
    for item in islice(items, request.max_frames):
        failures += isinstance(item, Failure)
        write(item)
    return Failures(failures)
