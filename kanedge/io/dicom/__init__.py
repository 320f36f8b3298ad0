"""DICOM files. Knowing one takes no extra, and reading one takes the `cart` extra."""

from contextlib import suppress
from pathlib import Path

SUFFIXES = frozenset({".dcm", ".dicom", ".dic"})


def is_dicom(path: Path) -> bool:
    """By content too, since scanners write names such as IM0001, or a UID."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if path.is_file():  # Opening a pipe would wait for ever.
        with suppress(OSError), path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    return False
