"""Finding the fastest INT8 graph that passes the gate, and repairing one that does not."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from kanedge.arrays import Array, Rgb, subsample
from kanedge.compiler import graph as g
from kanedge.compiler.passes.finetune import finetune
from kanedge.compiler.quantization.quantize import QuantConfig, Quantizer, prepare
from kanedge.compiler.quantization.ranks import RankSelector, logit_errors
from kanedge.compiler.targets.base import Target
from kanedge.compiler.validation.data import CalibrationData, ValidationSet
from kanedge.compiler.validation.gate import tolerance_ratio
from kanedge.compiler.validation.validator import Compiled, Validator
from kanedge.errors import CheckFailed
from kanedge.progress import say
from kanedge.runtime.backends.base import Backend

_MAX_IN_FLOAT = 0.25  # of the convolutions. With more, a bundle would be INT8 only in name.
_SEARCH_IMAGES, _SENSITIVITY_IMAGES = 32, 6
_BUDGETS = (0.5, 0.2, 0.0)
"""From fastest to most accurate: the tolerance ratio that columns and ranks may use up."""
LEGALIZE_LOSSES = (3e-3, 1e-3, 0.0)
"""For each budget, the share of a KAN layer's variance that its target may lose."""
_REPAIRS: tuple[list[str], ...] = ([], ["more columns"], ["all columns"])


class FakeQuantBackend(Backend):
    """Runs a graph in torch, with its rounding simulated."""

    def __init__(self, graph: g.Graph) -> None:
        self._graph = graph

    def logits(self, pixels: Rgb) -> Array:
        return self._graph.logits(pixels)[0].contiguous().numpy()


class QuantizationSearch:
    """Targets share it: each starts at the budget where the one before it stopped."""

    def __init__(
        self, graph: g.Graph, quantizer: Quantizer, data: CalibrationData, validator: Validator
    ) -> None:
        self._float, self._full_rank, self._ranks = graph, quantizer, RankSelector(quantizer)
        self._data, self._validator = data, validator
        self._few = subsample([p for s in data.sets for p in s.images], _SENSITIVITY_IMAGES)
        self._chosen: list[tuple[Quantizer, QuantConfig]] = []
        self._sensitive: list[str] = []

    def _within(self, budget: float) -> Callable[[g.Graph], bool]:
        if not budget:
            return lambda _: False
        # Labels are left out here: on a small set, luck can hide a real change from them.
        sets = [ValidationSet(s.name, subsample(s.images, _SEARCH_IMAGES)) for s in self._data.sets]
        gate = self._validator.gate_against(FakeQuantBackend(self._float), sets)
        return lambda graph: self._validator.ratio(gate.evaluate(FakeQuantBackend(graph))) <= budget

    def _select(self, target: Target, level: int) -> tuple[Quantizer, QuantConfig]:
        """Columns and ranks for a budget. Without tables, full rank leaves nothing to raise."""
        chosen, data = self._chosen, self._data
        settled = chosen and not target.uses_tables and chosen[-1][0] is self._full_rank
        if level == len(chosen) and not settled:
            say("Choosing columns and ranks")
            columns, ranks = self._ranks.select(self._few, self._within(_BUDGETS[level]))
            quantizer, config = self._full_rank, QuantConfig(columns)
            if ranks:
                quantizer = prepare(self._ranks.split(quantizer.graph, ranks), data.calibration)
            chosen.append((quantizer, config.widened(data.headroom) if data.headroom else config))
        return chosen[-1]

    def _by_sensitivity(self, quantizer: Quantizer, config: QuantConfig) -> list[str]:
        """Convolutions, by how far each moves the logits when it alone is in integers."""
        names = [op.name for op in quantizer.graph.ops if isinstance(op, g.Conv)]
        errors = logit_errors(self._float, self._few)

        def error(name: str) -> float:
            alone = quantizer.convert(replace(config, in_float=frozenset(names) - {name}))
            return float(np.mean(errors(alone)))

        return sorted(names, key=error, reverse=True)

    def _candidates(self, target: Target) -> Iterator[Compiled]:
        """From the fastest graph to the most accurate one."""
        validator = self._validator

        def attempt(config: QuantConfig, repairs: list[str], loss: float = 0) -> Compiled:
            histograms = quantizer.calibration.histograms
            graph = quantizer.convert(config if target.uses_tables else replace(config, columns={}))
            found = validator.evaluate(target, target.legalize(graph, histograms, loss), repairs)
            return replace(found, histograms=histograms)

        def ratio(compiled: Compiled) -> float:
            return validator.ratio(compiled.scores)

        for level in range(max(0, len(self._chosen) - 1), len(_BUDGETS)):
            quantizer, config = self._select(target, level)
            yield (best := attempt(config, _REPAIRS[level], LEGALIZE_LOSSES[level]))

        for other in (*map(config.widened, (2.0, 4.0, 1.0)), replace(config, clipping_penalty=1.0)):
            yield (tried := attempt(other, [*_REPAIRS[-1], "other ranges"]))
            if ratio(tried) < ratio(best):
                best, config = tried, other

        self._sensitive = self._by_sensitivity(quantizer, config)
        most, repairs = int(_MAX_IN_FLOAT * len(self._sensitive)), best.repairs
        for count in sorted({min(most, 2**power) for power in range(8)} - {0}):
            other = replace(config, in_float=frozenset(self._sensitive[:count]))
            yield (tried := attempt(other, [*repairs, f"{count} in float"]))
            best = min(best, tried, key=ratio)

        tuned = finetune(best.graph, self._float, validator.model.spec, self._data.calibration)
        tried = validator.evaluate(target, tuned, [*best.repairs, "quantization-aware fine-tune"])
        yield replace(tried, histograms=best.histograms)

    def run(self, target: Target) -> Compiled:
        misses = []
        for compiled in self._candidates(target):
            ratio, worst = tolerance_ratio(compiled.scores, self._validator.limits)
            if ratio <= 1:
                return compiled
            misses.append((ratio, worst))
            say(f"Gate missed{''.join(f', with {r}' for r in compiled.repairs[-1:])}: {worst}")
        raise CheckFailed(
            f"the gate refuses this INT8 export{target.qualifier}: "
            f"at best {min(misses)[1]}, which is {min(misses)[0]:.1f} times what is allowed. "
            f"The layers that suffer most are {', '.join(self._sensitive[:3])}. "
            "Calibrate on data like what the model will see, or export without --int8."
        )
