"""JPEG through libjpeg, which decodes a damaged picture with at most a warning."""

import re

import simplejpeg

from kanedge.arrays import Rgb, Size

# What libjpeg says of a picture with a part missing or scrambled. Its other warnings are harmless.
_DAMAGE = re.compile("premature end|bad huffman|bad arithmetic|instead of RST", re.IGNORECASE)
ZEROS = bytes(256)
"""Half a sector. Coded pictures seldom hold so long a run, and a failed disk or copy leaves one."""
_END = b"\xff\xd9"
_SEQUENTIAL, _TABLES, _SCAN = (0xC0, 0xC1), 0xC4, 0xDA
_END_OF_BLOCK = b"\0"


def _header(content: bytes) -> tuple[list[tuple[int, bytes]], int]:
    """Each marker with its data, as far as the first scan, and where that scan's data starts."""
    segments, at = list[tuple[int, bytes]](), 2
    while content[at : at + 1] == b"\xff" and at + 4 <= len(content):
        marker, end = content[at + 1], at + 2 + int.from_bytes(content[at + 2 : at + 4], "big")
        if marker == _SCAN:
            return segments, end
        segments.append((marker, content[at + 4 : end]))
        at = end
    return segments, len(content)


def _is_zeroed(content: bytes, leaves_data: bool) -> bool:
    """A failed disk or copy leaves zeros, and libjpeg decodes them as a picture.

    A sound file has long runs of them only where zeros are its code for an empty block.
    """
    segments, start = _header(content)
    if content.find(ZEROS, start) < 0:
        return False
    if ZEROS not in content[start : content.find(_END, start)].rstrip(b"\0"):
        return False  # They are padding, or in what a phone has appended.
    tables = b"".join(data for marker, data in segments if marker == _TABLES)
    flat = not any(marker in _SEQUENTIAL for marker, _ in segments)
    while tables:
        flat |= tables[0] == 0x10 and tables[17:18] == _END_OF_BLOCK
        tables = tables[17 + sum(tables[1:17]) :]
    return leaves_data or not flat


def decode(content: bytes, at_least: Size) -> Rgb | None:
    """Raises `ValueError` for damage, and gives None for a sound file of a kind it cannot read."""
    rgb, warning = None, ""
    try:
        rgb = simplejpeg.decode_jpeg(content, min_width=at_least[0], min_height=at_least[1])
    except ValueError as error:
        if _DAMAGE.search(warning := str(error)):
            raise
    if _is_zeroed(content, "extraneous" in warning):
        raise ValueError("a part of it is zeros")
    return rgb


def is_damaged(content: bytes) -> bool:
    """Quick for a sound picture, which is not decoded."""
    if (bare := content.rstrip(b"\0")).endswith(_END) and ZEROS not in bare:
        return False
    try:
        decode(content, (1, 1))
    except ValueError:
        return True
    return False
