"""The kinds of model, by what they take: each one's spec as it is stored, and its predictor."""

from typing import Annotated, Any

from pydantic import Discriminator, Tag

from kanedge.runtime.predictor import Backend, Predictor
from kanedge.runtime.signals.predictor import SignalPredictor
from kanedge.runtime.signals.spec import SignalSpec
from kanedge.runtime.spec import ModelSpec, Spec
from kanedge.runtime.volumes.predictor import VolumePredictor
from kanedge.runtime.volumes.spec import VolumeSpec

AnyPredictor = Predictor | VolumePredictor | SignalPredictor


def _takes(spec: Any) -> str | None:
    """Formats 1 and 2 knew only images, and do not say so."""
    return spec.get("takes", "images") if isinstance(spec, dict) else getattr(spec, "takes", None)


StoredSpec = Annotated[
    Annotated[ModelSpec, Tag("images")]
    | Annotated[VolumeSpec, Tag("volumes")]
    | Annotated[SignalSpec, Tag("signals")],
    Discriminator(_takes),
]


def predictor_for(spec: Spec, backend: Backend, label: str = "") -> AnyPredictor:
    if isinstance(spec, VolumeSpec):
        return VolumePredictor(spec, backend, label)
    if isinstance(spec, SignalSpec):
        return SignalPredictor(spec, backend, label)
    return Predictor(spec.as_kind(ModelSpec), backend, label)
