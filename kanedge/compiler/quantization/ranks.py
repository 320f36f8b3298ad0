"""Choosing KAN layers' columns and wide convolutions' ranks: the least work that passes."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from kanedge.arrays import Rgb
from kanedge.compiler import graph as g
from kanedge.compiler.passes.lowrank import ConvFactors, with_splits
from kanedge.compiler.quantization.quantize import Plan, Quantizer
from kanedge.runtime.bundle import logit_gap

# Costs are in multiply-adds of a well-filled integer kernel, which makes 16 outputs at a time.
_LOOK_UP, _STORE, _LANES = 130, 25, 16
_WORTH_SPLITTING = 0.01  # of all the work


@dataclass(frozen=True)
class Economies:
    columns: dict[str, int]
    ranks: dict[str, int]


class Economizer:
    def __init__(self, quantizer: Quantizer) -> None:
        self._quantizer, graph = quantizer, quantizer.graph
        shapes, work = graph.shapes(), graph.multiplies()
        self._factors: dict[str, ConvFactors] = {}
        self._menus: dict[str, dict[int, tuple[float, float]]] = {}
        """By layer and then by setting: its cost, and the share of variance that it loses."""
        for basis in quantizer.kan_layers:
            _, outputs, *sides = shapes[quantizer.mixing(basis).name]
            each = prod(sides) * len(basis.unit) * (outputs + _LOOK_UP)
            residual = quantizer.factors(basis).residual
            self._menus[basis.name] = {k: (k * each, lost) for k, lost in enumerate(residual, 1)}
        ordinary = {name: work[name] for name in quantizer.calibration.moments}
        for name, whole in ordinary.items():
            op = graph.by_name[name]
            if (
                isinstance(op, g.Conv)
                and op.groups == 1
                and whole >= _WORTH_SPLITTING * sum(ordinary.values())
            ):
                self._offer_ranks(op, whole, prod(shapes[name][2:]))

    def _offer_ranks(self, op: g.Conv, whole: int, places: int) -> None:
        outputs = len(op.weight)
        each = places * (op.weight[0].numel() + outputs + _STORE)
        if ranks := [rank for rank in range(_LANES, outputs, _LANES) if rank * each < 0.8 * whole]:
            factors = ConvFactors(op, self._quantizer.calibration.moments[op.name])
            menu = {rank: (rank * each, factors.residual[rank - 1]) for rank in ranks}
            self._factors[op.name], self._menus[op.name] = factors, {**menu, outputs: (whole, 0.0)}

    def _economies(self, settings: dict[str, int]) -> Economies:
        return Economies(
            {name: k for name, k in settings.items() if name not in self._factors},
            {n: r for n, r in settings.items() if n in self._factors and r < max(self._menus[n])},
        )

    def split(self, graph: g.Graph, ranks: dict[str, int]) -> g.Graph:
        return with_splits(graph, {n: self._factors[n].split(rank) for n, rank in ranks.items()})

    def _in_float(self, settings: dict[str, int]) -> g.Graph:
        chosen = self._economies(settings)
        return self.split(self._quantizer.tables_only(Plan(chosen.columns)), chosen.ranks)

    def _harm(self, images: Sequence[Rgb]) -> dict[str, float]:
        """By layer: the squared error in the logits, per share of its variance that is lost."""
        exact = [self._quantizer.graph.logits(pixels)[0].numpy() for pixels in images]
        harm = {}
        for name, menu in self._menus.items():
            graph = self._in_float({name: min(menu)})
            gaps = [
                logit_gap(graph.logits(p)[0].numpy(), e) for p, e in zip(images, exact, strict=True)
            ]
            harm[name] = float(np.mean(np.square(gaps))) / (menu[min(menu)][1] + 1e-9)
        return harm

    def choose(self, images: Sequence[Rgb], passes: Callable[[g.Graph], bool]) -> Economies:
        """Order the settings by error saved per unit of work, and find the first that passes."""
        harm, ladder = self._harm(images), []
        settings = {name: min(menu) for name, menu in self._menus.items()}
        while True:
            ladder.append(dict(settings))
            steps = [
                (
                    harm[name]
                    * (menu[settings[name]][1] - lost)
                    / (cost - menu[settings[name]][0]),
                    name,
                    k,
                )
                for name, menu in self._menus.items()
                for k, (cost, lost) in menu.items()
                if k > settings[name]
            ]
            if not steps:
                break
            _, name, setting = max(steps)
            settings[name] = setting
        first = bisect_left(ladder[:-1], True, key=lambda rung: passes(self._in_float(rung)))
        return self._economies(ladder[first])
