"""U-PKAN's repeated test: how much scores move under slight changes of light and noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from kanedge.arrays import Rgb
from kanedge.tasks.images.evaluation.scores import Evaluation

BRIGHTNESS, NOISE = 0.05, 0.02
"""The most that brightness moves, and the noise's standard deviation, as shares of full scale."""


@dataclass(frozen=True)
class Scatter:
    """One score over the repeats, in points. The variance is in points squared."""

    mean: float
    variance: float
    band: float
    """The highest less the lowest."""


@dataclass(frozen=True)
class Robustness:
    repeats: int
    iou: dict[str, Scatter]
    dice: dict[str, Scatter]
    severity_error: Scatter | None


def disturbed(rgb: Rgb, rng: Generator) -> Rgb:
    noisy = rng.standard_normal(rgb.shape, np.float32)
    noisy *= 255 * NOISE
    noisy += rgb * np.float32(rng.uniform(1 - BRIGHTNESS, 1 + BRIGHTNESS))
    return np.rint(noisy, out=noisy).clip(0, 255, out=noisy).astype(np.uint8)


def _scatter(values: Sequence[float | None]) -> Scatter | None:
    known = np.array([value for value in values if value is not None])
    if len(known) < 2:
        return None
    return Scatter(float(known.mean()), float(known.var(ddof=1)), float(np.ptp(known)))


def robustness(runs: Sequence[Evaluation]) -> Robustness:
    iou, dice = (
        {
            name: scatter
            for name in runs[0].classes
            if (scatter := _scatter([getattr(run.classes[name], score) for run in runs]))
        }
        for score in ("iou", "dice")
    )
    return Robustness(len(runs), iou, dice, _scatter([run.severity_error for run in runs]))
