"""For each kind of model: what its export is calibrated on, and the gate that judges it."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from kanedge.compiler import image_evidence, signal_evidence, volume_evidence
from kanedge.compiler.evidence import Evidence, JudgedSet
from kanedge.compiler.gate import Gate, SetScore
from kanedge.compiler.signal_gate import SignalGate, SignalScore
from kanedge.data.dataset import open_dataset
from kanedge.runtime.predictor import Backend
from kanedge.runtime.signals.spec import SignalSpec
from kanedge.runtime.spec import ModelSpec, Spec
from kanedge.runtime.volumes.spec import VolumeSpec

AnyGate = Gate | SignalGate
AnyScore = SetScore | SignalScore


def gate_for(spec: Spec, reference: Backend, sets: list[JudgedSet]) -> AnyGate:
    if isinstance(spec, SignalSpec):
        return SignalGate(spec, reference, sets)
    return Gate(spec, reference, sets)


@lru_cache(2)
def drawn_for(spec: Spec) -> JudgedSet:
    """Drawn inputs of the kind that the model takes."""
    if isinstance(spec, VolumeSpec):
        return volume_evidence.drawn(spec)
    if isinstance(spec, SignalSpec):
        return signal_evidence.drawn(spec)
    return image_evidence.drawn(spec.as_kind(ModelSpec))


def evidence_for(spec: Spec, folders: Sequence[Path], unlabelled: Path | None) -> Evidence:
    """Calibrate on `unlabelled`, or else on train. Judge on val, or else on held-out inputs."""
    if isinstance(spec, VolumeSpec):
        return volume_evidence.gather(spec, folders, unlabelled)
    if isinstance(spec, SignalSpec):
        return signal_evidence.gather(spec, folders, unlabelled)
    datasets = [open_dataset(folder) for folder in folders]
    return image_evidence.gather(spec.as_kind(ModelSpec), datasets, unlabelled)
