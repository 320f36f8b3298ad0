"""The scans that an explanation rests on, each with boxes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kanedge.data.example import Example
from kanedge.data.synthetic.scans import draw_scan
from kanedge.tasks.images import samples as images
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.evaluation.cases import Case
from kanedge.tasks.images.samples import Sample
from kanedge.tasks.prompted.boxes import box_around, darkest_box
from kanedge.tasks.prompted.evaluation import MARGIN_PX, read_boxed
from kanedge.tasks.prompted.prompts import prompts

_SYNTHETIC_SCANS, _MORE_BOXES = 24, 23


class Samples(images.Samples):
    def _photos(self, image: Path) -> Iterator[Sample]:
        rng = np.random.default_rng(0)
        for path, photo in self._read(image):
            box = prompts(photo.size, self.box or darkest_box(photo.rgb, rng))[0].box
            # The hypernetwork gets one input for each box, and one input draws no curve.
            slack = rng.uniform(0, 0.25, (_MORE_BOXES if path == image else 0, 4))
            wider = box + slack * np.outer([-1, 1], np.subtract(box[2:], box[:2])).ravel()
            yield Sample(path.name, photo, np.vstack([box, wider]))

    def _case(self, dataset: Dataset, example: Example) -> Case | None:
        return read_boxed(dataset, example, self.spec)

    def _synthetic(self) -> Iterator[Sample]:
        rng = np.random.default_rng(0)
        for rgb, mask in (draw_scan((384, 320), rng) for _ in range(_SYNTHETIC_SCANS)):
            yield Sample.synthetic(rgb, box_around(mask > 0, MARGIN_PX))
