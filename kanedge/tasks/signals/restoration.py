"""Denoising and filling, given what a normal window would be.

An autoencoder's own output would make an abnormal beat look normal. So it serves as a first guess,
and what the samples say against it is put back.
"""

import numpy as np

from kanedge.arrays import Array

_TRUSTED = 3  # times the usual error. A guess that is further off counts for less.
_MARGIN = 1.2  # times the noise's power, which a band must pass to be kept at all
_MEDIAN_OF_NOISE = 0.6745  # of its size, in standard deviations


def interpolated(samples: Array) -> Array:
    """With straight lines across its gaps."""
    known = np.flatnonzero(np.isfinite(samples))
    return np.interp(np.arange(len(samples)), known, samples[known])


def without_gaps(samples: Array) -> Array:
    """As `interpolated`, for samples that may have no gap, or nothing else."""
    if (known := np.isfinite(samples)).all():
        return samples
    return interpolated(samples) if known.any() else np.zeros(len(samples))


def bridged(samples: Array, guess: Array, usual_error: float) -> Array:
    """Gaps follow the guess, shifted so that it meets the samples on either side."""
    known = np.isfinite(samples)
    error = np.mean((samples - guess)[known] ** 2) / samples[known].var()
    guess = guess * min(1, (_TRUSTED * usual_error / (error + 1e-12)) ** 0.5)
    return np.where(known, samples, guess + interpolated(samples - guess))


def mirrored_spectrum(samples: Array) -> Array:
    """Of (..., n) followed by its mirror image, so that its two ends do not meet in a step."""
    return np.fft.rfft(np.concatenate([samples, samples[..., ::-1]], -1))


def filtered(spectrum: Array, gains: Array) -> Array:
    return np.fft.irfft(spectrum * gains)[..., : spectrum.shape[-1] - 1]


def without_noise(samples: Array, guess: Array) -> Array:
    """In each octave, only what stands above white noise nearby is kept.

    That is done to the samples less the guess, and to the samples alone, and the two are averaged:
    the first suits a normal window, and the second one that is not.
    """
    frequencies = np.linspace(0, 1, len(samples) + 1)
    octaves = np.arange(max(1, round(np.log2(len(samples) / 4))))[:, None]
    lows = 1 / (1 + (frequencies * 2 ** (octaves + 1)) ** 4)
    gains = -np.diff(lows, axis=0, prepend=1)
    spectra = mirrored_spectrum(np.stack([samples, samples - guess]))
    bands, shares = filtered(spectra[:, None], gains), (gains**2).mean(1, keepdims=True)
    noise = (np.median(abs(bands[0, 0])) / _MEDIAN_OF_NOISE) ** 2 * shares / shares[0]
    reach = np.maximum(3.5 * 1.5**octaves, 2.0**octaves)  # in samples
    power = filtered(mirrored_spectrum(bands**2), np.exp(-((np.pi * frequencies * reach) ** 2) / 2))
    kept = 1 - _MARGIN * noise / np.maximum(power, _MARGIN * noise + 1e-300)
    return (guess + (filtered(spectra, lows[-1]) + (bands * kept).sum(1)).sum(0)) / 2
