"""Finding the fastest INT8 graph that passes the gate, and repairing one that does not."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

from kanedge.arrays import Array, Rgb, subsample
from kanedge.compiler import graph as g
from kanedge.compiler.passes.finetune import finetune
from kanedge.compiler.quantization.quantize import QuantConfig, Quantizer, prepare
from kanedge.compiler.quantization.ranks import RankSelector, logit_errors
from kanedge.compiler.targets.base import Target
from kanedge.compiler.validation.data import CalibrationData, ValidationSet
from kanedge.compiler.validation.gate import AccuracyGate, tolerance_ratio
from kanedge.compiler.validation.validator import Compiled, Validator
from kanedge.errors import CheckFailed
from kanedge.progress import say, tracked, working
from kanedge.runtime.backends.base import Backend

_MAX_IN_FLOAT = 0.25  # of the convolutions. With more, a bundle would be INT8 only in name.
_SEARCH_IMAGES = 32
_BUDGETS = (0.5, 0.2, 0.0)
"""From fastest to most accurate: the tolerance ratio that columns and ranks may use up."""
LEGALIZE_LOSSES = (3e-3, 1e-3, 0.0)
"""For each budget, the share of a KAN layer's variance that its target may lose."""
_REPAIRS: tuple[list[str], ...] = ([], ["more columns"], ["all columns"])
_BEYOND_TUNING = 3  # A fine-tune is the slowest repair, and does not make up such a ratio.


class FakeQuantBackend(Backend):
    """Runs a graph in torch, with its rounding simulated."""

    def __init__(self, graph: g.Graph) -> None:
        self._graph = graph

    def logits(self, pixels: Rgb) -> Array:
        return self._graph.logits(pixels)[0].contiguous().numpy()


class QuantizationSearch:
    """Targets share it: each starts at the budget where the one before it stopped."""

    def __init__(self, graph: g.Graph, data: CalibrationData, validator: Validator) -> None:
        self._float, self._data, self._validator = graph, data, validator
        self._few = graph.affordable([p for s in data.sets for p in s.images], 2, 6, share=0.06)
        self._chosen: list[tuple[Quantizer, QuantConfig]] = []
        self._sensitive: list[str] = []

    @cached_property
    def _full_rank(self) -> Quantizer:
        say("Calibrating")
        return prepare(self._float, self._data.calibration)

    @cached_property
    def _ranks(self) -> RankSelector:
        return RankSelector(self._full_rank, self._few)

    @cached_property
    def _quick_gate(self) -> AccuracyGate:
        # Labels are left out here: on a small set, luck can hide a real change from them.
        each = max(_SEARCH_IMAGES // 2, _SEARCH_IMAGES // len(self._data.sets))
        sets = [ValidationSet(s.name, subsample(s.images, each)) for s in self._data.sets]
        return self._validator.gate_against(FakeQuantBackend(self._float), sets)

    def _within(self, budget: float, graph: g.Graph) -> bool:
        with working("trying a choice"):
            scores = self._quick_gate.evaluate(FakeQuantBackend(graph))
        return self._validator.ratio(scores) <= budget

    def _select(self, target: Target, level: int) -> tuple[Quantizer, QuantConfig]:
        """Columns and ranks for a budget. Without tables, full rank leaves nothing to raise."""
        chosen, data, quantizer = self._chosen, self._data, self._full_rank
        settled = chosen and not target.uses_tables and chosen[-1][0] is quantizer
        if level == len(chosen) and not settled:
            if not level:
                say("Choosing table columns and convolution ranks")
            budget = _BUDGETS[level]
            columns, splits = self._ranks.select(partial(self._within, budget) if budget else None)
            config = QuantConfig(columns)
            if splits:
                quantizer = quantizer.split(splits, data.calibration)
            chosen.append((quantizer, config.widened(data.headroom) if data.headroom else config))
        return chosen[-1]

    def _by_sensitivity(self, quantizer: Quantizer, config: QuantConfig) -> list[str]:
        """Convolutions, by how far each moves the logits when it alone is in integers."""
        names = [op.name for op in quantizer.graph.ops if isinstance(op, g.Conv)]
        errors = logit_errors(quantizer.graph, self._few[:3])
        found = {
            name: errors(quantizer.convert(replace(config, in_float=frozenset(names) - {name})))
            for name in tracked(names, "weighing layers")
        }
        return sorted(names, key=found.__getitem__, reverse=True)

    def _attempt(
        self, target: Target, quantizer: Quantizer, config: QuantConfig, loss: float = 0
    ) -> Callable[[list[str]], Compiled]:
        histograms = quantizer.calibration.histograms
        with working("rounding weights"):
            graph = quantizer.convert(config if target.uses_tables else replace(config, columns={}))
            graph = target.legalize(graph, histograms, loss)
        evaluate = partial(self._validator.evaluate, target, graph)
        return lambda repairs: replace(evaluate(repairs), histograms=histograms)

    def _with_fewer_columns(self, target: Target, ranges: QuantConfig) -> Iterator[Compiled]:
        """The faster choices again, which may have failed only for their ranges."""
        for level, (quantizer, config) in enumerate(self._chosen[:-1]):
            attempt = self._attempt(target, quantizer, replace(ranges, columns=config.columns))
            yield attempt([*_REPAIRS[level], "other ranges"])

    def _candidates(self, target: Target) -> Iterator[Compiled]:
        """From the fastest graph to the most accurate one."""
        validator, tried = self._validator, None

        def ratio(compiled: Compiled) -> float:
            return validator.ratio(compiled.scores)

        for level in range(max(0, len(self._chosen) - 1), len(_BUDGETS)):
            quantizer, config = choice = self._select(target, level)
            if choice != tried or not target.uses_tables:
                tried, loss = choice, LEGALIZE_LOSSES[level]
                yield (best := self._attempt(target, *choice, loss)(_REPAIRS[level]))

        ranges = [*map(config.widened, (2.0, 4.0, 1.0)), replace(config, clipping_penalty=1.0)]
        while ranges:
            other = ranges.pop(0)
            now = self._attempt(target, quantizer, other)([*_REPAIRS[-1], "other ranges"])
            if ratio(now) <= 1 and target.uses_tables:
                yield from self._with_fewer_columns(target, other)
            yield now
            if ratio(now) < ratio(best):
                best, config = now, other
            elif other.headroom == 2:  # Wider still would be worse still.
                ranges.pop(0)

        self._sensitive = self._by_sensitivity(quantizer, config)
        most, repairs = int(_MAX_IN_FLOAT * len(self._sensitive)), best.repairs
        for count in sorted({min(most, count) for count in (1, 3, 8, most)} - {0}):
            other = replace(config, in_float=frozenset(self._sensitive[:count]))
            yield (now := self._attempt(target, quantizer, other)([*repairs, f"{count} in float"]))
            best = min(best, now, key=ratio)

        if ratio(best) <= _BEYOND_TUNING:
            tuned = finetune(best.graph, self._float, validator.model.spec, self._data.calibration)
            now = validator.evaluate(target, tuned, [*best.repairs, "quantization-aware fine-tune"])
            yield replace(now, histograms=best.histograms)

    def run(self, target: Target) -> Compiled:
        misses = []
        for number, compiled in enumerate(self._candidates(target), 1):
            ratio, worst = tolerance_ratio(compiled.scores, self._validator.limits)
            how = "".join(f", with {repair}" for repair in compiled.repairs[-1:])
            outcome = "passes" if ratio <= 1 else f"{worst}, {ratio:.1f} times the limit"
            say(f"INT8{target.qualifier}, attempt {number}{how}: {outcome}")
            if ratio <= 1:
                return compiled
            misses.append((ratio, worst))
        raise CheckFailed(
            f"the gate refuses this INT8 export{target.qualifier}: "
            f"at best {min(misses)[1]}, which is {min(misses)[0]:.1f} times what is allowed. "
            f"The layers that suffer most are {', '.join(self._sensitive[:3])}. "
            "Train for longer, calibrate on data like what the model will see, or export "
            "without --int8."
        )
