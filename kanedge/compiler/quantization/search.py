"""Finding the fastest integer graph that passes the gate, and repairing one that does not."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from kanedge.arrays import Array, Rgb, subsample
from kanedge.compiler import graph as g
from kanedge.compiler.passes.prune import prune
from kanedge.compiler.quantization.calibrate import Histogram
from kanedge.compiler.quantization.finetune import finetune
from kanedge.compiler.quantization.quantize import Plan, Quantizer
from kanedge.compiler.quantization.ranks import Economizer
from kanedge.compiler.quantization.symmetric import symmetric
from kanedge.compiler.targets.onnxruntime import OnnxRuntimeEmitter
from kanedge.compiler.targets.tensorrt import GpuEmitter
from kanedge.compiler.validation.data import CalibrationData, ValidationSet
from kanedge.compiler.validation.gate import Limits, tolerance_ratio
from kanedge.compiler.validation.per_task import AnyGate, AnyScore, gate_for
from kanedge.errors import CheckFailed
from kanedge.progress import say
from kanedge.runtime import backends
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.backends.onnxruntime import OnnxRuntimeBackend
from kanedge.runtime.bundle import logit_gap
from kanedge.runtime.spec import Spec

_PRUNE_SHARES = (0.5, 0.25, 0.125)
_PRUNE_ALLOWANCE, _HOPELESS = 0.7, 4  # times the gate's allowance
_MOST_IN_FLOAT = 0.25  # of the convolutions. With more, a bundle would be INT8 only in name.
_SEARCH_IMAGES, _HARM_IMAGES = 32, 6
_WARY = 1000.0  # A caution that clips next to nothing.
TUNING_STEPS = 200
_RUNGS: tuple[tuple[float, float, list[str]], ...] = (
    (0.5, 3e-3, []),
    (0.2, 1e-3, ["more columns"]),
    (0.0, 0.0, ["all columns"]),
)
"""The share of the gate's allowance for columns and ranks, what ramps may lose, and the repair."""
RAMP_LOSSES = [loss for _, loss, _ in _RUNGS]


@dataclass(frozen=True)
class Compiled:
    graph: g.Graph
    scores: Sequence[AnyScore]
    repairs: list[str] = field(default_factory=list)
    histograms: dict[str, Histogram] = field(default_factory=dict)
    file: bytes = b""
    """For a GPU: the ONNX file that got these scores."""


class _Imitation(Backend):
    name = "imitation"

    def __init__(self, graph: g.Graph) -> None:
        self._graph = graph

    def logits(self, pixels: Rgb) -> Array:
        with torch.no_grad():
            return self._graph.logits(pixels)[0].contiguous().numpy()


def deployed(graph: g.Graph) -> Backend:
    """The very file that a bundle would hold, on the runtime that would run it."""
    return backends.start("onnxruntime", OnnxRuntimeEmitter(graph).onnx(), torch.get_num_threads())


def on_onnxruntime(gpu_file: bytes) -> Backend:
    return OnnxRuntimeBackend(gpu_file, torch.get_num_threads(), fuse_qdq=False)


def pruned(
    graph: g.Graph, spec: Spec, evidence: CalibrationData, gate: AnyGate, limits: Limits
) -> tuple[g.Graph, str]:
    """The most pruning that leaves some of the gate's allowance for rounding, and a line on it."""
    for share in _PRUNE_SHARES:
        smaller = prune(graph, subsample(evidence.calibration, _SEARCH_IMAGES), share)
        if smaller.multiplies() == graph.multiplies():
            break
        say(f"Pruning {share:.0%} of the channels")
        before = tolerance_ratio(gate.evaluate(deployed(smaller)), limits)[0]
        if before > _HOPELESS:
            continue
        tuned = finetune(smaller, graph, spec, evidence.calibration, TUNING_STEPS, rate=2e-4)
        after = tolerance_ratio(gate.evaluate(deployed(tuned)), limits)[0]
        if min(before, after) <= _PRUNE_ALLOWANCE:
            note = f"pruned {share:.0%} of the channels between convolutions"
            return tuned if after < before else smaller, note
    return graph, "not pruned: no amount of pruning stayed well within the gate"


class IntegerSearch:
    def __init__(
        self, graph: g.Graph, spec: Spec, evidence: CalibrationData, gate: AnyGate, limits: Limits
    ) -> None:
        self._float, self._spec, self._evidence = graph, spec, evidence
        self._gate, self._limits = gate, limits
        self._few = subsample([p for judged in evidence.sets for p in judged.images], _HARM_IMAGES)
        say(f"Calibrating on {len(evidence.calibration)} inputs")
        self._whole = Quantizer(graph, evidence.calibration)
        self._economizer = Economizer(self._whole)
        self._rung: tuple[int, Quantizer, Plan] | None = None
        """The last that was tried. A second search starts there."""
        self._gpu = False

    def _within(self, share: float) -> Callable[[g.Graph], bool]:
        # Labels are left out here: on a small set, luck can hide a real change from them.
        sets = [
            ValidationSet(s.name, subsample(s.images, _SEARCH_IMAGES)) for s in self._evidence.sets
        ]
        gate = gate_for(self._spec, _Imitation(self._float), sets)
        return lambda graph: (
            tolerance_ratio(gate.evaluate(_Imitation(graph)), self._limits)[0] <= share
        )

    def _economized(self, index: int) -> tuple[Quantizer, Plan]:
        if self._gpu and self._rung and self._rung[1] is self._whole:
            return self._rung[1:]  # Only ranks matter to a GPU, and none is left to raise.
        if self._rung is None or self._rung[0] != index:
            say("Choosing columns and ranks")
            share, quantizer = _RUNGS[index][0], self._whole
            chosen = self._economizer.choose(
                self._few, self._within(share) if share else lambda _: False
            )
            if chosen.ranks:
                split = self._economizer.split(quantizer.graph, chosen.ranks)
                quantizer = Quantizer(split, self._evidence.calibration)
            plan = Plan(chosen.columns)
            if self._evidence.headroom:
                plan = replace(plan, caution=_WARY, headroom=self._evidence.headroom)
            self._rung = index, quantizer, plan
        return self._rung[1:]

    def _judged(self, quantizer: Quantizer, graph: g.Graph, repairs: list[str]) -> Compiled:
        file = GpuEmitter(graph, len(self._spec.classes)).onnx() if self._gpu else b""
        scores = self._gate.evaluate(on_onnxruntime(file) if self._gpu else deployed(graph))
        return Compiled(graph, scores, repairs, quantizer.calibration.histograms, file)

    def _attempt(
        self, quantizer: Quantizer, plan: Plan, repairs: list[str], loss: float = 0
    ) -> Compiled:
        if not self._gpu:
            return self._judged(quantizer, quantizer.quantized(plan), repairs)
        # A GPU never sees the tables, so their columns cost it nothing.
        columns = {op.name: len(quantizer.factors(op).residual) for op in quantizer.kan_layers}
        graph = quantizer.quantized(replace(plan, columns=columns))
        graph = symmetric(graph, quantizer.calibration.histograms, loss)
        return self._judged(quantizer, graph, repairs)

    def _strain(self, attempt: Compiled) -> float:
        return tolerance_ratio(attempt.scores, self._limits)[0]

    def _worst_layers(self, quantizer: Quantizer, plan: Plan) -> list[str]:
        """Convolutions, by how far each moves the logits when it alone is in integers."""
        names = [op.name for op in quantizer.graph.ops if isinstance(op, g.Conv)]
        exact = [_Imitation(self._float).logits(pixels) for pixels in self._few]

        def harm(name: str) -> float:
            alone = _Imitation(
                quantizer.quantized(replace(plan, in_float=frozenset(names) - {name}))
            )
            return float(
                np.mean(
                    [logit_gap(alone.logits(p), e) for p, e in zip(self._few, exact, strict=True)]
                )
            )

        return sorted(names, key=harm, reverse=True)

    def _attempts(self) -> Iterator[Compiled]:
        """From the fastest graph to the most careful one."""
        for index in range(self._rung[0] if self._rung else 0, len(_RUNGS)):
            (quantizer, plan), (_, loss, repairs) = self._economized(index), _RUNGS[index]
            yield (best := self._attempt(quantizer, plan, repairs, loss))

        wider = [replace(plan, caution=_WARY, headroom=times) for times in (2.0, 4.0, 1.0)]
        for other in (*wider, replace(plan, caution=1.0)):
            tried = self._attempt(quantizer, other, [*repairs, "other ranges"])
            yield tried
            if self._strain(tried) < self._strain(best):
                best, plan = tried, other

        self._suspects = self._worst_layers(quantizer, plan)
        most, repairs = int(_MOST_IN_FLOAT * len(self._suspects)), best.repairs
        for count in sorted({min(most, 2**power) for power in range(8)} - {0}):
            other = replace(plan, in_float=frozenset(self._suspects[:count]))
            tried = self._attempt(quantizer, other, [*repairs, f"{count} in float"])
            yield tried
            best = min(best, tried, key=self._strain)

        tuned = finetune(
            best.graph, self._float, self._spec, self._evidence.calibration, TUNING_STEPS, rate=2e-4
        )
        yield self._judged(quantizer, tuned, [*best.repairs, "quantization-aware fine-tune"])

    @torch.no_grad()
    def run(self, gpu: bool = False) -> Compiled:
        misses, self._gpu = [], gpu
        for attempt in self._attempts():
            times, what = tolerance_ratio(attempt.scores, self._limits)
            if times <= 1:
                return attempt
            misses.append((times, what))
            say(f"Gate missed{''.join(f', with {r}' for r in attempt.repairs[-1:])}: {what}")
        raise CheckFailed(
            f"the gate refuses this INT8 export{' for GPUs' if gpu else ''}: "
            f"at best {min(misses)[1]}, which is {min(misses)[0]:.1f} times what is allowed. "
            f"The layers that suffer most are {', '.join(self._suspects[:3])}. "
            "Calibrate on data like what the model will see, or export without --int8."
        )
