"""How well an autoencoder does its five tasks, beside the simple methods that it must beat."""

from dataclasses import dataclass

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.metrics.ranking import auroc
from kanedge.tasks.signals.augment import gap
from kanedge.tasks.signals.dataset import KINDS, SignalWindow, stacked
from kanedge.tasks.signals.predictor import SignalPredictor
from kanedge.tasks.signals.restoration import filtered, interpolated, mirrored_spectrum

NOISE, GAP = 0.3, 0.15  # of a window's spread, and of its length
_MOST_RESTORED, _MOST_COMPARED, _GENERATED = 400, 2000, 200


@dataclass(frozen=True)
class DetectionScores:
    windows: int
    abnormal: int | None
    flagged: int
    threshold: float
    auroc: float | None
    sensitivity: float | None
    specificity: float | None
    """These three are from 0 to 1, and None without the labels that each needs."""


@dataclass(frozen=True)
class RestorationScores:
    """Mean squared errors, as shares of each window's variance."""

    windows: int
    reconstruct: float
    denoise: float
    low_pass: float
    fill: float
    interpolation: float


@dataclass(frozen=True)
class GenerationScores:
    """Median squared distances to the nearest window, as shares of a window's variance."""

    to_real: float
    from_real: float
    """It is large if the generated windows are all alike."""
    between_real: float


@dataclass(frozen=True)
class SignalEvaluation:
    flagging: DetectionScores
    restoration: dict[str, RestorationScores]
    """Of the normal, abnormal and unlabelled windows, where there are any."""
    generating: GenerationScores | None
    scores: Array
    latents: Array


def detection_scores(
    scores: Array, examples: list[SignalWindow], threshold: float
) -> DetectionScores:
    known = np.array([example.abnormal is not None for example in examples])
    abnormal, flags = np.array([bool(example.abnormal) for example in examples]), scores > threshold
    found, spared = flags[abnormal], ~flags[known & ~abnormal]
    return DetectionScores(
        len(examples),
        int(abnormal.sum()) if known.any() else None,
        int(flags.sum()),
        threshold,
        auroc(scores[known], abnormal[known]),
        float(found.mean()) if len(found) else None,
        float(spared.mean()) if len(spared) else None,
    )


def scored(predictor: SignalPredictor, examples: list[SignalWindow]) -> tuple[Array, Array]:
    """Each window's score and latent."""
    results = [predictor.predict(example.z, example.interval) for example in examples]
    return np.array([r.score for r in results]), np.array([r.latent for r in results])


def every_nth(examples: list[SignalWindow], most: int) -> list[SignalWindow]:
    return examples[:: -(-len(examples) // most) or 1]


def _error(got: Array | list[Array], clean: Array) -> float:
    return float(np.mean((got - clean) ** 2))


def best_low_pass(noisy: Array, clean: Array) -> float:
    """The error of a zero-phase Butterworth filter, tuned on these very windows."""
    spectrum = mirrored_spectrum(noisy)
    frequencies = np.linspace(0, 1, spectrum.shape[1])
    return min(
        _error(filtered(spectrum, 1 / (1 + (frequencies / cutoff) ** (2 * order))), clean)
        for order in (1, 2, 4)
        for cutoff in np.geomspace(0.02, 1, 30)
    )


def restoration_scores(predictor: SignalPredictor, clean: Array) -> RestorationScores:
    rng, length = np.random.default_rng(0), clean.shape[1]
    noisy = clean + rng.normal(0, NOISE, clean.shape)
    gaps = np.array([gap(length, round(GAP * length), rng) for _ in clean])
    holed = np.where(gaps, np.nan, clean)

    def filled(window: Array) -> Array:
        try:
            return predictor.fill(window)
        except InputError:  # All that the gap has left is flat.
            return interpolated(window)

    return RestorationScores(
        len(clean),
        _error([predictor.predict(window).reconstruction for window in clean], clean),
        _error([predictor.denoise(window) for window in noisy], clean),
        best_low_pass(noisy, clean),
        _error(np.array([filled(window) for window in holed])[gaps], clean[gaps]),
        _error(np.array([interpolated(window) for window in holed])[gaps], clean[gaps]),
    )


def _distances(first: Array, second: Array) -> Array:
    squares = np.add.outer((first**2).sum(1), (second**2).sum(1))
    return (squares - 2 * first @ second.T).clip(0) / first.shape[1]


def generation_scores(made: Array, real: Array) -> GenerationScores:
    across, within = _distances(made, real), _distances(real, real)
    np.fill_diagonal(within, np.inf)
    return GenerationScores(
        *(float(np.median(d)) for d in (across.min(1), across.min(0), within.min(0)))
    )


def evaluate_signals(predictor: SignalPredictor, examples: list[SignalWindow]) -> SignalEvaluation:
    scores, latents = scored(predictor, examples)
    groups = {name: [e for e in examples if e.abnormal is kind] for kind, name in KINDS.items()}
    real = stacked(every_nth(groups["normal"] or groups["unlabelled"], _MOST_COMPARED))
    return SignalEvaluation(
        detection_scores(scores, examples, predictor.normal.threshold),
        {
            n: restoration_scores(predictor, stacked(every_nth(g, _MOST_RESTORED)))
            for n, g in groups.items()
            if g
        },
        generation_scores(predictor.generate(_GENERATED), real) if len(real) > 1 else None,
        scores,
        latents,
    )
