"""Where a Matroska or WebM file's structure breaks. FFmpeg skips such places in silence."""

import mmap
import zlib
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path

from kanedge.io.jpeg import ZEROS

_CHECKSUM = bytes.fromhex("bf84")
_SEGMENT, _CLUSTER = bytes.fromhex("18538067"), bytes.fromhex("1f43b675")
# The IDs of RFC 9559 that a segment or a cluster holds, and EBML's own.
_CHILDREN = {
    bytes.fromhex(name)
    for name in (
        *("1a45dfa3", "ec", "bf"),
        *("114d9b74", "1549a966", "1654ae6b", "1c53bb6b", "1941a469", "1043a770", "1254c367"),
        *("e7", "5854", "a7", "ab", "a3", "a0", "af"),
    )
}


class State(Enum):
    WHOLE = auto()
    ALTERED = auto()
    """It lies in a cluster that fails its checksum, and nothing says where."""
    BROKEN = auto()
    """It is no element. All is lost up to the next cluster."""
    CUT = auto()


def _field(content: mmap.mmap, at: int) -> bytes:
    """An ID or a size, whose leading zero bits tell its length."""
    return content[at : at + 9 - content[at].bit_length()] if at < len(content) else b""


def _is_altered(cluster: bytes) -> bool:
    """Zeros are found in the very frame that they hit, which spares those before it."""
    stated = int.from_bytes(cluster[2:6], "little")
    return zlib.crc32(memoryview(cluster)[6:]) != stated and ZEROS not in cluster


def elements(path: Path) -> Iterator[tuple[int, State]]:
    """The offset and state of each block or other element, and lastly of the file's end."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        at, end, altered_until = 0, len(content), 0
        while 0 <= at < end:
            name = _field(content, at)
            coded = _field(content, at + len(name))
            unknown = (1 << 7 * len(coded)) - 1
            start, size = at + len(name) + len(coded), int.from_bytes(coded, "big") & unknown
            present = start + size <= len(content)
            if name == _SEGMENT:
                at, end = start, end if size in (0, unknown) else start + size
            elif name == _CLUSTER:
                checked = present and content[start : start + 2] == _CHECKSUM
                if checked and _is_altered(content[start : start + size]):
                    altered_until = start + size
                at = start
            elif name in _CHILDREN and 0 < len(coded) <= 8 and present:
                yield at, State.ALTERED if at < altered_until else State.WHOLE
                at = start + size
            else:
                following = content.find(_CLUSTER, at + 1)
                is_cut = following < 0 and (name in _CHILDREN or start >= len(content))
                yield at, State.CUT if is_cut else State.BROKEN
                at = following
        yield len(content), State.WHOLE
