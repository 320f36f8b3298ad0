"""The TIFFs that Pillow reads wrongly or not at all: 16 bits, separate planes and extra bands."""

import io
import logging
import math
import struct
from typing import IO, Any

import numpy as np
from PIL import Image, ImageFile
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import PREFIXES

from kanedge.arrays import Array
from kanedge.io import jpeg

_WHITE_IS_ZERO, _GREY, _RGB, _CMYK = 0, 1, 2, 5
_COLOURS = {_WHITE_IS_ZERO: 1, _GREY: 1, _RGB: 3, _CMYK: 4}
_ALPHA = (1, 2)
_JPEG = 7
_MOST_BYTES = 1 << 31


def _first_page(file: IO[bytes]) -> Any:
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It logs what it then raises.
    try:
        return tifffile.TiffFile(file).pages.first
    except (IndexError, struct.error) as error:
        raise SyntaxError(error) from None


class OtherTiff(ImageFile.ImageFile):
    """The header of a TIFF for which Pillow has no mode."""

    format = "OTHER-TIFF"

    def _open(self) -> None:
        assert self.fp
        try:
            page = _first_page(self.fp)
        except ValueError as error:
            raise SyntaxError(error) from None
        self._mode, self._size = "RGB", (page.imagewidth, page.imagelength)
        self.info = {"xmp": page.tags.valueof(Base.XMLPacket, b""), "icc_profile": page.iccprofile}
        self.is_animated = any(other.shape == page.shape for other in page.parent.pages[1:2])
        self.getexif()[Base.Orientation] = int(page.tags.valueof(Base.Orientation, 1))


Image.register_open(OtherTiff.format, OtherTiff, lambda start: start[:4] in PREFIXES)


def is_unusual(image: Image.Image) -> bool:
    if image.format != "TIFF":
        return image.format == OtherTiff.format
    tags = image.tag_v2  # type: ignore[attr-defined]
    if tags.get(Base.NewSubfileType, 0) & 1:
        raise OSError(0, "its first picture is only a preview. Save it as a plain TIFF.")
    deep = max(tags.get(Base.BitsPerSample, (1,))) > 8
    bands, colours = tags.get(Base.SamplesPerPixel, 1), tags.get(Base.PhotometricInterpretation)
    extra = bands > _COLOURS.get(colours, bands)
    # Pillow is needed for JPEG, which keeps its own layout.
    return deep or (extra and not is_of_jpegs(image))


def is_of_jpegs(image: Image.Image) -> bool:
    return image.format == "TIFF" and "jpeg" in image.info["compression"]


def has_damaged_jpeg(image: Image.Image, content: bytes) -> bool:
    """libtiff only warns of one. Each strip or tile is a JPEG, less the tables that all share."""
    tags = image.tag_v2  # type: ignore[attr-defined]
    if tags[Base.Compression] != _JPEG:
        return False
    head = tags.get(Base.JPEGTables, b"")[:-2] or b"\xff\xd8"
    starts = tags.get(Base.TileOffsets) or tags.get(Base.StripOffsets, ())
    lengths = tags.get(Base.TileByteCounts) or tags.get(Base.StripByteCounts, ())
    parts = (content[at : at + length] for at, length in zip(starts, lengths, strict=False))
    return any(jpeg.is_damaged(head + part[2:]) for part in parts if part)


def _decompressed(segment: bytes, compression: int, size: int) -> bytes:
    """By Pillow's libtiff, as one row of grey. tifffile's own codecs are an 80 MB package."""
    tags = {
        Base.ImageWidth: size,
        Base.ImageLength: 1,
        Base.BitsPerSample: 8,
        Base.Compression: compression,
        Base.PhotometricInterpretation: _GREY,
        Base.StripOffsets: 8,
        Base.StripByteCounts: len(segment),
    }
    directory = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    head, count = struct.pack("<4sI", b"II*\0", 8 + len(segment)), struct.pack("<H", len(tags))
    file = io.BytesIO(head + segment + count + directory + bytes(4))
    return Image.open(file, formats=["TIFF"]).tobytes()


def _samples(page: Any, content: bytes) -> Array:
    """(H, W, bands). tifffile places each strip or tile, and undoes its prediction."""
    compression, page.compression = int(page.compression), 1
    planes = np.zeros(page.shaped, page.dtype)
    if len(page.dataoffsets) < math.prod(page.chunked):
        raise OSError("a part of it is missing")
    for index, (at, length) in enumerate(zip(page.dataoffsets, page.databytecounts, strict=True)):
        if at + length > len(content):
            raise OSError("it is cut short")
        _, (plane, _, top, left, _), shape = page.decode(None, index)
        if segment := content[at : at + length]:  # A map leaves its blank tiles out.
            if compression != 1:
                segment = _decompressed(segment, compression, math.prod(shape) * planes.itemsize)
            part = page.decode(segment, index)[0][0]
            place = planes[plane, 0, top : top + part.shape[0], left : left + part.shape[1]]
            place[:] = part[: place.shape[0], : place.shape[1]]
    return np.moveaxis(planes[:, 0], 0, 2).reshape(page.imagelength, page.imagewidth, -1)


def _refusal(page: Any) -> str | None:
    bands, colours = page.samplesperpixel, _COLOURS.get(page.photometric)
    if page.dtype is None or page.dtype.kind != "u" or page.bitspersample not in (8, 16):
        kind = {2: "signed ", 3: "floating-point "}.get(page.sampleformat, "")
        return (
            f"{page.bitspersample}-bit {kind}pixels are not read. Save it as unsigned 8 or 16 bits."
        )
    if not colours or colours > bands or page.imagedepth > 1:
        return "its colour model is not read at this depth. Save it as RGB."
    if colours == 1 and bands > 2:
        return (
            f"it does not say which of its {bands} bands are red, green and blue. "
            "Save those as RGB: gdal_translate -b 1 -b 2 -b 3 -co PHOTOMETRIC=RGB"
        )
    if max(page.nbytes, math.prod(page.chunks)) > _MOST_BYTES:
        return f"its bands are over the limit of {_MOST_BYTES >> 30} GiB"
    return None


def read(content: bytes) -> tuple[Array, Array | None, int]:
    """uint8 or uint16 RGB as stored, its alpha if it has one, and its EXIF orientation."""
    page = _first_page(io.BytesIO(content))
    if cause := _refusal(page):
        raise OSError(0, cause)
    samples, colours = _samples(page, content), _COLOURS[page.photometric]
    rgb, full = samples[..., :colours], np.iinfo(samples.dtype).max
    if page.photometric in (_WHITE_IS_ZERO, _CMYK):
        rgb = full - rgb
    if page.photometric == _CMYK:
        rgb = (rgb[..., :3].astype(np.uint32) * rgb[..., 3:] // full).astype(samples.dtype)
    alphas = (colours + n for n, kind in enumerate(page.extrasamples) if kind in _ALPHA)
    alpha = next((samples[..., band] for band in alphas if band < samples.shape[2]), None)
    orientation = int(page.tags.valueof(Base.Orientation, 1))
    return np.ascontiguousarray(np.broadcast_to(rgb, (*rgb.shape[:2], 3))), alpha, orientation
