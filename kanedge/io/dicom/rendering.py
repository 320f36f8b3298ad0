"""A frame's stored values as the RGB picture that a viewer shows."""

from collections.abc import Callable

import cv2
import numpy as np
import simplejpeg
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

from kanedge.arrays import Array, Rgb

# An Adobe marker which says that the three channels are R, G and B already.
_UNCONVERTED = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


def decode_jpeg(content: bytes, header: Dataset, lossless: bool) -> Array:
    """8-bit grey (H, W) or RGB. A damaged frame raises, where pydicom's decoders fill it in.

    libjpeg-turbo reads lossless JPEG too, which spares us pydicom's GPL plug-in for that.
    """
    if simplejpeg.decode_jpeg_header(content)[:2] != (header.Rows, header.Columns):
        raise ValueError("the frame's size is not the header's")
    if header.SamplesPerPixel == 1:
        return simplejpeg.decode_jpeg(content, colorspace="GRAY")[..., 0]
    ybr = header.PhotometricInterpretation.startswith("YBR")
    if lossless or not ybr:  # The decoder lets a JFIF marker, which means YBR, overrule this.
        content = content[:2] + _UNCONVERTED + content[2:]
    pixels = simplejpeg.decode_jpeg(content)
    return cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB) if lossless and ybr else pixels


def _palette(header: Dataset) -> Array:
    tables = header.group_dataset(0x0028)
    tables.file_meta = header.file_meta
    if not header.file_meta.TransferSyntaxUID.is_little_endian:
        # pydicom heeds the byte order of segmented tables alone.
        for keyword in (f"{c}PaletteColorLookupTableData" for c in ("Red", "Green", "Blue")):
            if keyword in header:
                swapped = np.frombuffer(header[keyword].value, ">u2").astype("<u2").tobytes()
                del tables[keyword]
                tables.add_new(keyword, "OW", swapped)
    colours = apply_color_lut(np.arange(2**header.BitsAllocated), tables)[:, :3]
    # Some scanners put 8-bit levels in 16-bit entries.
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _greys(header: Dataset) -> Array:
    """For each stored bit pattern. Data of over 8 bits is shown through its window, if any."""
    levels, patterns = 2**header.BitsStored, 2**header.BitsAllocated
    stored, low, width = np.arange(patterns), 0.0, levels - 1.0
    if header.PixelRepresentation:
        stored[patterns // 2 :] -= patterns
        low = -levels / 2
    if levels > 256 and header.get("WindowWidth") and header.get("WindowCenter") is not None:
        centre, window = (float(np.ravel(v)[0]) for v in (header.WindowCenter, header.WindowWidth))
        stored, low, width = apply_modality_lut(stored, header), centre - window / 2, window - 1
    grey = ((stored - low) * (255 / max(width, 1))).clip(0, 255).round().astype(np.uint8)
    return np.stack([~grey if header.PhotometricInterpretation == "MONOCHROME1" else grey] * 3, 1)


def renderer(header: Dataset) -> Callable[[Array], Rgb]:
    """From a decoded frame, in which colour is RGB already."""
    if header.SamplesPerPixel == 3:
        surplus = max(0, header.BitsStored - 8)
        return lambda frame: np.ascontiguousarray(frame >> surplus if surplus else frame, np.uint8)
    table = (_palette if header.PhotometricInterpretation == "PALETTE COLOR" else _greys)(header)
    return lambda frame: table.take(frame, axis=0, mode="wrap")
