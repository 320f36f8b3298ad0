"""The images that an explanation rests on. They are read afresh for each pass."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import Mask, Rgb, subsample
from kanedge.data.synthetic.scans import draw_scan
from kanedge.data.unlabelled import photos_to_learn_from, read_each, refuse_doubt
from kanedge.errors import InputError
from kanedge.io.photos import Photo, read_photo
from kanedge.tasks.images.calibration import synthetic_set
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.evaluation.cases import MARGIN_PX, read_case
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.prompted.boxes import box_around, darkest_box
from kanedge.tasks.prompted.prompts import Boxes, prompts

MOST_IMAGES = 50
_DRAWN_SCANS, _MORE_BOXES = 24, 23


@dataclass(frozen=True)
class Sample:
    name: str
    photo: Photo
    box: Boxes = None
    truth: Mask | None = None


def _drawn(rgb: Rgb, box: Boxes = None) -> Sample:
    return Sample("a drawn image", Photo(rgb, (rgb.shape[1], rgb.shape[0])), box)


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
    def drawn(self) -> bool:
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
        rng = np.random.default_rng(0)
        for path, photo in self._read(image):
            if not self.spec.prompted:
                yield Sample(path.name, photo, self.box)
                continue
            box = prompts(photo.size, self.box or darkest_box(photo.rgb, rng))[0].box
            # The hypernetwork gets one input for each box, and one input draws no curve.
            slack = rng.uniform(0, 0.25, (_MORE_BOXES if path == image else 0, 4))
            wider = box + slack * np.outer([-1, 1], np.subtract(box[2:], box[:2])).ravel()
            yield Sample(path.name, photo, np.vstack([box, wider]))

    def __iter__(self) -> Iterator[Sample]:
        if self.image:
            yield from self._photos(self.image)
        if dataset := self.dataset:
            for example in subsample(dataset.examples, MOST_IMAGES):
                if case := read_case(dataset, example, self.spec):
                    yield Sample(dataset.name_of(example), case.photo, case.box, case.truth)
        if self.drawn and self.spec.prompted:
            rng = np.random.default_rng(0)
            for rgb, mask in (draw_scan((384, 320), rng) for _ in range(_DRAWN_SCANS)):
                yield _drawn(rgb, box_around(mask > 0, MARGIN_PX))
        elif self.drawn:
            yield from map(_drawn, synthetic_set(self.spec.size).images)
