from kanedge.runtime.predictor import Backend
from kanedge.runtime.signals.spec import SignalSpec


class SignalPredictor:
    def __init__(self, spec: SignalSpec, backend: Backend, label: str = "") -> None:
        self.spec, self.backend, self.label = spec, backend, label
