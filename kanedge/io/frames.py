"""What a source is asked for, and what it yields."""

from dataclasses import dataclass, replace

import cv2

from kanedge.arrays import Rgb, Size
from kanedge.io.photos import Photo
from kanedge.io.position import Position
from kanedge.io.resize import Resizer, copy_of, squash
from kanedge.metrics.scale import Region

_PREVIEW_SIDES = range(1000, 1281)


@dataclass(frozen=True)
class Frame:
    source: str
    """A path, a camera or a URL, with no credentials."""
    stem: str
    """What to call files made from it."""
    photo: Photo
    index: int | None = None
    time_s: float | None = None
    """Of a video's frame: its number from 0, and its time from the start."""
    position: Position | None = None
    taken: float | None = None
    """Unix seconds, where the source says."""
    live: bool = False
    """From a camera or stream, whose results are thinned before they are recorded."""
    alias: str | None = None
    """Of a DICOM file: a random name, the only one that may leave the operator's terminal."""
    regions: tuple[Region, ...] = ()
    other_anatomy: bool = False
    preview: Rgb | None = None
    """To draw an overlay on, where `photo` has been made too small for that."""


def fitted(size: Size, side: int) -> Size:
    """The same shape, with no side longer than `side`."""
    scale = min(1, side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def preview_size(size: Size) -> Size:
    """A half, a quarter or an eighth where one suits, since a JPEG is decoded straight to those."""
    sides = (-(-max(size) // divisor) for divisor in (2, 4, 8))
    return fitted(
        size, next((side for side in sides if side in _PREVIEW_SIDES), _PREVIEW_SIDES[-1])
    )


def preview_of(frame: Frame) -> Rgb:
    size = preview_size(frame.photo.size)
    rgb = frame.photo.rgb if frame.preview is None else frame.preview
    if rgb.shape[1::-1] == size or rgb.shape[1] >= 2 * size[0]:
        return squash(rgb, size)
    # At under two pixels to one, linear skips none, and is far faster.
    return cv2.resize(copy_of(rgb), size)


@dataclass(frozen=True)
class FrameOptions:
    at_least: Size | None = None
    """The size that the model needs. None is every pixel."""
    bit_depth: int | None = None
    previews: bool = False
    topic: str | None = None
    """In a bag."""
    usual_topic: str | None = None
    """In a bag that has it, where no `topic` is named."""
    breast_words: tuple[str, ...] = ()
    """A clinic's own names for a breast scan, in DICOM tags."""
    in_folder: bool = False
    """The file was not named itself, so it may be passed over."""
    resize: Resizer = squash
    """The model's own way to `at_least`."""

    def reduced(self, frame: Frame) -> Frame:
        """With no more pixels than are wanted, so that queues stay small and the network fed."""
        if not self.at_least or frame.photo.rgb.shape[1::-1] == self.at_least:
            return frame
        photo = replace(frame.photo, rgb=self.resize(frame.photo.rgb, self.at_least))
        return replace(frame, photo=photo, preview=preview_of(frame) if self.previews else None)
