"""ROS 1 and ROS 2 bags. Knowing one takes no extra, and reading one takes the `bags` extra."""

import re
from collections.abc import Iterator
from pathlib import Path

from kanedge.errors import Failure, require_extra
from kanedge.files import walk
from kanedge.io.frames import FrameOptions
from kanedge.io.pending import Pending

_STORAGE = re.compile(r".*\.(bag|bag\.orig|mcap|db3)(\.active)?(\.zstd?)?", re.IGNORECASE)
_ROS2_STORAGE = re.compile(r".*\.(mcap|db3)(\.active)?(\.zstd?)?", re.IGNORECASE)
_BESIDE_STORAGE = re.compile(r"metadata\.yaml|.*\.db3-(wal|shm|journal)")


def _without_copies(files: list[Path]) -> list[Path]:
    """A recorder that stops while it compresses a file leaves the file and half of its copy."""
    present = set(files)
    return [file for file in files if not (_is_packed(file) and file.with_suffix("") in present)]


def _is_packed(file: Path) -> bool:
    return file.suffix in (".zstd", ".zst") and bool(_STORAGE.fullmatch(file.name))


def _parts(folder: Path) -> list[Path]:
    """The storage files of a ROS 2 bag. A folder of photos may have a metadata.yaml too."""
    if not (folder / "metadata.yaml").is_file():
        return []
    own = (file for file in walk(folder)[0] if file.parent == folder)
    return _without_copies([file for file in own if _ROS2_STORAGE.fullmatch(file.name)])


def is_bag(path: Path) -> bool:
    return bool(_parts(path) if path.is_dir() else _STORAGE.fullmatch(path.name) and path.is_file())


def whole_bags(files: list[Path]) -> list[Path]:
    """The same files, with one path for each bag in place of all that belong to it."""
    stored = {file.parent for file in files if _ROS2_STORAGE.fullmatch(file.name)}
    described = {folder for folder in stored if (folder / "metadata.yaml").is_file()}
    paths = (
        file.parent if file.parent in described and _ROS2_STORAGE.fullmatch(file.name) else file
        for file in _without_copies(files)
        if not (file.parent in stored and _BESIDE_STORAGE.fullmatch(file.name))
    )
    return list(dict.fromkeys(paths))


def bag_frames(path: Path, wanted: FrameOptions) -> Iterator[Pending | Failure]:
    """Every image on the wanted topic, which may be left out where only one has images."""
    require_extra("bags", "Reading a ROS bag")
    from kanedge.io.bags.frames import frames

    return frames(path, _parts(path) if path.is_dir() else [path], wanted)
