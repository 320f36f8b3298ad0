"""Comparing what the compiler makes with the checkpoint that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import torch

from kanedge import tasks
from kanedge.arrays import subsample
from kanedge.compiler import graph as g
from kanedge.compiler.quantization.calibrate import Histogram
from kanedge.compiler.targets.base import Target
from kanedge.compiler.validation.data import CalibrationData, ValidationSet, synthetic_for
from kanedge.compiler.validation.gate import AccuracyGate, Limits, Score, tolerance_ratio
from kanedge.errors import CheckFailed
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.progress import working
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.spec import Spec

JudgedBy = Literal[
    "labelled images", "unlabelled images", "stored choices", "stored ranges", "drawn images"
]


@dataclass(frozen=True)
class Compiled:
    """One target's graph, the ONNX file of it, and the scores that this very file got."""

    target: Target
    graph: g.Graph
    onnx: bytes
    judged_by: JudgedBy
    scores: Sequence[Score]
    repairs: list[str]
    stored_scores: Sequence[Score] = ()
    histograms: dict[str, Histogram] = field(default_factory=dict)

    def load(self, threads: int = 1) -> Backend:
        return self.target.load(self.onnx, threads)


@dataclass(frozen=True)
class Validator:
    """Validates on the data's held-out sets, or without data, on synthetic inputs."""

    model: Checkpoint[Spec]
    data: CalibrationData | None
    limits: Limits

    @cached_property
    def reference(self) -> Backend:
        return TorchBackend(self.model.network, self.model.spec)

    @property
    def synthetic(self) -> ValidationSet:
        return synthetic_for(self.model.spec)

    def gate_against(self, reference: Backend, sets: list[ValidationSet]) -> AccuracyGate:
        spec = self.model.spec
        return tasks.of(spec).module("calibration").GATE(spec, reference, sets)

    @cached_property
    def gate(self) -> AccuracyGate:
        sets = self.data.sets if self.data else [self.synthetic]
        with working("running the original network"):
            return self.gate_against(self.reference, sets)

    def evaluate(self, target: Target, graph: g.Graph, repairs: Sequence[str] = ()) -> Compiled:
        """Emit the graph, and score that file on the runtime."""
        samples = self.synthetic.images[:2]
        judged_by: JudgedBy = "drawn images"
        if data := self.data:
            samples += subsample(data.calibration, 8)
            judged_by = "unlabelled images" if data.sets[0].truths is None else "labelled images"
        onnx, notes = target.emit(graph, samples)
        gate = self.gate
        with working("running the gate"):
            scores = gate.evaluate(target.load(onnx, torch.get_num_threads()))
        return Compiled(target, graph, onnx, judged_by, scores, [*repairs, *notes])

    def ratio(self, scores: Sequence[Score]) -> float:
        return tolerance_ratio(scores, self.limits)[0]

    def require(self, scores: Sequence[Score], max_ratio: float = 1, advice: str = "") -> None:
        ratio, worst = tolerance_ratio(scores, self.limits)
        if ratio > max_ratio:
            raise CheckFailed(f"the gate refuses this export: {worst}. {advice}".strip())

    def require_informative(self) -> None:
        """With no labelled foreground, the model's own predictions must hold some."""
        if not any(held_out.present - {0} for held_out in self.gate.sets):
            self.gate.require_informative()
