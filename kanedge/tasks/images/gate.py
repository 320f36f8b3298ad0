"""The gate: does a compiled segmentation model still measure what its checkpoint measures?"""

from dataclasses import dataclass

import numpy as np

from kanedge.arrays import Array, Mask, Rgb, Size
from kanedge.compiler.validation.data import ValidationSet
from kanedge.compiler.validation.gate import AccuracyGate, Limits, Score
from kanedge.errors import CheckFailed
from kanedge.metrics.segmentation import dice, overlap, severity_error
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.masks import class_mask, resize_logits
from kanedge.runtime.spec import Spec
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.result import Result
from kanedge.tasks.images.spec import ImageSpec

_RARE = 1e-3  # A class is taken to cover at least this share, so a few pixels do not decide.
_NEAR_LIMIT = 0.5  # An out-of-distribution score so near its limit may fall on either side.
_DISAGREEMENT = 10  # allowed, as a multiple of the Dice allowance


class SetScore(Score):
    images: int
    dice_checkpoint: dict[str, float] | None
    dice_bundle: dict[str, float] | None
    """Against the labels, pooled. None without labels."""
    expected_dice_drop: dict[str, float]
    """Pixels that changed class, each weighed by how sure the checkpoint was of it."""
    agreement: dict[str, float]
    """Dice between the checkpoint's masks and the bundle's."""
    severity_drift: float | None
    unfamiliar_flip: float | None = None
    """Of the images whose `unfamiliar` mark changed: how far from its limit a score had been."""

    @property
    def dice_drop(self) -> dict[str, float]:
        """Against the labels for the classes that they hold, and as expected for the others."""
        was, now = self.dice_checkpoint or {}, self.dice_bundle or {}
        return self.expected_dice_drop | {name: was[name] - now[name] for name in was}

    def tolerance_ratios(self, limits: Limits) -> dict[str, float]:
        found = {
            f"{name} Dice falls by {d:.2f}": d / limits.dice for name, d in self.dice_drop.items()
        }
        # Labels can hide a change that happens to help, so with them agreement still has a floor.
        most = _DISAGREEMENT * limits.dice * (2 if self.dice_checkpoint else 1)
        for name, same in self.agreement.items():
            found[f"{name} agrees only to Dice {same:.1f}"] = (100 - same) / most
        if self.severity_drift is not None:
            found[f"severity drifts by {self.severity_drift:.2f}"] = (
                self.severity_drift / limits.severity
            )
        if flip := self.unfamiliar_flip:
            found[f"an unfamiliar mark changes, {flip:.2f} from its limit"] = flip / _NEAR_LIMIT
        return found

    def summary(self) -> dict[str, str | float | None]:
        return {
            "images": str(self.images),
            "worst Dice drop": max(self.dice_drop.values()),
            "severity drift": self.severity_drift,
        }


@dataclass(frozen=True)
class _Outcome:
    logits: list[Array]
    severities: list[float | None]
    dice: dict[str, float] | None
    ood_margins: list[float]
    """Each out-of-distribution score less its limit. Empty if the model gives none."""


class _Watched(Backend):
    """Notes the mean of the last plane of all that another back end gives."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self.means = backend, list[float]()

    def segment(self, pixels: Rgb) -> tuple[Array, Mask | None]:
        logits, mask = self._backend.segment(pixels)
        self.means.append(float(logits[-1].mean()))
        return logits, mask

    def logits(self, pixels: Rgb) -> Array:
        return self.segment(pixels)[0]


class SegmentationGate(AccuracyGate):
    score_type = SetScore

    def __init__(self, spec: Spec, reference: Backend, sets: list[ValidationSet]) -> None:
        self._spec, self.sets = spec, sets
        self._expected = [self._outcome(reference, validation) for validation in sets]

    def _seen(
        self, backend: Backend, pixels: Rgb, truth: Mask | None
    ) -> tuple[Array, Mask, float | None]:
        """Logits (classes, h, w), the mask at the truth's size, and the severity."""
        logits = backend.logits(pixels)[: len(self._spec.classes)]
        logits = logits.reshape(len(logits), -1, logits.shape[-1])  # Slices go one below the other.
        return logits, class_mask(logits, logits.shape[:0:-1]), None

    def _needed_classes(self) -> list[tuple[str, ...]]:
        """The model must find one class of each group."""
        return [self._spec.classes[1:]]

    def _outcome(self, backend: Backend, validation: ValidationSet) -> _Outcome:
        match, names = (
            validation.match,
            validation.match.names if validation.match else self._spec.classes,
        )
        logits, severities, overlaps, watched = [], [], [], _Watched(backend)
        for index, pixels in enumerate(validation.images):
            truth = validation.truths[index] if validation.truths else None
            seen, mask, severity = self._seen(watched, pixels, truth)
            logits.append(seen)
            severities.append(severity)
            if truth is not None:
                overlaps.append(
                    match.overlap(truth, mask) if match else overlap(truth, mask, len(names))
                )
        limit = self._spec.unfamiliar_above if isinstance(self._spec, ImageSpec) else None
        margins = [] if limit is None else [mean - limit for mean in watched.means]
        if not overlaps:
            return _Outcome(logits, severities, None, margins)
        pooled = dice(np.sum(overlaps, 0)).tolist()
        scores = {name: pooled[i] for i, name in enumerate(names) if i in validation.present}
        return _Outcome(logits, severities, scores, margins)

    def require_informative(self) -> None:
        """Images on which the model finds nothing would pass any bundle."""
        spec, count = self._spec, len(self._spec.classes)
        masks = (logits.argmax(0) for outcome in self._expected for logits in outcome.logits)
        areas = np.sum([np.bincount(mask.ravel(), minlength=count) for mask in masks], 0)
        seen = {spec.classes[index] for index in np.flatnonzero(areas > 1e-4 * areas.sum())}
        for wanted in self._needed_classes():
            if wanted and not seen.intersection(wanted):
                raise CheckFailed(
                    f"the model finds no {' or '.join(wanted)} in the calibration images, so the "
                    "gate cannot judge by them. Use images like those that it will see."
                )

    def _changes(self, expected: list[Array], got: list[Array]) -> tuple[Array, Array]:
        """Per class, in Dice points: changed pixels weighed by sureness, and all changed pixels."""
        count = len(self._spec.classes)
        weighed, changed, area = np.zeros((3, count))
        for was, now in zip(expected, got, strict=True):
            size = (now.shape[2], now.shape[1])
            was = resize_logits(was, size)
            before, after = class_mask(was, size), class_mask(now, size)
            moved = before != after
            odds = np.exp(was[:, moved] - was[:, moved].max(0))
            sureness = (1 - odds[after[moved], np.arange(odds.shape[1])]) / odds.sum(0)
            for mask in (before, after):
                weighed += np.bincount(mask[moved], sureness, count)
                changed += np.bincount(mask[moved], minlength=count)
                area += np.bincount(mask.ravel(), minlength=count)
        area = np.maximum(area, _RARE * area.sum())
        return 100 * weighed / area, 100 * changed / area

    def evaluate(self, backend: Backend) -> list[SetScore]:
        scores = []
        for validation, expected in zip(self.sets, self._expected, strict=True):
            got = self._outcome(backend, validation)
            weighed, changed = self._changes(expected.logits, got.logits)
            margins = list(zip(expected.ood_margins, got.ood_margins, strict=True))
            flips = [abs(was) for was, now in margins if (was > 0) != (now > 0)]
            score = SetScore(
                name=validation.name,
                images=len(validation.images),
                dice_checkpoint=expected.dice,
                dice_bundle=got.dice,
                expected_dice_drop=dict(zip(self._spec.classes, weighed.tolist(), strict=True)),
                agreement=dict(zip(self._spec.classes, (100 - changed).tolist(), strict=True)),
                severity_drift=severity_error(
                    list(zip(expected.severities, got.severities, strict=True))
                ),
                unfamiliar_flip=max(flips, default=0.0) if margins else None,
            )
            scores.append(score)
        return scores


class ImageGate(SegmentationGate):
    """Through the whole predictor, so that severity is compared too."""

    _spec: ImageSpec

    def predict(self, backend: Backend, pixels: Rgb, size: Size | None = None) -> Result:
        return ImagePredictor(self._spec, backend).run(pixels, size or self._spec.size)

    def _seen(
        self, backend: Backend, pixels: Rgb, truth: Mask | None
    ) -> tuple[Array, Mask, float | None]:
        result = self.predict(backend, pixels, None if truth is None else truth.shape[::-1])
        assert result.logits is not None
        return result.logits, result.mask, result.severity_pct

    def _needed_classes(self) -> list[tuple[str, ...]]:
        return [self._spec.classes[1:], self._spec.host, self._spec.lesion]
