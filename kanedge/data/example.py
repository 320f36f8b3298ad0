"""What every label reader gives: examples, and the faults of files that make none."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from kanedge.arrays import Array, Box, Mask, Size
from kanedge.errors import InputError
from kanedge.io.text_files import folded
from kanedge.runtime.spec import class_name

if TYPE_CHECKING:
    from kanedge.data.class_list import ClassList

UNLABELLED = "__ignore__"
"""LabelMe's name for a region that nobody labelled."""


def label_name(typed: Any) -> str:
    """A class name without invisible characters, which would split one class into two."""
    text = folded(str(typed)) if isinstance(typed, str | int) else ""
    if not (name := class_name(re.sub("[\0-\b\x0e-\x1f\x7f\xad\u200b\u200e\u200f]", "", text))):
        raise ValueError("it has no class name")
    return name


class Outlines(Protocol):
    """One image's labels, where they are shapes rather than a mask file."""

    @property
    def names(self) -> frozenset[str]: ...

    def draw(self, size: Size, indices: Mapping[str, int]) -> Mask:
        """The mask of an upright image of `size`. Any fault raises `InputError`."""

    def boxes(self, size: Size) -> list[Box]:
        """Those of its shapes that were drawn as boxes."""


@dataclass(frozen=True)
class Example:
    image: Path
    masks: tuple[Path, ...]
    """The label files, in any format. Several masks give their union."""
    split: str | None = None
    """train, val or test, where the set says."""
    group: str | None = None
    """The plant, plot or patient, where it is known."""
    outlines: Outlines | None = field(default=None, compare=False, repr=False)
    embedded: bool = False
    """`image` is a temporary copy of the picture that is embedded in the label file."""
    fingerprint: Array | None = field(default=None, compare=False, repr=False)
    """For finding duplicates, if it was computed as the set was opened."""

    @property
    def source(self) -> Path:
        """The file by which the user knows it."""
        return self.masks[0] if self.embedded else self.image


@dataclass(frozen=True)
class Fault:
    kind: Literal["unpaired", "size", "broken"]
    path: Path
    message: str
    split: str | None = None


class SizeMismatch(InputError):
    def __init__(self, label: Path, size: Size, image: Size) -> None:
        super().__init__("{} is {}x{}, but its upright image is {}x{}".format(label, *size, *image))


@dataclass
class Labels:
    """What the reader of one label format found in a folder, before any image is decoded."""

    format: str
    examples: list[Example] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    declared: list[str] = field(default_factory=list)
    """Class names that the format lists, in its order, used or not."""
    named: bool = True
    listed: "ClassList | None" = None
    """What the values of its mask files mean, where the format itself fixes that."""
    notes: list[str] = field(default_factory=list)


def first_and_count(paths: list[Path]) -> str:
    return f"{paths[0]}" + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
