"""Masks and overlays as files. Nothing that is already there is ever overwritten."""

import io
import zlib
from collections import Counter
from pathlib import Path

import cv2
from PIL import Image, PngImagePlugin

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.io.frames import Frame, preview_of, preview_size
from kanedge.io.photos import OWN_MARK
from kanedge.tasks.images.overlay import overlay
from kanedge.tasks.images.result import Result

MASK, OVERLAY, UNCERTAINTY = ".png", ".overlay.jpg", ".uncertainty.png"
MARK = f"{OWN_MARK} result"
_LONGEST_STEM = 200  # bytes, which leaves room for a number and an ending in 255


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


class OutputFolder:
    def __init__(self, folder: Path, overlays: bool = True) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, and --out must be a folder")
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._overlays = folder, overlays
        self._repeats: Counter[str] = Counter()

    def create(self, stem: str, contents: dict[str, bytes]) -> dict[str, str]:
        """One new file per ending, under the first of STEM, STEM-2, ... that is free for all."""
        stem = stem.encode(errors="replace")[:_LONGEST_STEM].decode(errors="ignore")
        while True:
            name = f"{stem}-{self._repeats[stem] + 1}" if self._repeats[stem] else stem
            made: list[Path] = []
            try:
                for ending, content in contents.items():
                    with (path := self._folder / (name + ending)).open("xb") as file:
                        made.append(path)
                        file.write(content)
            except BaseException as error:
                for path in made:
                    path.unlink()
                if not isinstance(error, FileExistsError):
                    raise
                self._repeats[stem] += 1
            else:
                return dict(zip(contents, map(str, made), strict=True))

    def pictures(self, frame: Frame, result: Result) -> dict[str, bytes]:
        """Each file's content, by its ending. Several threads may call this at once."""
        contents = {MASK: _png(result.mask)}
        if self._overlays:
            contents[OVERLAY] = _overlay_jpeg(frame, result)
        if result.uncertainty is not None:  # A probability's deviation is at most one half.
            contents[UNCERTAINTY] = _png(cv2.convertScaleAbs(result.uncertainty, alpha=510))
        return contents
