"""The compiler's stages, in order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from kanedge.compiler.choices import Choices, StoredGraph, Verdict, pack, weights_digest
from kanedge.compiler.frontend.trace import trace
from kanedge.compiler.passes.prune import prune_within_limits
from kanedge.compiler.passes.simplify import simplify
from kanedge.compiler.quantization.search import QuantizationSearch
from kanedge.compiler.replay import replay, reuse
from kanedge.compiler.targets import INT8_TARGETS
from kanedge.compiler.targets.base import Target
from kanedge.compiler.validation.data import CalibrationData
from kanedge.compiler.validation.gate import Limits
from kanedge.compiler.validation.validator import Compiled, Validator
from kanedge.errors import CheckFailed, InputError, KanedgeError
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
    With the data that training ended on, that search's result is validated and not repeated.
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
        search = QuantizationSearch(graph, data, validator)

    for target in targets:
        if target.precision != "int8":
            compiled = validator.evaluate(target, graph)
            validator.require(compiled.scores)
        elif search:
            compiled = (None if prune else reuse(model, graph, target, validator)) or search.run(
                target
            )
        else:
            compiled = replay(model, graph, target, validator)
        yield replace(compiled, repairs=notes + compiled.repairs)


def with_checked_choices(
    model: Checkpoint[S], gather: Callable[[], CalibrationData]
) -> Checkpoint[S]:
    """The model with a record of which INT8 graphs pass the gate, for `export` to reuse."""
    say("Checking that the model compiles to INT8. It is saved already, so Ctrl-C loses only this.")
    passed: list[dict[str, Any]] = []
    synthetic, refusal = Validator(model, None, Limits()), None
    try:
        data = gather()
        for compiled in compile(replace(model, choices=None), INT8_TARGETS, data, Limits()):
            passed.append(pack(compiled, synthetic.gate.evaluate(compiled.load())[0]))
    except CheckFailed as error:
        refusal = str(error)
    except KanedgeError as error:
        say(f"INT8 verdict: not checked, so `export --int8` will need --data. The cause: {error}")
        return model
    if not refusal:
        say("INT8 verdict: passed for CPUs and GPUs. `export --int8` needs no data.")
    else:
        say(f"INT8 verdict: {'passed for CPUs, but ' if passed else 'failed: '}{refusal}")
    digest = weights_digest(model.network, model.spec)
    verdict = Verdict(weights_sha256=digest, version=3, data_sha256=data.digest, refusal=refusal)
    if passed:
        gpu = StoredGraph(**passed[1]) if passed[1:] else None
        verdict = Choices(**dict(verdict), gpu=gpu, **passed[0])
    return replace(model, choices=verdict.model_dump_json())
