"""Boxed views of scans, to calibrate and validate an export on."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from kanedge.arrays import Mask, Rgb
from kanedge.compiler.validation.data import CalibrationData, ValidationSet
from kanedge.data.example import Example
from kanedge.data.synthetic.scans import draw_scan
from kanedge.io.photos import Photo
from kanedge.io.resize import part
from kanedge.tasks.images.augment import squash_labels
from kanedge.tasks.images.calibration import Inputs, gather_from
from kanedge.tasks.images.dataset import Dataset, open_dataset
from kanedge.tasks.images.gate import ImageGate
from kanedge.tasks.prompted.boxes import darkest_box, hand_box, with_clicks
from kanedge.tasks.prompted.evaluation import largest_lesions
from kanedge.tasks.prompted.prompts import Prompt, prompts, view, window
from kanedge.tasks.prompted.spec import PromptedSpec

GATE = ImageGate


def synthetic(spec: PromptedSpec) -> ValidationSet:
    rng = np.random.default_rng(2027)
    scans = (draw_scan((384, 320), rng) for _ in range(8))
    return ValidationSet(
        "drawn", [view(rgb, Prompt(hand_box(mask, rng)), spec) for rgb, mask in scans]
    )


def prompted_views(
    dataset: Dataset, examples: Sequence[Example], spec: PromptedSpec
) -> Iterator[tuple[Rgb, Mask]]:
    """Each image's largest lesion under a box, at times with clicks, and its truth in the view."""
    rng = np.random.default_rng(0)
    for index, (rgb, lesion) in enumerate(largest_lesions(dataset, examples)):
        size, box = (rgb.shape[1], rgb.shape[0]), hand_box(lesion, rng)
        prompt = prompts(size, box, with_clicks(lesion, rng)[1] if index % 6 == 5 else ())[0]
        truth = part(lesion, window(prompt, size, spec)).view(np.uint8)
        yield view(rgb, prompt, spec), squash_labels(truth, spec.size)


class BoxedInputs(Inputs):
    spec: PromptedSpec

    def unlabelled(self, photo: Photo, rng: Generator) -> Rgb:
        return view(photo.rgb, Prompt(darkest_box(photo.rgb, rng)), self.spec)

    def pairs(self, dataset: Dataset, examples: Sequence[Example]) -> Iterator[tuple[Rgb, Mask]]:
        return prompted_views(dataset, examples, self.spec)


def gather(spec: PromptedSpec, folders: Sequence[Path], unlabelled: Path | None) -> CalibrationData:
    return gather_from(BoxedInputs(spec), [open_dataset(folder) for folder in folders], unlabelled)
