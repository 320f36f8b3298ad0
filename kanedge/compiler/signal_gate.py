from typing import Literal

from kanedge.compiler.evidence import JudgedSet
from kanedge.compiler.scores import Limits, Score
from kanedge.runtime.predictor import Backend
from kanedge.runtime.signals.spec import SignalSpec


class SignalScore(Score):
    of: Literal["signals"]

    def demands(self, limits: Limits) -> dict[str, float]:
        raise NotImplementedError

    def summary(self) -> dict[str, str | float | None]:
        raise NotImplementedError


class SignalGate:
    def __init__(self, spec: SignalSpec, reference: Backend, sets: list[JudgedSet]) -> None:
        self.sets = sets

    def require_telling(self) -> None:
        raise NotImplementedError

    def judge(self, backend: Backend) -> list[SignalScore]:
        raise NotImplementedError
