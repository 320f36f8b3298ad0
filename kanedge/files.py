"""Writing files and folders whole or not at all, and listing folders as people fill them."""

import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

_CLUTTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def _scratch_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".kanedge-{secrets.token_hex(6)}.partial")


def _write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a hidden file's path, which replaces `path` in one step if the block succeeds."""
    scratch = _scratch_beside(path)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    """A kill or a power cut leaves the old file or the new one."""
    with whole_file(path) as scratch:
        _write_durably(scratch, content)


@contextmanager
def whole_folder(path: Path, files: dict[str, bytes]) -> Iterator[Path]:
    """Yield a hidden folder of `files`, which takes the place of `path` if the block succeeds."""
    scratch, earlier = _scratch_beside(path), _scratch_beside(path)
    scratch.mkdir()
    try:
        for name, content in files.items():
            _write_durably(scratch / name, content)
        yield scratch
        if path.exists():
            path.rename(earlier)
        scratch.rename(path)
    finally:
        if earlier.exists() and not path.exists():
            earlier.rename(path)
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(earlier, ignore_errors=True)


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Files below `folder` in natural order (2 before 10), without hidden and system clutter."""
    found: list[Path] = []
    seen: set[Path] = set()

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        real = Path(parent).resolve()
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted((f for f in folders if f[0] != "." and f not in _CLUTTER), key=_natural)
        found += [
            Path(parent, name)
            for name in sorted(names, key=_natural)
            if name[0] != "." and os.path.splitext(name)[1].lower() in suffixes
        ]
    return found
