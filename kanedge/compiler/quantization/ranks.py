"""Choosing KAN layers' columns and wide convolutions' ranks: the least work that passes."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod

import numpy as np

from kanedge.arrays import Rgb
from kanedge.compiler import graph as g
from kanedge.compiler.passes.lowrank import ConvFactors, with_splits
from kanedge.compiler.quantization.quantize import Quantizer
from kanedge.runtime.bundle import logit_gap

# Costs are in multiply-adds of a well-filled integer kernel, which makes 16 outputs at a time.
_LOOK_UP, _STORE, _LANES = 130, 25, 16
_WORTH_SPLITTING = 0.01  # of all the work
Ranks = dict[str, int]


def logit_errors(exact: g.Graph, images: Sequence[Rgb]) -> Callable[[g.Graph], list[float]]:
    """A function that gives, for each image, how far a graph's logits are from those of `exact`."""
    pairs = [(pixels, exact.logits(pixels)[0].numpy()) for pixels in images]
    return lambda graph: [logit_gap(graph.logits(p)[0].numpy(), logits) for p, logits in pairs]


class RankSelector:
    """A KAN layer's rank is the number of its table's columns."""

    def __init__(self, quantizer: Quantizer) -> None:
        self._quantizer, self._factors = quantizer, dict[str, ConvFactors]()

    @cached_property
    def _options(self) -> dict[str, dict[int, tuple[int, float]]]:
        """By layer and then by rank: its cost, and the share of variance that it loses."""
        quantizer, graph, options = self._quantizer, self._quantizer.graph, {}
        work, moments = graph.multiply_adds(), quantizer.calibration.moments
        shapes = {name: value.shape for name, value in graph.examples().items()}
        for basis in quantizer.kan_layers:
            _, outputs, *sides = shapes[quantizer.mixing(basis).name]
            each = prod(sides) * len(basis.unit) * (outputs + _LOOK_UP)
            residual = quantizer.factors(basis).residual
            options[basis.name] = {k: (k * each, lost) for k, lost in enumerate(residual, 1)}
        least = _WORTH_SPLITTING * sum(work[name] for name in moments)
        for name in moments:
            op, whole, (_, outputs, *sides) = graph.by_name[name], work[name], shapes[name]
            assert isinstance(op, g.Conv)
            each = prod(sides) * (op.weight[0].numel() + outputs + _STORE)
            ranks = [rank for rank in range(_LANES, outputs, _LANES) if rank * each < 0.8 * whole]
            if ranks and op.groups == 1 and whole >= least:
                factors = self._factors[name] = ConvFactors(op, moments[name])
                options[name] = {rank: (rank * each, factors.residual[rank - 1]) for rank in ranks}
                options[name][outputs] = whole, 0.0
        return options

    def _by_kind(self, ranks: Ranks) -> tuple[Ranks, Ranks]:
        """Those of KAN layers, and those of the convolutions that are below full rank."""
        return (
            {name: k for name, k in ranks.items() if name not in self._factors},
            {n: r for n, r in ranks.items() if n in self._factors and r < max(self._options[n])},
        )

    def split(self, graph: g.Graph, ranks: Ranks) -> g.Graph:
        return with_splits(graph, {n: self._factors[n].split(rank) for n, rank in ranks.items()})

    def _approximated(self, ranks: Ranks) -> g.Graph:
        columns, splits = self._by_kind(ranks)
        return self.split(self._quantizer.tables_only(columns), splits)

    def select(
        self, images: Sequence[Rgb], passes: Callable[[g.Graph], bool]
    ) -> tuple[Ranks, Ranks]:
        """Raise whichever rank saves most error for its cost, up to the first graph that passes."""
        options, errors = self._options, logit_errors(self._quantizer.graph, images)
        path = [{name: min(ranks) for name, ranks in options.items()}]
        # The squared error in the logits, per share of a layer's variance that is lost.
        sensitivity = {
            name: float(np.mean(np.square(errors(self._approximated({name: rank})))))
            / (options[name][rank][1] + 1e-9)
            for name, rank in path[0].items()
        }

        def gain(name: str, rank: int) -> float:
            (cost, lost), (more, less) = options[name][path[-1][name]], options[name][rank]
            return sensitivity[name] * (lost - less) / (more - cost)

        while steps := [(gain(n, r), n, r) for n in options for r in options[n] if r > path[-1][n]]:
            _, name, rank = max(steps)
            path.append(path[-1] | {name: rank})
        first = bisect_left(path[:-1], True, key=lambda ranks: passes(self._approximated(ranks)))
        return self._by_kind(path[first])
