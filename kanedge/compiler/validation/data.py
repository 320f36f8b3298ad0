"""The inputs that an export is calibrated on and judged by."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from kanedge.arrays import Array, Mask, Rgb
from kanedge.metrics.segmentation import overlap
from kanedge.runtime.spec import MAX_CLASSES
from kanedge.tasks.images.evaluation import ClassMatch

T = TypeVar("T")
MOST_CALIBRATED, MOST_JUDGED, FEWEST_CALIBRATED = 96, 200, 4


def tall(labels: Array) -> Array:
    """A volume's slices, one below the other. An image stays as it is."""
    return labels.reshape(-1, labels.shape[-1])


@dataclass(frozen=True)
class ValidationSet:
    name: str
    images: list[Rgb]
    """At the network's size."""
    truths: list[Mask] | None = None
    """For a volume's window, of its shape. For a signal's, whether it is abnormal."""
    match: ClassMatch | None = None
    """None where the truths are in the model's own classes."""

    @cached_property
    def present(self) -> set[int]:
        """The set's own class indices that its labels hold."""
        counts = sum(
            overlap(truth, truth, MAX_CLASSES)[:, 0] for truth in map(tall, self.truths or ())
        )
        return set(np.flatnonzero(counts).tolist())


@dataclass(frozen=True)
class CalibrationData:
    calibration: list[Rgb]
    sets: list[ValidationSet]


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most `most`, evenly from first to last."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]
