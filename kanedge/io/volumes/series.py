"""A DICOM series as one volume. Slices are placed by their positions, never by their names."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError, require_extra
from kanedge.io.dicom import SUFFIXES, is_dicom
from kanedge.io.dicom.redaction import silence_libraries
from kanedge.io.volumes.itk import simple_itk
from kanedge.io.volumes.scan import LPS_TO_RAS, Volume, checked_shape, scan_of

_SCANNERS_NAME = re.compile(r"(\.(ima|img|mr|ct|\w*\d\w*))?", re.IGNORECASE)
_MOST_ASTRAY = 0.1  # of the step between slices. Scanners round their positions.


@dataclass(frozen=True)
class _Slice:
    path: Path
    frame: int
    shape: tuple[int, int]
    """Columns and rows."""
    position: tuple[float, ...]
    steps: tuple[float, ...]
    """In millimetres, to the next column and then to the next row."""


@dataclass(frozen=True)
class Series:
    files: tuple[Path, ...]
    slices: tuple[_Slice, ...] = ()
    fault: str | None = None

    @property
    def is_volume(self) -> bool:
        """And not a report, a localizer, a screenshot or a cine loop. A damaged one may be."""
        return bool(self.fault) or len({part.position for part in self.slices}) > 1


def may_be_slice(path: Path) -> bool:
    named = path.suffix.lower() in SUFFIXES or _SCANNERS_NAME.fullmatch(path.suffix)
    return bool(named) and is_dicom(path)


def _is_lost_slice(path: Path) -> bool:
    """A copy that failed leaves an empty file, with a name such as IM0012."""
    return bool(re.search(r"\d$", path.name)) and not path.stat().st_size


def _of_frame(header: Any, frame: int, group: str, keyword: str) -> Any:
    """An enhanced file states it for each frame or for all, and a classic one at its top."""
    own = header.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    for holder in (*own, *header.get("SharedFunctionalGroupsSequence", [])):
        if holder.get(group):
            return holder.get(group)[0].get(keyword)
    return header.get(keyword)


def _slices(path: Path, header: Any) -> list[_Slice]:
    frames, found = int(header.get("NumberOfFrames") or 1), []
    placed = frames == 1 or "PerFrameFunctionalGroupsSequence" in header
    grey = str(header.get("PhotometricInterpretation")).startswith("MONOCHROME")
    grey &= header.get("Modality") != "SEG"
    if not placed or not grey or {"LOCALIZER", "MOSAIC"} & set(header.get("ImageType") or ()):
        return []
    scales = set()
    for frame in range(frames):
        position = _of_frame(header, frame, "PlanePositionSequence", "ImagePositionPatient")
        axes = _of_frame(header, frame, "PlaneOrientationSequence", "ImageOrientationPatient")
        spacing = _of_frame(header, frame, "PixelMeasuresSequence", "PixelSpacing")
        if not (position and axes and spacing):
            return []
        steps = np.reshape(axes, (2, 3)).astype(float) * [[float(spacing[1])], [float(spacing[0])]]
        shape, (x, y, z) = (int(header.Columns), int(header.Rows)), map(float, position)
        found.append(_Slice(path, frame, shape, (x, y, z), tuple(steps.ravel())))
        group = "PixelValueTransformationSequence"
        scales.add(
            tuple(_of_frame(header, frame, group, f"Rescale{k}") for k in ("Slope", "Intercept"))
        )
    if len(scales) > 1:
        raise InputError(f"the frames of {path.name} are scaled differently. Convert it to NIfTI.")
    return found


def _header(path: Path) -> tuple[str, list[_Slice]]:
    """Its series, and its slices if it has any."""
    require_extra("volumes", "Reading a DICOM series")
    import pydicom

    silence_libraries()
    try:
        header = pydicom.dcmread(path, defer_size=1 << 12, force=True)
        if "DirectoryRecordSequence" in header:
            return "", []
        if "Image Storage" in header.SOPClassUID.name and "PixelData" not in header:
            raise EOFError
        return str(header.SeriesInstanceUID), _slices(path, header)
    except InputError:
        raise
    except Exception:  # Its words may quote the patient's data.
        raise InputError(f"{path.name} is truncated or damaged") from None


@lru_cache(4)
def _grouped(stamps: tuple[tuple[Path, int], ...]) -> list[Series]:
    slices: dict[tuple[str, bool], list[_Slice]] = defaultdict(list)
    files, fault = defaultdict(list), None
    for path, _ in stamps:
        try:
            uid, own = _header(path)
        except InputError as error:
            fault = fault or str(error)
            continue
        files[uid, bool(own)].append(path)
        slices[uid, bool(own)] += own
    if fault:  # It may be the last slice of any of them, whose loss nothing else would show.
        return [Series(tuple(path for path, _ in stamps), fault=fault)]
    return [Series(tuple(paths), tuple(slices[key])) for key, paths in files.items()]


def series_in(folder: Path) -> list[Series]:
    """Of its own files, and not those further down."""
    paths = (p for p in sorted(folder.iterdir()) if p.name[0] != "." and p.is_file())
    return _grouped(
        tuple((p, p.stat().st_mtime_ns) for p in paths if may_be_slice(p) or _is_lost_slice(p))
    )


def volumes_in(folder: Path) -> dict[Path, Series]:
    """Each by what stands for it: the folder if it holds one, or else the series' first file."""
    found = [series for series in series_in(folder) if series.is_volume]
    return {series.files[0] if found[1:] else folder: series for series in found}


def volume_of(path: Path) -> tuple[Path, Series]:
    """For a series' folder, or any of its files."""
    for name, series in volumes_in(path if path.is_dir() else path.parent).items():
        if path == name or path in series.files:
            return name, series
    raise InputError(
        f"{path}: not part of a volume, which is a series of grey slices at different positions"
    )


def _stacked(slices: tuple[_Slice, ...]) -> tuple[list[_Slice], Array]:
    """In order, with their affine. A tilted gantry shears it."""
    first = slices[0]
    if any(
        s.shape != first.shape or not np.allclose(s.steps, first.steps, atol=1e-3) for s in slices
    ):
        raise InputError("its slices differ in size, pixel spacing or direction")
    across = np.reshape(first.steps, (2, 3))
    ordered = sorted(slices, key=lambda part: float(np.cross(*across) @ part.position))
    positions = np.array([part.position for part in ordered])
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if gaps.min() < 1e-3:
        raise InputError(
            "several slices lie at one position, as with copies, echoes or time points. "
            "Keep one of each."
        )
    even, step = np.linspace(positions[0], positions[-1], len(ordered), retstep=True)
    if np.abs(positions - even).max() > _MOST_ASTRAY * np.linalg.norm(step):
        raise InputError(
            f"its slices are from {gaps.min():.3g} to {gaps.max():.3g} mm apart, so some are "
            "missing, or it must be resampled to one spacing"
        )
    affine = np.eye(4)
    affine[:3] = np.column_stack([*across, step, positions[0]])
    return ordered, LPS_TO_RAS @ affine


def _voxels(slices: list[_Slice]) -> Array:
    """(i, j, k), with each file's rescaling applied."""
    checked_shape((*slices[0].shape, len(slices)), np.float32)
    voxels, places = np.empty((len(slices), *slices[0].shape[::-1]), np.float32), defaultdict(list)
    for index, part in enumerate(slices):
        places[part.path].append((index, part.frame))
    for path, own in places.items():
        with simple_itk() as itk:
            try:
                frames = itk.GetArrayFromImage(itk.ReadImage(str(path), imageIO="GDCMImageIO"))
            except RuntimeError:
                raise InputError(f"{path.name} is truncated or damaged") from None
        for index, frame in own:
            voxels[index] = frames[frame]
    return voxels.T


def read_series(path: Path) -> Volume:
    name, series = volume_of(path)
    try:
        if series.fault:
            raise InputError(series.fault)
        slices, affine = _stacked(series.slices)
        voxels = _voxels(slices)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return scan_of(str(name), voxels, affine)
