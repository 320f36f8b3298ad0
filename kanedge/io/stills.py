"""A photo's file as a frame, with the time and position that it states."""

import threading
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from kanedge.io.dicom import is_dicom
from kanedge.io.exif import time_and_position
from kanedge.io.frames import Frame, FrameOptions, preview_size
from kanedge.io.pending import Pending
from kanedge.io.photos import (
    PHOTO_SUFFIXES,
    RAW_SUFFIXES,
    decode,
    is_marked,
    is_photo,
    open_image,
    read_photo,
)

# Photos that we cannot decode are listed too, so that they fail by name and are not missed.
STILL_SUFFIXES = PHOTO_SUFFIXES | {".jxl", ".gif", ".jp2", ".exr", ".psd"} | RAW_SUFFIXES
_HUGE_PIXELS = 30_000_000
_one_huge = threading.Lock()  # Photos are decoded side by side, and a huge one takes a gigabyte.


def is_still(path: Path) -> bool:
    """By content too where there is no ending, as in a download or a recovered file."""
    return path.suffix.lower() in STILL_SUFFIXES or (
        not path.suffix and is_photo(path) and not is_dicom(path)
    )


def read_still(path: Path, wanted: FrameOptions) -> Frame | None:
    """In a folder, our own masks and overlays give none."""
    with open_image(path) as image:
        if wanted.in_folder and is_marked(image):
            return None
        with _one_huge if image.width * image.height > _HUGE_PIXELS else nullcontext():
            photo = decode(image, path, wanted.at_least, wanted.bit_depth)
            taken, position = time_and_position(image)
            frame = Frame(str(path), path.stem, photo, taken=taken, position=position)
            # The network's pixels are the same with or without a preview, and so is the result.
            if wanted.previews and photo.rgb.shape[1] < (size := preview_size(photo.size))[0]:
                frame = replace(frame, preview=read_photo(path, size, wanted.bit_depth).rgb)
            return wanted.reduced(frame)


def still_frames(path: Path, wanted: FrameOptions) -> Iterator[Pending]:
    yield partial(read_still, path, wanted)
