"""For each kind of model: what its export is calibrated on, and the gate that judges it."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from kanedge import tasks
from kanedge.compiler.validation.data import CalibrationData, ValidationSet
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.spec import Spec
from kanedge.tasks.images.gate import SegmentationGate, SetScore
from kanedge.tasks.signals.gate import SignalGate, SignalScore

AnyGate = SegmentationGate | SignalGate
AnyScore = SetScore | SignalScore


def gate_for(spec: Spec, reference: Backend, sets: list[ValidationSet]) -> Any:
    return tasks.of(spec).module("calibration").GATE(spec, reference, sets)


@lru_cache(2)
def synthetic_for(spec: Spec) -> ValidationSet:
    """Drawn inputs of the kind that the model takes."""
    return tasks.of(spec).module("calibration").synthetic(spec)


def calibration_data_for(
    spec: Spec, folders: Sequence[Path], unlabelled: Path | None
) -> CalibrationData:
    """Calibrate on `unlabelled`, or else on train. Judge on val, or else on held-out inputs."""
    return tasks.of(spec).module("calibration").gather(spec, folders, unlabelled)
