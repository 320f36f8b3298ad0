"""Denoising and filling, given what a normal window would be.

An autoencoder's own output would make an abnormal beat look normal. So it serves as a first guess,
and what the samples say against it is put back.
"""

import numpy as np

from kanedge.arrays import Array

_CORNERS = np.geomspace(1.5, 24, 5)  # in half-cycles a window
_STRENGTHS = np.geomspace(0.1, 1e6, 22)  # of the departure, over the noise


def interpolated(samples: Array) -> Array:
    """With straight lines across its gaps."""
    known = np.flatnonzero(np.isfinite(samples))
    return np.interp(np.arange(len(samples)), known, samples[known])


def bridged(samples: Array, guess: Array) -> Array:
    """Gaps follow the guess, shifted so that it meets the samples on either side."""
    return np.where(np.isfinite(samples), samples, guess + interpolated(samples - guess))


def mirrored_spectrum(samples: Array) -> Array:
    """Of (..., n) followed by its mirror image, so that its two ends do not meet in a step."""
    return np.fft.rfft(np.concatenate([samples, samples[..., ::-1]], -1))


def filtered(spectrum: Array, gains: Array) -> Array:
    return np.fft.irfft(spectrum * gains)[..., : spectrum.shape[-1] - 1]


def without_noise(samples: Array, guess: Array) -> Array:
    """A Wiener filter on the difference, taken as white noise plus a smooth departure.

    The departure's strength and bandwidth are those of greatest likelihood in this window.
    """
    spectrum = mirrored_spectrum(samples - guess)
    shapes = (1 + (np.arange(len(spectrum)) / _CORNERS[:, None]) ** 2) ** -2
    totals = 1 + np.multiply.outer(_STRENGTHS, shapes).reshape(-1, len(spectrum))
    noise = (abs(spectrum) ** 2 / totals).mean(1)
    best = (noise * np.exp(np.log(totals).mean(1))).argmin()
    return guess + filtered(spectrum, 1 - 1 / totals[best])
