"""From a checkpoint to a graph that has passed the gate, by whatever evidence there is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from kanedge.arrays import Rgb, subsample
from kanedge.compiler import graph as g
from kanedge.compiler.choices import Choices, StoredGraph, pack, unpack, weights_digest
from kanedge.compiler.frontend.trace import trace
from kanedge.compiler.passes.simplify import simplify
from kanedge.compiler.quantization.search import (
    RAMP_LOSSES,
    Compiled,
    IntegerSearch,
    deployed,
    on_onnxruntime,
    pruned,
)
from kanedge.compiler.quantization.symmetric import symmetric
from kanedge.compiler.targets.tensorrt import GpuEmitter, HalfEmitter, beyond_half
from kanedge.compiler.validation.data import CalibrationData
from kanedge.compiler.validation.gate import Limits, tolerance_ratio
from kanedge.compiler.validation.per_task import AnyGate, AnyScore, gate_for, synthetic_for
from kanedge.compiler.validation.report import Basis
from kanedge.errors import CheckFailed, InputError, KanedgeError
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.progress import say
from kanedge.runtime.backends import GPU_FP16, GPU_INT8
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.bundle import logit_gap
from kanedge.runtime.spec import S, Spec

CPU_INT8, CPU_FP32 = "cpu-int8", "cpu-fp32"
_REACH_IMAGES = 8
_RECAST_MARGIN = 2  # On real images leaf's drift grew 1.6 times as much as drawn ones foretold.


@dataclass(frozen=True)
class Verdict:
    compiled: Compiled
    judged_by: Basis
    stored_scores: Sequence[AnyScore]


def _basis(evidence: CalibrationData) -> Basis:
    return "unlabelled images" if evidence.sets[0].truths is None else "labelled images"


class Builder:
    def __init__(self, model: Checkpoint[Spec], limits: Limits) -> None:
        self._model, self._limits, spec = model, limits, model.spec
        self._graph = simplify(trace(model.network, spec), len(spec.classes))
        self._reference = TorchBackend(model.network, spec)
        self._choices = Choices.checked("stored choices", model.choices) if model.choices else None
        if self._choices and self._choices.weights_sha256 != weights_digest(model.network, spec):
            self._choices = None

    @cached_property
    def _drawn_gate(self) -> AnyGate:
        return gate_for(self._model.spec, self._reference, [synthetic_for(self._model.spec)])

    def on_drawn(self, backend: Backend) -> AnyScore:
        return self._drawn_gate.evaluate(backend)[0]

    def _require(self, scores: Sequence[AnyScore], allowance: float = 1, advice: str = "") -> None:
        times, what = tolerance_ratio(scores, self._limits)
        if times > allowance:
            raise CheckFailed(f"the gate refuses this export: {what}. {advice}".strip())

    def _as_stored(self, stored: StoredGraph, graph: g.Graph, gpu: bool) -> Compiled:
        """Drawn images may be hard for a model, so they are held to how they did before."""
        self._require(stored.real, advice="Give --data, so that it can choose afresh.")
        file = GpuEmitter(graph, len(self._model.spec.classes)).onnx() if gpu else b""
        score = self.on_drawn(on_onnxruntime(file) if gpu else deployed(graph))
        before = tolerance_ratio([stored.drawn], self._limits)[0]
        self._require([score], 1 + 1.5 * before, "Give --data to calibrate afresh.")
        return Compiled(graph, [score], stored.repairs, file=file)

    def _replay(self, stored: StoredGraph | None, gpu: bool = False) -> Verdict:
        if stored is None:
            raise InputError(
                f"--int8 needs {self._model.spec.takes}, because this model has no stored ranges"
                f"{' for GPUs' * gpu}. Give --data with a labelled set, or --calibration with an "
                "unlabelled folder."
            )
        compiled = self._as_stored(stored, unpack(stored, self._graph), gpu)
        return Verdict(compiled, "stored choices", stored.real)

    def _drawn_gap(self, backend: Backend) -> float:
        """The squared error in the logits."""
        pairs = (
            (backend.logits(pixels), self._reference.logits(pixels))
            for pixels in self._drawn_gate.sets[0].images
        )
        return sum(logit_gap(a, b) ** 2 for a, b in pairs)

    def _recast(self, stored: Choices) -> Verdict:
        """For a checkpoint that holds only the CPU's graph, and its figures on real images."""
        graph = unpack(stored, self._graph)
        recast = symmetric(graph, stored.loaded_histograms(), RAMP_LOSSES[-1])
        compiled = self._as_stored(stored, recast, gpu=True)
        growth = self._drawn_gap(on_onnxruntime(compiled.file)) / self._drawn_gap(deployed(graph))
        if _RECAST_MARGIN * growth * tolerance_ratio(stored.real, self._limits)[0] > 1:
            raise CheckFailed(
                "the gate refuses this export: the stored ranges were checked for CPUs, and leave "
                "too little room for a GPU's rounding. Give --data or --calibration, or use --fp16."
            )
        return Verdict(compiled, "stored ranges", [])

    def _half(self, graph: g.Graph, gate: AnyGate, images: list[Rgb]) -> Compiled:
        wide = beyond_half(
            graph, [*self._drawn_gate.sets[0].images[:2], *subsample(images, _REACH_IMAGES)]
        )
        file = HalfEmitter(graph, len(self._model.spec.classes), wide).onnx()
        self._require(scores := gate.evaluate(on_onnxruntime(file)))
        notes = [f"beyond FP16's range, so in FP32: {', '.join(sorted(wide))}"] if wide else []
        return Compiled(graph, scores, notes, file=file)

    def _without_images(self, kind: str) -> Verdict:
        stored = self._choices
        if kind == CPU_INT8:
            return self._replay(stored)
        if kind == GPU_INT8:
            if stored and stored.version == 1:
                return self._recast(stored)
            return self._replay(stored.gpu if stored else None, gpu=True)
        if kind == GPU_FP16:
            return Verdict(self._half(self._graph, self._drawn_gate, []), "drawn images", [])
        self._require([score := self.on_drawn(deployed(self._graph))])
        return Verdict(Compiled(self._graph, [score]), "drawn images", [])

    @torch.no_grad()
    def build(
        self, kinds: list[str], evidence: CalibrationData | None, prune: bool = False
    ) -> Iterator[Verdict]:
        """A graph of each kind in turn. They share one calibration."""
        if evidence is None:
            if prune:
                raise InputError("--prune needs images. Give --data or --calibration.")
            yield from map(self._without_images, kinds)
            return

        spec = self._model.spec
        gate = gate_for(spec, self._reference, evidence.sets)
        if (CPU_INT8 in kinds or prune) and not any(s.present - {0} for s in evidence.sets):
            gate.require_informative()
        graph, notes, search = self._graph, [], None
        if prune:
            graph, note = pruned(graph, spec, evidence, gate, self._limits)
            notes.append(note)
        for kind in kinds:
            if kind in (CPU_INT8, GPU_INT8):
                search = search or IntegerSearch(graph, spec, evidence, gate, self._limits)
                compiled = search.run(gpu=kind == GPU_INT8)
            elif kind == GPU_FP16:
                compiled = self._half(graph, gate, evidence.calibration)
            else:
                compiled = Compiled(graph, gate.evaluate(deployed(graph)))
                self._require(compiled.scores)
            yield Verdict(replace(compiled, repairs=notes + compiled.repairs), _basis(evidence), [])


def _stored(builder: Builder, compiled: Compiled) -> dict[str, Any]:
    gpu = bool(compiled.file)
    return {
        "real": compiled.scores,
        "drawn": builder.on_drawn(
            on_onnxruntime(compiled.file) if gpu else deployed(compiled.graph)
        ),
        "repairs": compiled.repairs,
        **pack(compiled.graph, {} if gpu else compiled.histograms),
    }


def with_checked_choices(
    model: Checkpoint[S], evidence: Callable[[], CalibrationData]
) -> Checkpoint[S]:
    """The model with a record of the INT8 exports that pass on the evidence, if there are any."""
    passed: list[dict[str, Any]] = []
    try:
        builder = Builder(replace(model, choices=None), Limits())
        for verdict in builder.build([CPU_INT8, GPU_INT8], evidence()):
            passed.append(_stored(builder, verdict.compiled))
    except KanedgeError as error:
        where = " for a GPU" if passed else ""
        say(
            f"The checkpoint is saved, but `export --int8`{where} will need --data, because {error}"
        )
    if not passed:
        return model
    choices = Choices(
        weights_sha256=weights_digest(model.network, model.spec),
        version=2,
        gpu=StoredGraph(**passed[1]) if passed[1:] else None,
        **passed[0],
    )
    return replace(model, choices=choices.model_dump_json())
