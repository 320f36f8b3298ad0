"""The inputs that an export is calibrated and validated on."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from kanedge import tasks
from kanedge.arrays import Mask, Rgb
from kanedge.metrics.segmentation import overlap
from kanedge.runtime.spec import MAX_CLASSES, Spec

MOST_CALIBRATED, MOST_JUDGED, FEWEST_CALIBRATED = 96, 200, 4


@dataclass(frozen=True)
class ValidationSet:
    name: str
    images: list[Rgb]
    """At the network's size."""
    truths: list[Mask] | None = None
    """Labels, in the form that the task's gate reads."""
    match: Any = None
    """The task's map from the model's classes to the set's. None where they are the same."""

    @cached_property
    def present(self) -> set[int]:
        """The set's own class indices that its labels hold."""
        counts = sum(overlap(truth, truth, MAX_CLASSES)[:, 0] for truth in self.truths or ())
        return set(np.flatnonzero(counts).tolist())


@dataclass(frozen=True)
class CalibrationData:
    calibration: list[Rgb]
    sets: list[ValidationSet]
    headroom: float | None = None
    """For inputs too few to show the extremes: ranges clip nothing, and are this much wider."""

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for held_out in (ValidationSet("", self.calibration), *self.sets):
            for array in (*held_out.images, *(held_out.truths or ())):
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


@lru_cache(2)
def synthetic_for(spec: Spec) -> ValidationSet:
    """Synthetic inputs of the kind that the model takes."""
    return tasks.of(spec).module("calibration").synthetic(spec)


def calibration_data_for(
    spec: Spec, folders: Sequence[Path], unlabelled: Path | None
) -> CalibrationData:
    """Calibrate on `unlabelled`, or else on train. Validate on val, or else on held-out inputs."""
    return tasks.of(spec).module("calibration").gather(spec, folders, unlabelled)
