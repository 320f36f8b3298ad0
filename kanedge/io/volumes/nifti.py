"""Reading NIfTI files, and writing a mask on a scan's own grid."""

import gzip
import io
import math
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.spatialimages import HeaderDataError
from nibabel.volumeutils import apply_read_scaling
from nibabel.wrapstruct import WrapStructError

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.io.photos import OWN_MARK
from kanedge.io.volumes.scan import Volume, checked_shape, scan_of

_MM_PER_UNIT = {1: 1000.0, 2: 1.0, 3: 0.001}  # By the low three bits of xyzt_units.
_MARK = f"{OWN_MARK} mask".encode()
_PLACING = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_MOST_BEFORE_VOXELS = _CHUNK = 1 << 26  # bytes
_BROKEN = (EOFError, zlib.error, gzip.BadGzipFile, HeaderDataError, WrapStructError, KeyError)


def _opened(path: Path) -> io.BufferedIOBase:
    """By its content, since browsers unpack a download and leave its name."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else path.open("rb")


def _header(file: io.BufferedIOBase) -> Any:
    """Unmended: nibabel's checks would turn a voxel size of 0 into 1."""
    block = file.read(nibabel.Nifti2Header.sizeof_hdr)
    for kind, at in ((nibabel.Nifti1Header, 344), (nibabel.Nifti2Header, 4)):
        if block[at : at + 3] == kind.single_magic and len(block) >= kind.sizeof_hdr:
            return kind(block[: kind.sizeof_hdr], check=False)
    raise InputError(
        "not a NIfTI file, nor named as NRRD, MetaImage or DICOM" if block else "the file is empty"
    )


def _voxels(file: io.BufferedIOBase, header: Any) -> Array:
    dtype = header.get_data_dtype()
    shape = checked_shape(header.get_data_shape(), dtype)
    if not 0 <= header["vox_offset"] <= _MOST_BEFORE_VOXELS:
        raise InputError("its header is damaged")
    file.seek(max(header.get_data_offset(), header.single_vox_offset))
    # In chunks, so that memory follows what the file holds and not what it claims.
    content, wanted = bytearray(), math.prod(shape) * dtype.itemsize
    while chunk := file.read(min(_CHUNK, wanted - len(content))):
        content += chunk
    if len(content) < wanted:
        raise InputError(f"truncated: it holds {len(content):,} of {wanted:,} bytes of voxels")
    file.read(1)  # gzip compares its checksum only at the end.
    stored = np.frombuffer(content, dtype).reshape(shape, order="F")
    slope, offset = header.get_slope_inter()
    if slope is None:
        return stored
    return apply_read_scaling(stored, np.float32(slope), np.float32(offset))


def _is_mirrored(header: Any, affine: Array) -> bool:
    """Whether it has a qform that, against `affine`, swaps left and right."""
    return bool(header["qform_code"] > 0 and header["pixdim"][0] * np.linalg.det(affine) < 0)


def _placed(name: str, voxels: Array, header: Any) -> Volume:
    header, notes = header.copy(), []
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    if header["sform_code"] > 0 or header["qform_code"] > 0:
        try:
            affine = header.get_sform() if header["sform_code"] > 0 else header.get_qform()
        except (HeaderDataError, ValueError) as error:
            raise InputError(f"{name}: its qform is damaged ({error})") from None
    else:
        affine = np.diag([*np.abs(header["pixdim"][1:4]), 1])
        notes.append("its header gives no orientation, so its axes were read as right, front, head")
    mm_per_unit = _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7)
    if mm_per_unit is None and np.array_equal(affine, np.eye(4)):
        notes.append(
            "its affine is the identity and it names no unit, so it has no millilitres. If its "
            "voxels are 1 mm, say so with nibabel's header.set_xyzt_units('mm')"
        )
    elif mm_per_unit is None:
        # Metres or microns would put its voxels beyond what a model agrees to resample.
        mm_per_unit = 1.0
        notes.append("its header names no unit, so it was read in millimetres, as is usual")
    scan = scan_of(name, voxels, affine, mm_per_unit)
    if _is_mirrored(header, scan.grid.affine):
        notes.append("its qform and sform mirror each other. The sform was used: check its sides")
    stated, placed = np.abs(header["pixdim"][1:4]), np.linalg.norm(affine[:3, :3], axis=0)
    if not np.allclose(stated, placed, rtol=0.01, atol=0):
        # Viewers disagree on which to believe, so neither gives a measurement.
        scan = replace(scan, grid=replace(scan.grid, mm_per_unit=None))
        notes.append("its pixdim and sform give different voxel sizes, so it has no millilitres")
    return replace(scan, header=header, notes=tuple(notes))


def read_nifti(path: Path) -> Volume:
    try:
        with _opened(path) as file:
            header = _header(file)
            voxels = _voxels(file, header)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _BROKEN as error:
        raise InputError(f"{path}: truncated or damaged ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return _placed(str(path), voxels, header)


def from_image(image: Any) -> Volume:
    if not isinstance(image, nibabel.Nifti1Pair):
        raise InputError(
            f"predict takes a path, a NIfTI image or an array, not {type(image).__name__}"
        )
    image.update_header()
    return _placed(image.get_filename() or "the image", np.asarray(image.dataobj), image.header)


def _header_says(path: Path, question: Callable[[Any], bool]) -> bool:
    """No, for a file that cannot be read. Its fault is named when its voxels are."""
    try:
        with _opened(path) as file:
            return question(_header(file))
    except (InputError, OSError, *_BROKEN):
        return False


def is_our_mask(path: Path) -> bool:
    return _header_says(path, lambda header: header["descrip"].item() == _MARK)


def holds_several(path: Path) -> bool:
    """Modalities. A number that ends its name is then its case's, and no modality's."""
    return _header_says(path, lambda header: math.prod(header.get_data_shape()[3:]) > 1)


def label_image(labels: Array, scan: Volume) -> Any:
    """It takes the scan's placing and none of its free text, which may name the patient."""
    is_second = isinstance(scan.header, nibabel.Nifti2Header)
    image = (nibabel.Nifti2Image if is_second else nibabel.Nifti1Image)(labels, None)
    header: Any = image.header
    if scan.header is None:
        header.set_qform(scan.grid.affine, "aligned")
        header.set_sform(scan.grid.affine, "aligned")
        header.set_xyzt_units("mm" if scan.grid.mm_per_unit else "unknown")
    else:
        for field in _PLACING:
            header[field] = scan.header[field]
    header["descrip"] = _MARK
    header.set_intent("label")
    oriented = header["sform_code"] > 0 or header["qform_code"] > 0
    return type(image)(labels, header.get_best_affine() if oriented else None, header)


def packed(image: Any) -> bytes:
    """The content of a .nii.gz file."""
    return gzip.compress(image.to_bytes(), 3, mtime=0)
