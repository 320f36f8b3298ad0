"""Window in, result out: the one deployed path, whichever back end runs the autoencoder."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from kanedge.arrays import Array
from kanedge.errors import CheckFailed, InputError
from kanedge.runtime.backends.base import Backend
from kanedge.tasks.signals.cutting import Cutter
from kanedge.tasks.signals.encoding import blank, encoded, standardised
from kanedge.tasks.signals.errors import MissingSamples, WindowError
from kanedge.tasks.signals.restoration import bridged, without_gaps, without_noise
from kanedge.tasks.signals.samples import LazySamples
from kanedge.tasks.signals.spec import NormalStats, SignalSpec, padded
from kanedge.tasks.signals.windows import MOST_MISSING, Span, levelled, require_usable, resampled

Restoration = Literal["reconstruct", "denoise", "fill"]


@dataclass(slots=True)
class SignalResult:
    score: float
    """The error, times the latent's `latent_distance`. For an early beat, see `earliness`."""
    anomaly: bool
    error: float
    """The mean squared error of the rebuilt window, as a share of the window's variance."""
    latent: Array
    _rebuilt: Array
    _mean: float
    _spread: float

    @property
    def reconstruction(self) -> Array:
        """The normal window that is most like the input, in the input's units."""
        return self._rebuilt * self._spread + self._mean


class SignalPredictor:
    """A window is `spec.length` samples in any units. One that cannot be used is an InputError."""

    def __init__(self, spec: SignalSpec, backend: Backend, label: str = "") -> None:
        self.spec, self.backend, self.label = spec, backend, label
        self._length, self._latent_at = spec.length, padded(spec.length)
        # Before a threshold is fitted, nothing is known to be normal.
        self.threshold = spec.normal.threshold if spec.normal else 0.0
        if normal := spec.normal:
            whitener = np.linalg.inv(normal.latent_root) / len(normal.latent_mean) ** 0.5
            self._whitener = whitener
            self._centre = np.array(normal.latent_mean)

    @property
    def normal(self) -> NormalStats:
        if self.spec.normal is None:
            raise InputError("this model's training did not finish, so it knows no normal windows")
        return self.spec.normal

    def _checked(self, window: ArrayLike) -> Array:
        try:
            samples = np.asarray(window, np.float64)
        except (TypeError, ValueError):
            raise WindowError("a window must be an array of numbers") from None
        if samples.shape != (self._length,) and samples.squeeze().shape != (self._length,):
            raise WindowError(
                f"wrong length: a window has {self._length} samples, not {samples.shape}"
            )
        return samples if samples.ndim == 1 else samples.ravel()

    def run(self, pixels: Array) -> tuple[Array, Array]:
        """The network alone: the rebuilt window in z-scores, and the latent."""
        output = self.backend.logits(pixels).astype(np.float64).ravel()
        return output[: self._length], output[self._latent_at :]

    def latent_distance(self, latent: Array) -> float:
        """Half, plus half its squared Mahalanobis distance per dimension: 1 for a usual latent.

        A network can rebuild some abnormal windows well, but only from an unusual latent.
        """
        if not self.threshold:
            return 1.0
        away = self._whitener.dot(latent - self._centre)
        return (1 + float(away.dot(away))) / 2

    def earliness(self, interval: float) -> float:
        """A score for a beat's timing, which reaches the threshold at the earliest normal one.

        A premature beat from the atria has a normal shape, so no autoencoder could tell it.
        """
        return self.threshold * (max(0, 1 - interval) / (1 - self.spec.earliest)) ** 2

    def predict(self, window: ArrayLike, interval: float | None = None) -> SignalResult:
        """Score one window of shape (L,), where L is `spec.length`.

        `interval` is the time since the beat before, as a share of the usual time, if it is known.
        """
        z, mean, spread = standardised(self._checked(window))
        rebuilt, latent = self.run(encoded(z))
        z -= rebuilt
        error = float(z.dot(z)) / self._length
        if not math.isfinite(score := error * self.latent_distance(latent)):
            raise CheckFailed("the network gave NaN or infinite values")
        if interval is not None:
            score = max(score, self.earliness(interval))
        return SignalResult(score, score > self.threshold, error, latent, rebuilt, mean, spread)

    def expected(self, window: ArrayLike) -> Array:
        """As `reconstruction`, for a window that may have gaps of NaN."""
        samples = self._checked(window)
        gaps = ~np.isfinite(samples)
        if gaps.mean() > MOST_MISSING:
            raise MissingSamples(
                f"{gaps.sum()} of its {len(gaps)} samples are missing: more than half"
            )
        z = np.zeros(len(gaps))
        z[~gaps], mean, spread = standardised(samples[~gaps])
        return self.run(encoded(z, gaps))[0] * spread + mean

    def denoise(self, window: ArrayLike) -> Array:
        """(L,) to (L,). Whatever the window has that is neither normal nor white noise is kept."""
        return without_noise(self._checked(window), self.predict(window).reconstruction)

    def fill(self, window: ArrayLike) -> Array:
        """(L,) to (L,). Each NaN is replaced, and every other sample stays as it is."""
        return bridged(self._checked(window), self.expected(window), self.normal.usual_error)

    @cached_property
    def _origin(self) -> Array:
        return self.run(blank(self._length))[1]

    def decode(self, latent: Array) -> Array:
        """The window at this latent, in z-scores."""
        return self.run(blank(self._length, latent - self._origin))[0]

    def generate(self, count: int, seed: int = 0) -> Array:
        """(count, L) in z-scores: new windows, from latents spread as those of normal ones are."""
        mean, root = np.array(self.normal.latent_mean), np.array(self.normal.latent_root)
        draws = np.random.default_rng(seed).standard_normal((count, len(mean)))
        return np.array([self.decode(mean + root @ draw) for draw in draws])

    def predict_recording(
        self, samples: ArrayLike | LazySamples, rate_hz: int | None = None
    ) -> Iterator[tuple[Span, SignalResult | None]]:
        """Cut a recording of shape (n,) into windows or beats, and score each in turn.

        A window that cannot be scored has no result, and its span's `fault` says why. A recording
        that the model does not fit is an InputError.
        """
        given = samples if isinstance(samples, LazySamples) else np.asarray(samples, np.float64)
        cutter = Cutter(self, given, rate_hz)
        for span in cutter.spans():
            try:
                result = cutter.result(span)
            except WindowError as error:
                yield replace(span, error=error), None
            else:
                yield span, result

    def _restored(self, task: Restoration, samples: Array, span: Span, end: int) -> Array:
        """Up to `end`. Between beats, the guess is a level line."""
        window = samples[span.start : end]
        if task == "fill" and np.isfinite(window).all():
            return window
        if span.error or task != "fill":
            require_usable(samples, replace(span, end=end))
        beat = resampled(samples[span.start : span.end], self._length)
        whole = without_gaps(beat)
        baseline = whole - levelled(whole) if self.spec.cut else 0
        guess = resampled(self.expected(beat - baseline) + baseline, span.end - span.start)
        guess = np.pad(guess, (0, end - span.end), "edge")
        if task == "fill":
            return bridged(window, guess, self.normal.usual_error)
        return without_noise(window, guess) if task == "denoise" else guess

    def restore_recording(
        self, task: Restoration, samples: ArrayLike, rate_hz: int | None = None
    ) -> tuple[Array, list[Span]]:
        """Reconstruct, denoise or fill a recording of shape (n,), as `task` says.

        Gives the new (n,) samples, and the spans where it failed. Those stay as they were.
        """
        if task not in get_args(Restoration):
            raise InputError(f"no task '{task}'. Choose from: {', '.join(get_args(Restoration))}")
        samples = np.asarray(samples, np.float64)
        total, weight = np.zeros((2, len(samples)))
        failed, spans = [], list(Cutter(self, samples, rate_hz).spans())
        for span, following in zip(spans, [*spans[1:], spans[-1]], strict=True):
            end = max(span.end, following.start)
            try:
                window = self._restored(task, samples, span, end)
            except WindowError as error:
                failed.append(replace(span, end=end, error=error))
                continue
            fade = np.bartlett(len(window) + 2)[1:-1]
            total[span.start : end] += fade * window
            weight[span.start : end] += fade
        change = (weight > 0) & ~(np.isfinite(samples) & (task == "fill"))
        done = np.divide(total, weight, out=samples.copy(), where=change)
        if task == "fill" and not failed and len(left := np.flatnonzero(~np.isfinite(done))):
            outside = MissingSamples(f"{len(left)} missing samples lie in no whole beat")
            failed.append(Span(int(left[0]), int(left[-1]) + 1, outside))
        return done, failed
