"""From a checkpoint to a graph that has passed the gate, by whatever evidence there is."""

from dataclasses import dataclass, replace

import torch

from kanedge.compiler import graph as g
from kanedge.compiler.choices import Choices, pack, unpack, weights_digest
from kanedge.compiler.evidence import Evidence, drawn_set, gather
from kanedge.compiler.gate import Gate, Limits, SetScore, strain
from kanedge.compiler.report import Basis
from kanedge.compiler.search import Compiled, IntegerSearch, deployed, pruned
from kanedge.compiler.simplify import simplify
from kanedge.compiler.trace import trace
from kanedge.data.dataset import Dataset
from kanedge.errors import CheckFailed, InputError, KanedgeError
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.progress import say


@dataclass(frozen=True)
class Verdict:
    compiled: Compiled
    judged_by: Basis
    stored_scores: list[SetScore]


class Builder:
    def __init__(self, model: Checkpoint, limits: Limits) -> None:
        self._model, self._limits, spec = model, limits, model.spec
        self._graph = simplify(trace(model.network, spec), len(spec.classes))
        self._reference = TorchBackend(model.network, spec)
        self._choices = Choices.checked("stored choices", model.choices) if model.choices else None
        if self._choices and self._choices.weights_sha256 != weights_digest(model.network, spec):
            self._choices = None

    def on_drawn(self, graph: g.Graph) -> SetScore:
        spec = self._model.spec
        return Gate(spec, self._reference, [drawn_set(spec.size)]).judge(deployed(graph))[0]

    def _require(self, scores: list[SetScore], allowance: float = 1, advice: str = "") -> None:
        times, what = strain(scores, self._limits)
        if times > allowance:
            raise CheckFailed(f"the gate refuses this export: {what}. {advice}".strip())

    def _require_as_stored(self, graph: g.Graph, choices: Choices, advice: str) -> SetScore:
        """Drawn images may be hard for a model, so they are held to how they did before."""
        score, before = self.on_drawn(graph), strain([choices.drawn], self._limits)[0]
        self._require([score], 1 + 1.5 * before, advice)
        return score

    def _replay(self) -> Verdict:
        if self._choices is None:
            raise InputError(
                "--int8 needs images, because this model has no stored ranges. "
                "Give --data with labelled images, or --calibration with a folder of photos."
            )
        graph = unpack(self._choices, self._graph)
        self._require(self._choices.real, advice="Give --data, so that it can choose afresh.")
        score = self._require_as_stored(graph, self._choices, "Give --data to calibrate afresh.")
        return Verdict(
            Compiled(graph, [score], self._choices.repairs), "stored choices", self._choices.real
        )

    def _require_familiar(self, gate: Gate) -> None:
        """Without labels, images on which the model finds nothing would pass any bundle."""
        spec, seen = self._model.spec, gate.classes_seen()
        for wanted in (spec.classes[1:], spec.host, spec.lesion):
            if wanted and not seen.intersection(wanted):
                raise CheckFailed(
                    f"the model finds no {' or '.join(wanted)} in the calibration images, so the "
                    "gate cannot judge by them. Use images like those that it will see."
                )

    @torch.no_grad()
    def build(self, int8: bool, evidence: Evidence | None, prune: bool = False) -> Verdict:
        if evidence is None:
            if prune:
                raise InputError("--prune needs images. Give --data or --calibration.")
            if int8:
                return self._replay()
            self._require([score := self.on_drawn(self._graph)])
            return Verdict(Compiled(self._graph, [score]), "drawn images", [])

        spec, labelled = self._model.spec, evidence.sets[0].truths is not None
        gate = Gate(spec, self._reference, evidence.sets)
        if (int8 or prune) and not any(judged.present - {0} for judged in evidence.sets):
            self._require_familiar(gate)
        graph, notes = self._graph, []
        if prune:
            graph, note = pruned(graph, evidence, gate, self._limits)
            notes.append(note)
        if int8:
            compiled = IntegerSearch(graph, spec, evidence, gate, self._limits).run()
        else:
            compiled = Compiled(graph, gate.judge(deployed(graph)))
            self._require(compiled.scores)
        compiled = replace(compiled, repairs=notes + compiled.repairs)
        return Verdict(compiled, "labelled images" if labelled else "unlabelled images", [])


def with_checked_choices(model: Checkpoint, datasets: list[Dataset]) -> Checkpoint:
    """The model with a record of an INT8 export that passes on these sets, if there is one."""
    try:
        builder = Builder(replace(model, choices=None), Limits())
        compiled = builder.build(True, gather(model.spec, datasets, None)).compiled
    except KanedgeError as error:
        say(f"The checkpoint is saved, but `export --int8` will need --data, because {error}")
        return model
    choices = Choices(
        weights_sha256=weights_digest(model.network, model.spec),
        real=compiled.scores,
        drawn=builder.on_drawn(compiled.graph),
        repairs=compiled.repairs,
        **pack(compiled.graph, compiled.histograms),
    )
    return replace(model, choices=choices.model_dump_json())
