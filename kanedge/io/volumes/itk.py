"""NRRD and MetaImage files, through SimpleITK."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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


def _header_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(_LONGEST_HEADER)
    end = re.search(rb"\nElementDataFile[^\n]*\n?" + rb"|\n\r?\n" * (start[:4] == b"NRRD"), start)
    return start[: end.end() if end else None]


def _header(path: Path) -> tuple[dict[str, str], int]:
    """Its fields as written, and its length. ITK drops units, and makes up what is not stated."""
    text = (header := _header_bytes(path)).decode(errors="replace")
    pairs = re.findall(r"^([A-Za-z][A-Za-z ]{0,30}?) ?(?::(?!=)|=)(.*)", text, re.MULTILINE)
    return {key.lower(): value.strip() for key, value in pairs}, len(header)


def segment_names(path: Path) -> dict[int, str]:
    """The name of each label value, in an NRRD file that 3D Slicer saved."""
    text = _header_bytes(path).decode(errors="replace")
    names = dict(re.findall(r"^Segment(\d+)_Name:=(.*)", text, re.MULTILINE))
    values = re.findall(r"^Segment(\d+)_LabelValue:=(\d{1,5})\s*$", text, re.MULTILINE)
    return {int(value): names[number] for number, value in values if number in names}


def _verify_checksum(path: Path, fields: dict[str, str], offset: int) -> None:
    """ITK unpacks damaged data without a word, and gives noise for the rest of the scan."""
    packing = (fields.get("encoding") or fields.get("compresseddata", "")).lower()
    named = (fields[key] for key in ("data file", "datafile", "elementdatafile") if key in fields)
    if (name := next(named, "LOCAL")).upper() != "LOCAL":
        path, offset = path.parent / name, 0
    skips = any(fields.get(key, "0") != "0" for key in ("line skip", "lineskip", "headersize"))
    if packing not in ("gzip", "gz", "true") or skips or not path.is_file():
        return
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # With either gzip's header or zlib's.
    with path.open("rb") as file, suppress(zlib.error):
        file.seek(offset)
        while not stream.eof and (chunk := file.read(1 << 16)):
            stream.decompress(chunk)
    if not stream.eof:
        raise InputError("truncated or damaged: its compressed data fails its checksum")


def _scale(fields: dict[str, str]) -> tuple[float | None, tuple[str, ...]]:
    """Millimetres per unit, and notes on what had to be assumed."""
    notes = []
    if not fields.keys() & {"space", "transformmatrix", "orientation", "rotation"}:
        notes.append("its header gives no orientation, so its axes were read as left, back, head")
    if not fields.keys() & {"space directions", "spacings", "elementspacing", "elementsize"}:
        return None, (*notes, "its header gives no voxel size, so it has no millilitres")
    stated = fields.get("space units") or fields.get("units") or fields.get("distanceunits", "")
    units = set(re.findall(r'[^\s"?]+', stated.lower())) or {""}
    if len(units) > 1 or not units <= _MM_PER_UNIT.keys():
        return None, (*notes, "its unit of length is not known, so it has no millilitres")
    return _MM_PER_UNIT[units.pop()], tuple(notes)


def _read(path: Path) -> tuple[Array, Array]:
    """The voxels as (i, j, k[, modality]), and the affine in the file's unit."""
    with simple_itk() as itk:
        reader = itk.ImageFileReader()
        reader.SetFileName(str(path))
        reader.SetImageIO("MetaImageIO" if path.suffix.lower().startswith(".m") else "NrrdImageIO")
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
        fields, length = _header(path)
        voxels, affine = _read(path)
        _verify_checksum(path, fields, length)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    mm_per_unit, notes = _scale(fields)
    affine[:3] *= mm_per_unit or 1
    return replace(scan_of(str(path), voxels, affine, mm_per_unit and 1.0), notes=notes)
