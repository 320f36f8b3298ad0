"""The images that an explanation rests on. They are read afresh for each pass."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kanedge.arrays import Boxes, Mask, Rgb, subsample
from kanedge.data.example import Example
from kanedge.data.unlabelled import photos_to_learn_from, read_each, refuse_doubt
from kanedge.errors import InputError
from kanedge.io.photos import Photo, read_photo
from kanedge.tasks.images.calibration import synthetic_set
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.evaluation.cases import Case, read_case
from kanedge.tasks.images.spec import ImageSpec

MOST_IMAGES = 50


@dataclass(frozen=True)
class Sample:
    name: str
    photo: Photo
    box: Boxes = None
    truth: Mask | None = None

    @classmethod
    def synthetic(cls, rgb: Rgb, box: Boxes = None) -> "Sample":
        return cls("a synthetic image", Photo(rgb, (rgb.shape[1], rgb.shape[0])), box)


@dataclass(frozen=True)
class Samples:
    spec: ImageSpec
    image: Path | None = None
    """A photo, or a folder of them."""
    dataset: Dataset | None = None
    box: Any = None
    """Four numbers, as they were typed."""
    left_out: set[Path] = field(default_factory=set)
    """The folder's files that turned out to be of no use."""

    @property
    def synthetic(self) -> bool:
        return not self.image and not self.dataset

    def _read(self, image: Path) -> Iterator[tuple[Path, Photo]]:
        if not image.is_dir():
            refuse_doubt(single := read_photo(image, self.spec.decode_size), image)
            yield image, single
            return
        if not (found := subsample(photos_to_learn_from(image), MOST_IMAGES)):
            raise InputError(f"{image}: no images found")
        paths = [path for path in found if path not in self.left_out]
        for path, photo in read_each(paths, self.spec.decode_size):
            if photo:
                yield path, photo
            else:
                self.left_out.add(path)

    def _photos(self, image: Path) -> Iterator[Sample]:
        return (Sample(path.name, photo, self.box) for path, photo in self._read(image))

    def _case(self, dataset: Dataset, example: Example) -> Case | None:
        return read_case(dataset, example, self.spec)

    def _synthetic(self) -> Iterator[Sample]:
        return map(Sample.synthetic, synthetic_set(self.spec.size).images)

    def __iter__(self) -> Iterator[Sample]:
        if self.image:
            yield from self._photos(self.image)
        if dataset := self.dataset:
            for example in subsample(dataset.examples, MOST_IMAGES):
                if case := self._case(dataset, example):
                    yield Sample(dataset.name_of(example), case.photo, case.box, case.truth)
        if self.synthetic:
            yield from self._synthetic()
