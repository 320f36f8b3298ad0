"""A result's mask, overlay and uncertainty as image files."""

import io
import zlib

import cv2
from PIL import Image, PngImagePlugin

from kanedge.arrays import Array
from kanedge.io.frames import Frame, preview_of, preview_size
from kanedge.io.outputs import MARK
from kanedge.tasks.images.overlay import overlay
from kanedge.tasks.images.result import Result

MASK, OVERLAY, UNCERTAINTY = ".png", ".overlay.jpg", ".uncertainty.png"


def _png(levels: Array) -> bytes:
    file, text = io.BytesIO(), PngImagePlugin.PngInfo()
    text.add_text("comment", MARK)
    Image.fromarray(levels).save(file, "PNG", pnginfo=text, compress_type=zlib.Z_RLE)
    return file.getvalue()


def _overlay_jpeg(frame: Frame, result: Result) -> bytes:
    size = preview_size(result.size)
    mask = result.mask if size == result.size else result.mask_at(size)
    file = io.BytesIO()
    picture = Image.fromarray(overlay(preview_of(frame), mask, result.spec))
    picture.save(file, "JPEG", quality=88, subsampling=0, comment=MARK)
    return file.getvalue()


def result_files(frame: Frame, result: Result, overlays: bool) -> dict[str, bytes]:
    """Each file's content, by its ending. Several threads may call this at once."""
    contents = {MASK: _png(result.mask)}
    if overlays:
        contents[OVERLAY] = _overlay_jpeg(frame, result)
    if result.uncertainty is not None:  # A probability's deviation is at most one half.
        contents[UNCERTAINTY] = _png(cv2.convertScaleAbs(result.uncertainty, alpha=510))
    return contents
