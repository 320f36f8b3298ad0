"""INT8 with no data at hand: the graph that a checkpoint stored when its training ended."""

from dataclasses import replace

from kanedge.compiler import graph as g
from kanedge.compiler.choices import Choices, stored_verdict, unpack
from kanedge.compiler.quantization.search import LEGALIZE_LOSSES
from kanedge.compiler.targets import INT8_TARGETS
from kanedge.compiler.targets.base import Target
from kanedge.compiler.validation.gate import Limits
from kanedge.compiler.validation.validator import Compiled, Validator
from kanedge.errors import CheckFailed, InputError
from kanedge.models.checkpoint import Checkpoint
from kanedge.progress import say
from kanedge.runtime.bundle import logit_gap
from kanedge.runtime.spec import Spec

_RECAST_MARGIN = 2  # On real images leaf's drift grew 1.6 times as much as synthetic ones foretold.


def _squared_error(compiled: Compiled, validator: Validator) -> float:
    backend, exact, images = compiled.load(), validator.reference, validator.synthetic.images
    return sum(logit_gap(backend.logits(pixels), exact.logits(pixels)) ** 2 for pixels in images)


def reuse(
    model: Checkpoint[Spec], traced: g.Graph, target: Target, validator: Validator
) -> Compiled | None:
    """What the same search found when training ended, if it had the same data and limits."""
    verdict, data = stored_verdict(model), validator.data
    if not (verdict and data and verdict.data_sha256 == data.digest):
        return None
    if validator.limits != Limits():
        return None
    choices = verdict if isinstance(verdict, Choices) else None
    stored = choices.gpu if choices and target.device == "gpu" else choices
    if stored is None:
        raise CheckFailed(f"{verdict.refusal} Training found this already, on the same data.")
    compiled = validator.evaluate(target, unpack(stored, traced), stored.repairs)
    if validator.ratio(compiled.scores) > 1:
        return None
    say(f"INT8{target.qualifier}: the graph that training found on this data passes")
    return compiled


def replay(
    model: Checkpoint[Spec], traced: g.Graph, target: Target, validator: Validator
) -> Compiled:
    """A checkpoint of format 1 holds only the CPU's graph, which other targets recast."""
    verdict = stored_verdict(model)
    choices = verdict if isinstance(verdict, Choices) else None
    recast = choices and choices.version == 1 and target.device == "gpu"
    stored = choices.gpu if choices and target.device == "gpu" and not recast else choices
    if stored is None:
        raise InputError(
            f"--int8 needs {model.spec.takes}, because this model has no stored ranges"
            f"{target.qualifier}. Give --data with a labelled set, or --calibration with an "
            "unlabelled folder."
            + (f" When training ended, {verdict.refusal}" if verdict and verdict.refusal else "")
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
