"""INT8 with no data at hand: the graph that a checkpoint stored when its training ended."""

from dataclasses import replace

from kanedge.compiler import graph as g
from kanedge.compiler.choices import Choices, unpack, weights_digest
from kanedge.compiler.quantization.search import LEGALIZE_LOSSES
from kanedge.compiler.targets import INT8_TARGETS
from kanedge.compiler.targets.base import Target
from kanedge.compiler.validation.validator import Compiled, Validator
from kanedge.errors import CheckFailed, InputError
from kanedge.models.checkpoint import Checkpoint
from kanedge.runtime.bundle import logit_gap
from kanedge.runtime.spec import Spec

_RECAST_MARGIN = 2  # On real images leaf's drift grew 1.6 times as much as synthetic ones foretold.


def _squared_error(compiled: Compiled, validator: Validator) -> float:
    backend, exact, images = compiled.load(), validator.reference, validator.synthetic.images
    return sum(logit_gap(backend.logits(pixels), exact.logits(pixels)) ** 2 for pixels in images)


def replay(
    model: Checkpoint[Spec], traced: g.Graph, target: Target, validator: Validator
) -> Compiled:
    """A checkpoint of format 1 holds only the CPU's graph, which other targets recast."""
    choices = Choices.checked("stored choices", model.choices) if model.choices else None
    if choices and choices.weights_sha256 != weights_digest(model.network, model.spec):
        choices = None
    recast = choices and choices.version == 1 and target.device == "gpu"
    stored = choices.gpu if choices and target.device == "gpu" and not recast else choices
    if stored is None:
        raise InputError(
            f"--int8 needs {model.spec.takes}, because this model has no stored ranges"
            f"{target.qualifier}. Give --data with a labelled set, or --calibration with an "
            "unlabelled folder."
        )
    read = validator.gate.score_type.checked
    synthetic, *real = (read("stored choices", score) for score in (stored.drawn, *stored.real))
    validator.require(real, advice="Give --data, so that it can choose afresh.")

    graph = original = unpack(stored, traced)
    if recast:
        graph = target.legalize(graph, stored.loaded_histograms(), LEGALIZE_LOSSES[-1])
    compiled = validator.evaluate(target, graph, stored.repairs)
    # Synthetic inputs may be hard for a model, so they are held to how they did before.
    allowed = 1 + 1.5 * validator.ratio([synthetic])
    validator.require(compiled.scores, allowed, "Give --data to calibrate afresh.")
    if not recast:
        return replace(compiled, judged_by="stored choices", stored_scores=real)

    on_cpu = validator.evaluate(INT8_TARGETS[0], original)
    growth = _squared_error(compiled, validator) / _squared_error(on_cpu, validator)
    if _RECAST_MARGIN * growth * validator.ratio(real) > 1:
        raise CheckFailed(
            "the gate refuses this export: the stored ranges were checked for CPUs, and leave "
            "too little room for a GPU's rounding. Give --data or --calibration, or use --fp16."
        )
    return replace(compiled, judged_by="stored ranges")
