"""NRRD and MetaImage files, through SimpleITK."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError, require_extra
from kanedge.io.volumes.scan import LPS_TO_RAS, Volume, checked_shape, scan_of

_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "mm": 1.0, "millimeter": 1.0, "": 1.0}
_MM_PER_UNIT |= dict.fromkeys(["um", "\u00b5m", "\u03bcm", "micron", "microns"], 0.001)
_LONGEST_HEADER = 1 << 20


@contextmanager
def simple_itk() -> Iterator[Any]:
    """The library, with its errors as ours. They quote its own source, and so are not passed on."""
    require_extra("volumes", "Reading NRRD, MetaImage and DICOM volumes")
    import SimpleITK

    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield SimpleITK
    except (RuntimeError, TypeError):
        raise InputError("truncated or damaged, or its data file is missing") from None


def _fields(path: Path) -> dict[str, str]:
    """The header as written. ITK drops its units, and makes up what it does not state."""
    with path.open("rb") as file:
        text = file.read(_LONGEST_HEADER).decode(errors="replace")
    header = re.split(r"\n\r?\n|\nElementDataFile", text, maxsplit=1)[0].lower()
    return dict(re.findall(r"^([a-z ]+?) *(?::(?!=)|=) *(.*?)\r?$", header, re.MULTILINE))


def _scale(fields: dict[str, str]) -> tuple[float | None, tuple[str, ...]]:
    """Millimetres per unit, and notes on what had to be assumed."""
    notes = []
    if not fields.keys() & {"space", "transformmatrix", "orientation", "rotation"}:
        notes.append("its header gives no orientation, so its axes were read as left, back, head")
    if not fields.keys() & {"space directions", "spacings", "elementspacing", "elementsize"}:
        return None, (*notes, "its header gives no voxel size, so it has no millilitres")
    stated = fields.get("space units") or fields.get("units") or fields.get("distanceunits", "")
    units = set(re.findall(r'[^\s"?]+', stated)) or {""}
    if len(units) > 1 or not units <= _MM_PER_UNIT.keys():
        return None, (*notes, "its unit of length is not known, so it has no millilitres")
    return _MM_PER_UNIT[units.pop()], tuple(notes)


def _read(path: Path) -> tuple[Array, Array]:
    """The voxels as (i, j, k[, modality]), and the affine in the file's unit."""
    with simple_itk() as itk:
        reader = itk.ImageFileReader()
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        size, several = reader.GetSize(), reader.GetNumberOfComponents()
        checked_shape((*size, several) if several > 1 and len(size) > 2 else size, np.float32)
        image = reader.Execute()
        voxels = itk.GetArrayFromImage(image)
    voxels = np.moveaxis(voxels.T, 0, -1) if several > 1 else voxels.T
    steps = np.reshape(image.GetDirection(), (len(size), -1)) * image.GetSpacing()
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps[:3, :3], image.GetOrigin()[:3]
    return voxels, LPS_TO_RAS @ affine


def read_itk(path: Path) -> Volume:
    try:
        mm_per_unit, notes = _scale(_fields(path))
        voxels, affine = _read(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    affine[:3] *= mm_per_unit or 1
    return replace(scan_of(str(path), voxels, affine, mm_per_unit and 1.0), notes=notes)
