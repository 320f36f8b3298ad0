"""The kinds of model, by what they take: each one's spec as it is stored, and its predictor."""

from typing import Annotated, Any

from pydantic import Discriminator, Tag

from kanedge.runtime.backends.base import Backend
from kanedge.runtime.spec import Spec
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.signals.predictor import SignalPredictor
from kanedge.tasks.signals.spec import SignalSpec
from kanedge.tasks.volumes.predictor import VolumePredictor
from kanedge.tasks.volumes.spec import VolumeSpec

AnyPredictor = ImagePredictor | VolumePredictor | SignalPredictor


def _takes(spec: Any) -> str | None:
    """Formats 1 and 2 knew only images, and do not say so."""
    return spec.get("takes", "images") if isinstance(spec, dict) else getattr(spec, "takes", None)


StoredSpec = Annotated[
    Annotated[ImageSpec, Tag("images")]
    | Annotated[VolumeSpec, Tag("volumes")]
    | Annotated[SignalSpec, Tag("signals")],
    Discriminator(_takes),
]


def predictor_for(spec: Spec, backend: Backend, label: str = "") -> AnyPredictor:
    if isinstance(spec, VolumeSpec):
        return VolumePredictor(spec, backend, label)
    if isinstance(spec, SignalSpec):
        return SignalPredictor(spec, backend, label)
    return ImagePredictor(spec.as_kind(ImageSpec), backend, label)
