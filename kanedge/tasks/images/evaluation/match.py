"""Matching a set's classes to a model's."""

import cv2
import numpy as np

from kanedge.arrays import Array, Mask
from kanedge.errors import InputError
from kanedge.metrics.segmentation import IGNORE, overlap
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.spec import ImageSpec


class ClassMatch:
    """A set's classes and a model's, matched by name. What the set lacks is its background."""

    def __init__(self, dataset: Dataset, spec: ImageSpec) -> None:
        self.names = spec.class_names_in(dataset.named_like(spec.classes).classes)
        if unknown := [name for name in self.names[1:] if name not in spec.classes[1:]]:
            raise InputError(
                f"{dataset.folder} labels {', '.join(unknown)}, but the model knows "
                f"{', '.join(spec.classes)}. Name the set's classes in its classes.txt."
            )
        self.indices = [0, *spec.indices(self.names[1:])]
        self.gives_severity = set(spec.host + spec.lesion) <= set(self.names)
        self._to_model = np.full(256, IGNORE, np.uint8)
        self._to_model[: len(self.indices)] = self.indices
        self._to_set = np.zeros(256, np.uint8)
        self._to_set[self.indices] = range(len(self.indices))

    def in_model_classes(self, truth: Mask) -> Mask:
        return cv2.LUT(truth, self._to_model)

    def in_set_classes(self, predicted: Mask) -> Mask:
        return cv2.LUT(predicted, self._to_set)

    def overlap(self, truth: Mask, predicted: Mask) -> Array:
        return overlap(truth, self.in_set_classes(predicted), len(self.names))
