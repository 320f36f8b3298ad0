"""An example as a model is tested on it. A prompted one gets a box around the largest lesion."""

from dataclasses import dataclass

import numpy as np

from kanedge.arrays import Box, Mask
from kanedge.data.example import Example
from kanedge.io.photos import Photo
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.prompted.boxes import box_around, lesions

MARGIN_PX = 10


@dataclass(frozen=True)
class Case:
    photo: Photo
    truth: Mask
    """In the classes of its `ClassMatch`."""
    box: Box | None = None


def read_case(
    dataset: Dataset, example: Example, spec: ImageSpec, margin: float = MARGIN_PX
) -> Case | None:
    """None where a prompted model would have nothing to outline."""
    photo, truth = dataset.read(example, spec.decode_size)
    if not spec.prompted:
        return Case(photo, truth)
    found = lesions(truth)
    return Case(photo, found[0].view(np.uint8), box_around(found[0], margin)) if found else None
