"""Scales for the pages' SVG charts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Axis:
    """Takes values from `low` to `high` to positions from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + float(share) * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[float]:
        """A few round values."""
        if (span := self.high - self.low) <= 0:
            return [self.low]
        unit = 10.0 ** math.floor(math.log10(span / 5))
        step = next(unit * n for n in (1, 2, 5, 10) if span / (unit * n) <= 5)
        return [
            n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]

    def line(self, down: "Axis", xs: Iterable[float], ys: Iterable[float]) -> str:
        """A polyline's points, with this axis across."""
        return " ".join(f"{self(x)},{down(y)}" for x, y in zip(xs, ys, strict=True))
