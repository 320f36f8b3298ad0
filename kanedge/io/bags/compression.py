"""Decompression that keeps what comes before a cut."""

import bz2
import sys
from pathlib import Path
from typing import Any

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = bytes.fromhex("28b52ffd")
_LARGEST = 1 << 30  # bytes in one chunk or message
_DECOMPRESSORS: dict[str, Any] = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}


def inflated(content: bytes, compression: str) -> bytes:
    """As much as there is of a stream that was cut, and nothing of one that is damaged."""
    if compression not in _DECOMPRESSORS:
        return content
    try:
        return _DECOMPRESSORS[compression]().decompress(content, _LARGEST)
    except (zstd.ZstdError, RuntimeError, OSError):
        return b""


def unpack(source: Path, target: Path) -> bool:
    """Says whether all of it was there."""
    with zstd.open(source) as packed, target.open("wb") as plain:
        try:
            while block := packed.read1(1 << 20):
                plain.write(block)
        except (EOFError, zstd.ZstdError):
            return False
    return True
