from kanedge.runtime.predictor import Backend
from kanedge.runtime.volumes.spec import VolumeSpec


class VolumePredictor:
    def __init__(self, spec: VolumeSpec, backend: Backend, label: str = "") -> None:
        self.spec, self.backend, self.label = spec, backend, label
