"""The gate for an autoencoder: does it still score, flag and rebuild as its checkpoint does?"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kanedge.arrays import Array
from kanedge.compiler.validation.data import ValidationSet
from kanedge.compiler.validation.gate import AccuracyGate, Limits, Score
from kanedge.errors import CheckFailed
from kanedge.metrics.ranking import auroc
from kanedge.runtime.backends.base import Backend
from kanedge.tasks.signals.encoding import decoded
from kanedge.tasks.signals.predictor import SignalPredictor
from kanedge.tasks.signals.spec import SignalSpec

# What is allowed under the default limits. All scale with the limit on Dice.
_AUROC_DROP, _SCORE_DRIFT, _CHANGED, _WINDOW_DRIFT = 0.002, 8.0, 0.5, 0.07
_BORDERLINE = 1.25  # Within this factor of the threshold, any rounding may change a flag.


class SignalScore(Score):
    of: Literal["signals"]
    windows: int
    auroc_checkpoint: float | None
    auroc_bundle: float | None
    """None without labels of both kinds."""
    score_drift_pct: float
    """The mean change of a score, against that score or the threshold, whichever is greater."""
    changed_flags_pct: float
    """Of the windows, leaving out those whose score was borderline."""
    window_drift: float
    """The root mean square change of what is rebuilt, in standard deviations of the window."""

    @property
    def auroc_drop(self) -> float | None:
        was, now = self.auroc_checkpoint, self.auroc_bundle
        return None if was is None or now is None else was - now

    def tolerance_ratios(self, limits: Limits) -> dict[str, float]:
        drift, changed, moved = self.score_drift_pct, self.changed_flags_pct, self.window_drift
        found = {
            f"scores drift by {drift:.1f}%": drift / _SCORE_DRIFT,
            f"{changed:.1f}% of clear flags change": changed / _CHANGED,
            f"rebuilt windows move by {moved:.3f} of their spread": moved / _WINDOW_DRIFT,
        }
        if (drop := self.auroc_drop) is not None:
            found[f"AUROC falls by {drop:.4f}"] = drop / _AUROC_DROP
        return {what: times * Limits().dice / limits.dice for what, times in found.items()}

    def summary(self) -> dict[str, str | float | None]:
        return {
            "windows": str(self.windows),
            "AUROC": None if self.auroc_bundle is None else f"{self.auroc_bundle:.4f}",
            "AUROC drop": None if self.auroc_drop is None else f"{self.auroc_drop:.4f}",
            "score drift %": self.score_drift_pct,
            "changed flags %": self.changed_flags_pct,
            "window drift": f"{self.window_drift:.3f}",
        }


@dataclass(frozen=True)
class _Outcome:
    rebuilt: Array
    scores: Array
    """Of the windows that have no gap."""
    auroc: float | None


class SignalGate(AccuracyGate):
    score_type = SignalScore

    def __init__(self, spec: SignalSpec, reference: Backend, sets: list[ValidationSet]) -> None:
        self._spec, self.sets = spec, sets
        self._threshold = SignalPredictor(spec, reference).threshold
        self._expected = [self._outcome(reference, validation) for validation in sets]

    def _outcome(self, backend: Backend, validation: ValidationSet) -> _Outcome:
        model = SignalPredictor(self._spec, backend)
        rebuilt, latents = map(np.array, zip(*map(model.run, validation.images), strict=True))
        z, gaps = map(np.array, zip(*map(decoded, validation.images), strict=True))
        errors = ((z - rebuilt) ** 2).mean(1)
        scores = (errors * list(map(model.latent_distance, latents)))[~gaps.any(1)]
        ranked = auroc(scores, np.ravel(validation.truths) > 0) if validation.truths else None
        return _Outcome(rebuilt, scores, ranked)

    def require_informative(self) -> None:
        """Windows that are all far from normal would keep their flags in any bundle."""
        if np.mean(self._expected[0].scores <= self._threshold) < 0.1:
            raise CheckFailed(
                "the model flags nearly all of the calibration windows, so the gate cannot judge "
                "by them. Use signals like those that it will see."
            )

    def _compared(self, validation: ValidationSet, was: _Outcome, now: _Outcome) -> SignalScore:
        limit, count = self._threshold, max(1, len(was.scores))
        drift = abs(now.scores - was.scores) / np.maximum(was.scores, limit)
        clear = (was.scores > _BORDERLINE * limit) | (was.scores < limit / _BORDERLINE)
        changed = clear & ((was.scores > limit) != (now.scores > limit))
        # A window that is rebuilt far from its own spread may move in proportion.
        moved = (now.rebuilt - was.rebuilt) / np.maximum(was.rebuilt.std(1, keepdims=True), 1)
        return SignalScore(
            of="signals",
            name=validation.name,
            windows=len(validation.images),
            auroc_checkpoint=was.auroc,
            auroc_bundle=now.auroc,
            score_drift_pct=100 * drift.sum() / count,
            changed_flags_pct=100 * changed.sum() / count,
            window_drift=float(np.sqrt(np.mean(moved**2))),
        )

    def evaluate(self, backend: Backend) -> list[SignalScore]:
        outcomes = [self._outcome(backend, validation) for validation in self.sets]
        if not all(
            np.isfinite(outcome.rebuilt.sum() + outcome.scores.sum()) for outcome in outcomes
        ):
            raise CheckFailed("the gate refuses this export: it gives NaN or infinite values")
        return list(map(self._compared, self.sets, self._expected, outcomes))
