"""Writing files and folders whole or not at all, and listing folders as people fill them."""

import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

# What systems and tools leave in a folder. None of it is a user's own.
CLUTTER = re.compile(
    r"__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information|[Tt]humbs\.db|[Dd]esktop\.ini"
    r"|lost\+found"  # Only root may open it, and a robot's disk has one at its top.
    r"|\.(_.*|DS_Store|ipynb_checkpoints|git.*|Trash.*|Spotlight-V100|fseventsd|kanedge-.*)"
)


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


def _own(names: list[str]) -> list[str]:
    return sorted((name for name in names if not CLUTTER.fullmatch(name)), key=_natural)


def walk(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files below `folder` in natural order (2 before 10), and the hidden files and folders."""
    found: list[Path] = []
    hidden: list[Path] = []
    seen: set[Path] = set()

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        real = Path(parent).resolve()
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        for name in _own(names):
            (hidden if name[0] == "." else found).append(Path(parent, name))
        hidden += [Path(parent, name) for name in _own(folders) if name[0] == "."]
        folders[:] = [name for name in _own(folders) if name[0] != "."]
    return found, hidden


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Those of `walk`'s visible files that have one of the suffixes."""
    return [path for path in walk(folder)[0] if path.suffix.lower() in suffixes]
