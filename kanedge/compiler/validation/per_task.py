"""For each kind of model: what its export is calibrated on, and the gate that judges it."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from kanedge.compiler.validation.data import CalibrationData, ValidationSet
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.spec import Spec
from kanedge.tasks.images import calibration
from kanedge.tasks.images.dataset import open_dataset
from kanedge.tasks.images.gate import ImageGate, SegmentationGate, SetScore
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.signals import calibration as signal_evidence
from kanedge.tasks.signals.gate import SignalGate, SignalScore
from kanedge.tasks.signals.spec import SignalSpec
from kanedge.tasks.volumes import calibration as volume_evidence
from kanedge.tasks.volumes.spec import VolumeSpec

AnyGate = SegmentationGate | SignalGate
AnyScore = SetScore | SignalScore


def gate_for(spec: Spec, reference: Backend, sets: list[ValidationSet]) -> AnyGate:
    if isinstance(spec, SignalSpec):
        return SignalGate(spec, reference, sets)
    return (ImageGate if isinstance(spec, ImageSpec) else SegmentationGate)(spec, reference, sets)


@lru_cache(2)
def synthetic_for(spec: Spec) -> ValidationSet:
    """Drawn inputs of the kind that the model takes."""
    if isinstance(spec, VolumeSpec):
        return volume_evidence.drawn(spec)
    if isinstance(spec, SignalSpec):
        return signal_evidence.drawn(spec)
    return calibration.drawn(spec.as_kind(ImageSpec))


def calibration_data_for(
    spec: Spec, folders: Sequence[Path], unlabelled: Path | None
) -> CalibrationData:
    """Calibrate on `unlabelled`, or else on train. Judge on val, or else on held-out inputs."""
    if isinstance(spec, VolumeSpec):
        return volume_evidence.gather(spec, folders, unlabelled)
    if isinstance(spec, SignalSpec):
        return signal_evidence.gather(spec, folders, unlabelled)
    datasets = [open_dataset(folder) for folder in folders]
    return calibration.gather(spec.as_kind(ImageSpec), datasets, unlabelled)
