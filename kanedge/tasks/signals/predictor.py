"""Window in, result out: the one deployed path, whichever back end runs the autoencoder."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from kanedge.arrays import Array
from kanedge.errors import CheckFailed, InputError
from kanedge.runtime.backends.base import Backend
from kanedge.tasks.signals.encoding import blank, encoded, standardised
from kanedge.tasks.signals.restoration import bridged, without_noise
from kanedge.tasks.signals.spec import Normal, SignalSpec, padded

MOST_MISSING = 0.5  # of a window


@dataclass(slots=True)
class SignalResult:
    score: float
    """The error, times the latent's `oddness`."""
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
    def normal(self) -> Normal:
        if self.spec.normal is None:
            raise InputError("this model's training did not finish, so it knows no normal windows")
        return self.spec.normal

    def _checked(self, window: ArrayLike) -> Array:
        try:
            samples = np.asarray(window, np.float64)
        except (TypeError, ValueError):
            raise InputError("a window must be an array of numbers") from None
        if samples.shape != (self._length,) and samples.squeeze().shape != (self._length,):
            raise InputError(
                f"wrong length: a window has {self._length} samples, not {samples.shape}"
            )
        return samples if samples.ndim == 1 else samples.ravel()

    def run(self, pixels: Array) -> tuple[Array, Array]:
        """The network alone: the rebuilt window in z-scores, and the latent."""
        output = self.backend.logits(pixels).astype(np.float64).ravel()
        return output[: self._length], output[self._latent_at :]

    def oddness(self, latent: Array) -> float:
        """Half, plus half its squared Mahalanobis distance per dimension: 1 for a usual latent.

        A network can rebuild some abnormal windows well, but only from an unusual latent.
        """
        if not self.threshold:
            return 1.0
        away = self._whitener.dot(latent - self._centre)
        return (1 + float(away.dot(away))) / 2

    def predict(self, window: ArrayLike) -> SignalResult:
        z, mean, spread = standardised(self._checked(window))
        rebuilt, latent = self.run(encoded(z))
        z -= rebuilt
        error = float(z.dot(z)) / self._length
        if not math.isfinite(score := error * self.oddness(latent)):
            raise CheckFailed("the network gave NaN or infinite values")
        return SignalResult(score, score > self.threshold, error, latent, rebuilt, mean, spread)

    def expected(self, window: ArrayLike) -> Array:
        """As `reconstruction`, for a window that may have gaps of NaN."""
        samples = self._checked(window)
        gaps = ~np.isfinite(samples)
        if gaps.mean() > MOST_MISSING:
            raise InputError(f"{gaps.sum()} of its {len(gaps)} samples are missing: more than half")
        z = np.zeros(len(gaps))
        z[~gaps], mean, spread = standardised(samples[~gaps])
        return self.run(encoded(z, gaps))[0] * spread + mean

    def denoise(self, window: ArrayLike) -> Array:
        """Whatever the window has that is neither normal nor white noise is kept."""
        return without_noise(self._checked(window), self.predict(window).reconstruction)

    def fill(self, window: ArrayLike) -> Array:
        """Each NaN is replaced, and every other sample stays as it is."""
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
