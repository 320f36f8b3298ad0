"""A folder of labelled images."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kanedge.arrays import Mask, Size
from kanedge.data.class_list import read_class_list
from kanedge.data.layout import Example, find_examples, split_of
from kanedge.data.masks import MaskCoding, infer_coding
from kanedge.data.splits import hold_out
from kanedge.errors import InputError
from kanedge.progress import say, tracked
from kanedge.runtime.photos import Photo, open_image, read_photo, upright_size


@dataclass(frozen=True)
class Dataset:
    folder: Path
    classes: tuple[str, ...]
    named: bool
    """False where there is no classes.txt, and the names are our own plain ones."""
    coding: MaskCoding
    examples: list[Example]
    left_out: int = 0
    """Examples with a file that cannot be used. Each was named as the set was opened."""

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def _in_folder(self, split: str | None) -> list[Example]:
        return [e for e in self.examples if split_of(e, self.folder) == split]

    @cached_property
    def _split(self) -> tuple[list[Example], list[Example]]:
        train, val = self._in_folder("train") + self._in_folder(None), self._in_folder("val")
        return (train, val) if val else hold_out(train)

    @property
    def train(self) -> list[Example]:
        return self._split[0]

    @property
    def val(self) -> list[Example]:
        return self._split[1]

    @property
    def to_score(self) -> list[Example]:
        """The val/ folder where there is one, and otherwise every image."""
        return self._in_folder("val") or self.examples

    def read(self, example: Example, at_least: Size | None = None) -> tuple[Photo, Mask]:
        """The photo, perhaps reduced, and its mask at full size, in this set's class indices."""
        photo = read_photo(example.image, at_least)
        return photo, self.coding.read(example.masks, photo.size)

    def named_like(self, classes: tuple[str, ...]) -> "Dataset":
        """A set with no names takes these, if they are as many."""
        if self.named or len(classes) != len(self.classes):
            return self
        return replace(self, classes=classes, named=True)


def _class_file(folder: Path) -> Path | None:
    places = [folder]
    if folder.resolve().name.casefold() in ("train", "val", "valid", "validation", "test"):
        places.append(folder.resolve().parent)
    files = (path for place in places for path in sorted(place.iterdir()))
    return next((path for path in files if path.name.casefold() == "classes.txt"), None)


def _fault(example: Example) -> str | None:
    try:
        photo = read_photo(example.image, (1, 1))
        if photo.doubt:
            return (
                f"{example.image}: 16 bits that do not fill their range. Scale it to 8 or 16 bits."
            )
        for path in example.masks:
            with open_image(path) as mask:
                size = upright_size(mask)
                mask.load()
            if size != photo.size:
                return "{} is {}x{}, but its upright image is {}x{}".format(
                    path, *size, *photo.size
                )
    except InputError as error:
        return str(error)
    return None


def scored_part(folder: Path) -> Path:
    """The folder's val/, or else its test/, or else all of it."""
    parts = {child.name.casefold(): child for child in folder.glob("*/")}
    names = ("val", "valid", "validation", "test")
    return next((parts[name] for name in names if name in parts), folder)


def open_dataset(folder: Path) -> Dataset:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    found = find_examples(folder)
    faults = {e: fault for e in tracked(found, f"checking {folder}") if (fault := _fault(e))}
    examples = [example for example in found if example not in faults]
    if not examples:
        raise InputError(faults[found[0]])
    for fault in faults.values():
        say(f"Left out: {fault}")
    class_file = _class_file(folder)
    listed = read_class_list(class_file) if class_file else None
    coding = infer_coding([mask for e in examples for mask in e.masks], listed, folder)
    plain = ["target"] if coding.classes == 2 else [f"class{i}" for i in range(1, coding.classes)]
    classes = listed.names if listed else ("background", *plain)
    return Dataset(folder, classes, listed is not None, coding, examples, len(faults))
