"""What the decoders of HEIC and AVIF do not tell: their boxes, by ISO/IEC 23008-12."""

import io
import struct
from collections.abc import Iterator

from kanedge.io.colours import ColourSpace
from kanedge.io.jpeg import ZEROS

_CODED = (b"hvc1", b"av01")


def _boxes(content: bytes, wanted: bytes) -> Iterator[bytes]:
    """The body of each box of one type."""
    at = 0
    while at + 8 <= len(content):
        (size, kind), head = struct.unpack_from(">I4s", content, at), 8
        if size == 1:
            size, head = int.from_bytes(content[at + 8 : at + 16], "big"), 16
        end = at + size if size >= head else len(content)
        if kind == wanted:
            yield content[at + head : end]
        at = end


def _box(content: bytes, wanted: bytes) -> bytes:
    return next(_boxes(content, wanted), b"")


def _meta(content: bytes) -> bytes:
    return _box(content, b"meta")[4:]  # After its version and flags.


def _coded_items(meta: bytes) -> set[int]:
    """The pictures and tiles, as against EXIF and other items, which may be padded with zeros."""
    listed, found = _box(meta, b"iinf"), set()
    for entry in _boxes(listed[6 if listed[:1] == b"\0" else 8 :], b"infe"):
        end = 6 if entry[:1] == b"\2" else 8
        if entry[end + 2 : end + 6] in _CODED:
            found.add(int.from_bytes(entry[4:end], "big"))
    return found


def _extents(meta: bytes) -> Iterator[tuple[int, int, int]]:
    """Each part of an item that lies in the file: the item, its offset and its length."""
    fields = io.BytesIO(_box(meta, b"iloc"))

    def number(size: int) -> int:
        return int.from_bytes(fields.read(size), "big")

    version = number(4) >> 24
    (offset_size, length_size), (base_size, index_size) = (divmod(number(1), 16) for _ in range(2))
    id_size = 2 if version < 2 else 4
    number(id_size)  # The count of items. They fill the box.
    while length_size and fields.tell() < len(fields.getbuffer()):
        item, method, _, base = map(number, (id_size, 2 if version else 0, 2, base_size))
        for _ in range(number(2)):
            _, offset, length = map(
                number, (index_size if version else 0, offset_size, length_size)
            )
            if not length:
                break
            if not method:
                yield item, base + offset, length


def is_zeroed(content: bytes) -> bool:
    """A failed disk or copy leaves zeros, and both codecs decode them as a picture."""
    coded = _coded_items(meta := _meta(content))
    return any(
        item in coded and content.find(ZEROS, start, start + length) >= 0
        for item, start, length in _extents(meta)
    )


def colour_space(content: bytes) -> ColourSpace:
    """The first that it states. Those of a thumbnail or a gain map come after the photo's."""
    properties = _box(_box(_meta(content), b"iprp"), b"ipco")
    stated = (box for box in _boxes(properties, b"colr") if box[:4] == b"nclx" and len(box) >= 8)
    return next((ColourSpace(*struct.unpack_from(">HH", box, 4)) for box in stated), ColourSpace())
