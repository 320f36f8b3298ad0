"""Choosing KAN layers' columns and wide convolutions' ranks: the least work that passes."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod

import numpy as np
from torch import Tensor

from kanedge.arrays import Rgb
from kanedge.compiler import graph as g
from kanedge.compiler.passes.lowrank import ConvFactors, with_splits
from kanedge.compiler.quantization.quantize import Quantizer
from kanedge.progress import tracked
from kanedge.runtime.bundle import logit_gap

# Costs are in multiply-adds of a well-filled integer kernel, which makes 16 outputs at a time.
_LOOK_UP, _STORE, _LANES = 130, 25, 16
_NODE = 1_500_000  # to start one more convolution
_WORTH_SPLITTING = 0.005  # of all the work
_WORTH_TRYING = 0.02  # Choices that are nearer than this share of the work count as one.
Ranks = dict[str, int]


def logit_errors(exact: g.Graph, images: Sequence[Rgb]) -> Callable[[g.Graph], float]:
    """A function that gives the mean squared distance of a graph's logits from those of `exact`.

    It runs only what follows the operations that are not `exact`'s own.
    """
    seen, last = [dict(exact.steps(pixels)) for pixels in images], exact.ops[-1].name

    def error(graph: g.Graph, known: dict[str, Tensor]) -> float:
        changed = dict[str, Tensor]()
        for op in graph.ops:
            if op is not exact.by_name.get(op.name) or changed.keys() & op.inputs:
                changed[op.name] = op.apply(*((known | changed)[name] for name in op.inputs))
        return logit_gap((known | changed)[last][0].numpy(), known[last][0].numpy()) ** 2

    return lambda graph: float(np.mean([error(graph, known) for known in seen]))


class RankSelector:
    """A KAN layer's rank is the number of its table's columns."""

    def __init__(self, quantizer: Quantizer, images: Sequence[Rgb]) -> None:
        self._quantizer, self._images = quantizer, images
        self._factors: dict[str, ConvFactors] = {}
        self._first = 0
        """Where on the path the next choice starts: each is more accurate than the last."""

    @cached_property
    def _options(self) -> dict[str, dict[int, tuple[int, float]]]:
        """By layer and then by rank: its cost, and the share of variance that it loses."""
        quantizer, graph, options = self._quantizer, self._quantizer.graph, {}
        work, shapes, calibration = graph.multiply_adds(), graph.shapes, quantizer.calibration
        for basis in quantizer.kan_layers:
            mixing, factors = graph.mixing(basis), quantizer.factors(basis)
            products = len(basis.unit) * mixing.taps * shapes[mixing.name].numel()
            each = products + _LOOK_UP * shapes[basis.inputs[0]].numel()
            residual = factors.residual[: factors.enough]
            options[basis.name] = {k: (k * each, lost) for k, lost in enumerate(residual, 1)}
        least = _WORTH_SPLITTING * sum(work[name] for name in calibration.moments)
        for name, moments in calibration.output_moments.items():
            op, whole, (_, outputs, *sides) = graph.by_name[name], work[name], shapes[name]
            assert isinstance(op, g.Conv)
            each = prod(sides) * (op.weight[0].numel() + outputs + _STORE)
            costs = {rank: rank * each + _NODE for rank in range(_LANES, outputs, _LANES)}
            ranks = [rank for rank, cost in costs.items() if cost < 0.8 * whole]
            if ranks and whole >= least:
                split = self._factors[name] = ConvFactors(op, moments)
                options[name] = {rank: (costs[rank], split.residual[rank - 1]) for rank in ranks}
                options[name][outputs] = whole, 0.0
        return options

    def _by_kind(self, ranks: Ranks) -> tuple[Ranks, dict[str, list[g.Op]]]:
        """KAN layers' columns, and the parts of each convolution that is below full rank."""
        low = {n: r for n, r in ranks.items() if n in self._factors and r < max(self._options[n])}
        return (
            {name: k for name, k in ranks.items() if name not in self._factors},
            {name: self._factors[name].split(rank) for name, rank in low.items()},
        )

    def _approximated(self, ranks: Ranks) -> g.Graph:
        columns, splits = self._by_kind(ranks)
        return with_splits(self._quantizer.tables_only(columns), splits)

    @cached_property
    def _path(self) -> list[Ranks]:
        """From the cheapest ranks, raising whichever one saves most error for its cost."""
        options, graph = self._options, self._quantizer.graph
        ranks = {name: min(choices) for name, choices in options.items()}
        errors = logit_errors(graph, self._images)
        # The squared error in the logits, per share of a layer's variance that is lost.
        sensitivity = {
            name: errors(self._approximated({name: rank})) / (options[name][rank][1] + 1e-9)
            for name, rank in tracked(list(ranks.items()), "weighing layers")
        }
        work = graph.multiply_adds()
        fixed = sum(work[n] for n in self._quantizer.calibration.moments if n not in options)

        def gain(name: str, rank: int) -> float:
            (cost, lost), (more, less) = options[name][ranks[name]], options[name][rank]
            return sensitivity[name] * (lost - less) / (more - cost)

        def cost(ranks: Ranks) -> int:
            return fixed + sum(options[name][rank][0] for name, rank in ranks.items())

        path = [ranks]
        while steps := [(gain(n, r), n, r) for n in options for r in options[n] if r > ranks[n]]:
            _, name, rank = max(steps)
            ranks = ranks | {name: rank}
            if cost(ranks) > (1 + _WORTH_TRYING) * cost(path[-1]):
                path.append(ranks)
        return path if path[-1] == ranks else [*path, ranks]

    def select(
        self, passes: Callable[[g.Graph], bool] | None
    ) -> tuple[Ranks, dict[str, list[g.Op]]]:
        """The first choice on the path that passes. With no test, the most accurate."""
        path, chosen = self._path, len(self._path) - 1
        if passes:
            chosen = bisect_left(
                path, True, self._first, chosen, key=lambda r: passes(self._approximated(r))
            )
        self._first = min(chosen + 1, len(path) - 1)
        return self._by_kind(path[chosen])
