"""Which reader a volume's path goes to."""

import re
from pathlib import Path

from kanedge.io.volumes.itk import read_itk
from kanedge.io.volumes.scan import Volume
from kanedge.io.volumes.series import may_be_slice, read_series

ENDINGS = ".nii, .nii.gz, .nrrd, .nhdr, .mha, .mhd"
_SUFFIX = re.compile(r"\.(?:nii(?:\.gz)?|(?P<itk>nrrd|nhdr|mha|mhd))$", re.IGNORECASE)


def is_volume_file(path: Path) -> bool:
    return bool(_SUFFIX.search(path.name))


def is_series(path: Path) -> bool:
    """A DICOM series is known by its folder, or by one of its files."""
    return path.is_dir() or (not is_volume_file(path) and may_be_slice(path))


def stem(path: Path) -> str:
    """3D Slicer's a.seg.nrrd is a_seg, and its Segmentation.seg.nrrd just seg."""
    return re.sub(r"(^Segmentation)?\.seg$", "_seg", _SUFFIX.sub("", path.name))


def format_name(path: Path) -> str:
    if is_series(path):
        return "DICOM"
    ending = _SUFFIX.search(path.name)
    return (
        {"n": "NRRD", "m": "MetaImage"}[ending["itk"][0].lower()]
        if ending and ending["itk"]
        else "NIfTI"
    )


def read_volume(path: Path) -> Volume:
    from kanedge.io.volumes.nifti import read_nifti  # nibabel is slow to import.

    return {"DICOM": read_series, "NIfTI": read_nifti}.get(format_name(path), read_itk)(path)
