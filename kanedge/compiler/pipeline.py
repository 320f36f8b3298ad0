"""The compiler's stages, in order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from kanedge.compiler.choices import Choices, StoredGraph, pack, weights_digest
from kanedge.compiler.frontend.trace import trace
from kanedge.compiler.passes.prune import prune_within_limits
from kanedge.compiler.passes.simplify import simplify
from kanedge.compiler.quantization.quantize import prepare
from kanedge.compiler.quantization.search import QuantizationSearch
from kanedge.compiler.replay import replay
from kanedge.compiler.targets import INT8_TARGETS
from kanedge.compiler.targets.base import Target
from kanedge.compiler.validation.data import CalibrationData
from kanedge.compiler.validation.gate import Limits
from kanedge.compiler.validation.validator import Compiled, Validator
from kanedge.errors import InputError, KanedgeError
from kanedge.models.checkpoint import Checkpoint
from kanedge.progress import say
from kanedge.runtime.spec import S, Spec


@torch.no_grad()
def compile(
    model: Checkpoint[Spec],
    targets: Sequence[Target],
    data: CalibrationData | None,
    limits: Limits,
    prune: bool = False,
) -> Iterator[Compiled]:
    """A graph for each target in turn. Raises `CheckFailed` at the first that the gate refuses.

    Without `data`, INT8 graphs come from the checkpoint, and synthetic inputs validate them.
    """
    if prune and not data:
        raise InputError("--prune needs images. Give --data or --calibration.")
    int8 = any(target.precision == "int8" for target in targets)
    validator, notes, search = Validator(model, data, limits), list[str](), None

    graph = simplify(trace(model.network, model.spec))
    if data and (prune or int8):
        validator.require_informative()
    if data and prune:
        graph, notes = prune_within_limits(graph, data.calibration, validator)
    if data and int8:
        say(f"Calibrating on {len(data.calibration)} inputs")
        search = QuantizationSearch(graph, prepare(graph, data.calibration), data, validator)

    for target in targets:
        if target.precision != "int8":
            compiled = validator.evaluate(target, graph)
            validator.require(compiled.scores)
        elif search:
            compiled = search.run(target)
        else:
            compiled = replay(model, graph, target, validator)
        yield replace(compiled, repairs=notes + compiled.repairs)


def with_checked_choices(
    model: Checkpoint[S], data: Callable[[], CalibrationData]
) -> Checkpoint[S]:
    """The model with a record of the INT8 graphs that pass the gate, if there are any."""
    passed: list[dict[str, Any]] = []
    synthetic = Validator(model, None, Limits())
    try:
        for compiled in compile(model, INT8_TARGETS, data(), Limits()):
            passed.append(pack(compiled, synthetic.gate.evaluate(compiled.load())[0]))
    except KanedgeError as error:
        command = f"`export --int8`{INT8_TARGETS[len(passed)].qualifier}"
        say(f"The checkpoint is saved, but {command} will need --data, because {error}")
    if not passed:
        return model
    gpu = StoredGraph(**passed[1]) if passed[1:] else None
    digest = weights_digest(model.network, model.spec)
    choices = Choices(weights_sha256=digest, version=2, gpu=gpu, **passed[0])
    return replace(model, choices=choices.model_dump_json())
