"""An example as a model is tested on it."""

from collections.abc import Callable
from dataclasses import dataclass

from kanedge.arrays import Box, Mask
from kanedge.data.example import Example
from kanedge.io.photos import Photo
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.spec import ImageSpec


@dataclass(frozen=True)
class Case:
    photo: Photo
    truth: Mask
    """In the classes of its `ClassMatch`."""
    box: Box | None = None


CaseReader = Callable[[Dataset, Example, ImageSpec], Case | None]
"""None stands for an example that the model cannot be tested on."""


def read_case(dataset: Dataset, example: Example, spec: ImageSpec) -> Case | None:
    return Case(*dataset.read(example, spec.decode_size))
