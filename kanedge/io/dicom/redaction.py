"""The DICOM libraries quote patients' data in their logs, warnings and errors. None may pass."""

import logging
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from kanedge.errors import InputError, KanedgeError

_LIBRARIES = ("pydicom", "pynetdicom", "highdicom")


def silence_libraries() -> None:
    for name in _LIBRARIES:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    # A warning may be blamed on the library's caller.
    callers = r"kanedge\.(cart|io\.dicom)"
    warnings.filterwarnings("ignore", module="|".join([*_LIBRARIES, callers]))


@contextmanager
def redacting_phi(fault: str) -> Iterator[None]:
    """What a library raises in the block becomes `fault`, with its type and without its text."""
    silence_libraries()
    try:
        yield
    except KanedgeError:
        raise
    except Exception as error:
        if isinstance(error, sqlite3.Error) or (isinstance(error, OSError) and error.errno):
            raise  # The disk's fault, and not the content's.
        raise InputError(f"{fault} ({type(error).__name__})") from None
