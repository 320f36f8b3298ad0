"""A DICOM image or cine loop on disk, of which one frame at a time is read."""

import os
import struct
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import generate_frames, get_frame
from pydicom.filereader import read_file_meta_info, read_preamble
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import as_pixel_options

from kanedge.arrays import Array, Rgb, Size
from kanedge.errors import InputError
from kanedge.io.dicom import tags
from kanedge.io.dicom.charset import fix_charset
from kanedge.io.dicom.redaction import redacting_phi
from kanedge.io.dicom.rendering import decode_jpeg, renderer

MAX_PIXELS = 4096 * 4096
MAX_FRAMES = 100_000
_LOSSLESS_JPEG = (uid.JPEGLosslessSV1, uid.JPEGLossless)
_JPEG = (*_LOSSLESS_JPEG, uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_MPEG = (
    uid.MPEG4HP41,
    uid.MPEG4HP41F,
    uid.MPEG4HP41BD,
    uid.MPEG4HP41BDF,
    uid.MPEG4HP422D,
    uid.MPEG4HP422DF,
)
SYNTAXES = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.RLELossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    *_JPEG,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    *_MPEG,
)
"""Lossless first, so that a sender which offers a choice is never asked to lose detail."""
_GREYS = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR")
_COLOURS = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
_DAMAGED, _CUT_SHORT = "damaged DICOM file", "the DICOM file is cut short"
_ITEM, _END = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"


class NotAnImage(InputError):
    """A report, a segmentation, a DICOMDIR or the like."""


class TooLarge(InputError):
    pass


def _check_meta(path: Path) -> None:
    meta = read_file_meta_info(path)
    kind = uid.UID(meta.get("MediaStorageSOPClassUID", ""))
    if "Volume" in kind.keyword and "State" not in kind.keyword:
        raise InputError(f"{kind.name} is not supported. Export 2D images or cine loops.")
    if kind.keyword and "ImageStorage" not in kind.keyword:
        raise NotAnImage(f"not an image, but {kind.name}")
    if (syntax := meta.get("TransferSyntaxUID")) and syntax not in SYNTAXES:
        name = syntax.name if syntax.keyword else "a private transfer syntax"
        raise InputError(f"{name} is not supported. Export it as JPEG, RLE or uncompressed.")


def _fragments(file: BinaryIO) -> list[range]:
    """Where in the file those that follow lie, if they are all there."""
    found: list[range] = []
    for _ in range(16 * MAX_FRAMES):
        tag, length = struct.unpack("<4sL", file.read(8).ljust(8, b"?"))
        if tag == _END:
            return found[1:]  # The first item is a table of offsets.
        if tag != _ITEM:
            break
        found.append(range(file.tell(), file.seek(length, os.SEEK_CUR)))
    return []


class Scan:
    """Faults in the content raise `InputError`, whose text holds nothing of the patient's."""

    def __init__(self, path: Path, breast_words: Sequence[str] = ()) -> None:
        self._path = path
        with redacting_phi(_DAMAGED), path.open("rb") as file:
            if read_preamble(file, force=True):
                _check_meta(path)
            file.seek(0)
            # Some scanners put a whole raw loop in a private element.
            header = dcmread(file, defer_size="1 MB", stop_before_pixels=True, force=True)
            if not header.file_meta.get("TransferSyntaxUID"):
                header.file_meta.TransferSyntaxUID = SYNTAXES[bool(header.original_encoding[0])]
            fix_charset(header)
            self.header: Dataset = header
            self._syntax = header.file_meta.TransferSyntaxUID
            self.is_video = self._syntax in _MPEG
            if not header.get("Rows") or not header.get("Columns"):
                raise InputError("not a DICOM image, or one that is cut short")
            self.size: Size = header.Columns, header.Rows
            self.frames = int(header.get("NumberOfFrames") or 1)
            self._check_kind()
            self._find_pixels(file)
            self._render = np.ascontiguousarray if self.is_video else renderer(header)
            self.regions = tags.regions(header)
            self.anatomy = tags.anatomy(header, breast_words)
            self.other_anatomy = self.anatomy == "other"

    def _check_kind(self) -> None:
        header = self.header
        if header.Rows * header.Columns > MAX_PIXELS or not 0 < self.frames <= MAX_FRAMES:
            raise TooLarge(f"over the limit of 4096x4096 pixels or {MAX_FRAMES} frames")
        colours = _COLOURS + ("YBR_PARTIAL_420",) * self.is_video
        kinds = {1: _GREYS, 3: colours}.get(header.SamplesPerPixel, ())
        if header.PhotometricInterpretation not in kinds or header.BitsAllocated not in (8, 16):
            raise InputError("only 8 and 16-bit grey, palette, RGB and full-range YBR can be read")
        if self._syntax in _JPEG and header.BitsAllocated != 8:
            raise InputError("JPEG of over 8 bits is not supported. Export it uncompressed.")

    def _find_pixels(self, file: BinaryIO) -> None:
        implicit, little = self.header.original_encoding
        layout = struct.Struct(("<" if little else ">") + ("HH0sL" if implicit else "HH2s2xL"))
        if len(element := file.read(layout.size)) < layout.size:
            raise InputError(_CUT_SHORT)
        _, _, vr, length = layout.unpack(element)
        self._start = file.tell()
        self._options: dict[str, Any] = as_pixel_options(
            self.header, pixel_keyword="PixelData", pixel_vr=vr.decode() or None
        ) | {"transfer_syntax_uid": self._syntax}
        if self._syntax.is_encapsulated:
            self._fragments = _fragments(file)
            whole = len(self._fragments) >= (1 if self.is_video else self.frames)
        else:
            header = self.header
            samples = 2 if "422" in header.PhotometricInterpretation else header.SamplesPerPixel
            needed = self.frames * header.Rows * header.Columns * samples * header.BitsAllocated
            whole = needed // 8 <= min(length, file.seek(0, os.SEEK_END) - self._start)
        if not whole:
            raise InputError(_CUT_SHORT)

    def _decoded(self, file: BinaryIO, index: int | None) -> Generator[Array, None, None]:
        file.seek(self._start)
        if self.is_video:
            from kanedge.io.dicom import mpeg  # PyAV is slow to import.

            return mpeg.decode(file, self._fragments, self.size, self.frames, index or 0)
        if self._syntax not in _JPEG:
            indices = None if index is None else [index]
            arrays = get_decoder(self._syntax).iter_array(file, indices=indices, **self._options)
            return (array for array, _ in arrays)
        contents = (
            generate_frames(file, number_of_frames=self.frames)
            if index is None
            else [get_frame(file, index, number_of_frames=self.frames)]
        )
        return (decode_jpeg(c, self.header, self._syntax in _LOSSLESS_JPEG) for c in contents)

    def picture(self, index: int = 0) -> Rgb:
        if not 0 <= index < self.frames:
            raise InputError(f"no frame {index}: there are {self.frames}, counted from 0")
        with (
            redacting_phi(f"frame {index} is damaged"),
            self._path.open("rb") as file,
            closing(self._decoded(file, index)) as decoded,
        ):
            return self._render(next(decoded))

    def pictures(self) -> Iterator[Rgb]:
        with self._path.open("rb") as file, closing(self._decoded(file, None)) as decoded:
            for index in range(self.frames):
                with redacting_phi(f"frame {index} is damaged"):
                    picture = self._render(next(decoded))
                yield picture

    def times_s(self) -> list[float | None]:
        """Of each frame, from the loop's start."""
        with redacting_phi(_DAMAGED):
            steps = self.header.get("FrameTimeVector")
            if self.frames == 1 or not (steps or self.header.get("FrameTime")):
                return [None] * self.frames
            if not steps or len(steps) != self.frames:
                step = float(self.header.get("FrameTime") or 0)
                return [index * step / 1000 if step else None for index in range(self.frames)]
            return [total / 1000 for total in accumulate(map(float, steps))]
