"""A window's place in a recording, and its samples as the network takes them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np

from kanedge.arrays import Array
from kanedge.tasks.signals.errors import MissingSamples, WindowError
from kanedge.tasks.signals.samples import Samples, first_missing
from kanedge.tasks.signals.spec import SignalSpec

MOST_MISSING = 0.5  # of a window


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    """In samples from 0, the end excluded."""
    error: WindowError | None = None
    peak: int | None = None
    """The sample of a beat's R peak, where it was cut around that."""
    interval: float | None = None
    """The time since the peak before, as a share of the usual time just then."""
    shift: float = 0.0
    """The fraction of a sample by which the window really lies later."""

    @property
    def fault(self) -> str | None:
        """Why this window has no result, in words."""
        return str(self.error) if self.error else None


@lru_cache(256)
def _places(count: int, length: int) -> tuple[Array, Array, Array]:
    width = round(count / length) // 2 * 2 + 1
    return np.linspace(0, count - 1, length), np.arange(float(count)), np.full(width, 1 / width)


def resampled(samples: Array, length: int, shift: float = 0.0) -> Array:
    """First and last samples stay in place. Where many fall on one, they are averaged."""
    if length == len(samples) and not shift:
        return samples
    wanted, given, box = _places(len(samples), length)
    if side := len(box) // 2:
        padded = np.concatenate([samples[:1].repeat(side), samples, samples[-1:].repeat(side)])
        samples = np.convolve(padded, box, "valid")
    return np.interp(wanted + shift, given, samples)


@lru_cache(8)
def _line_through_ends(length: int) -> tuple[Array, Array]:
    """Weights that give the mean of each end's eighth, and each mean's share in every sample."""
    part = max(1, length // 8)
    means, along = np.zeros((length, 2)), (np.arange(length) - (part - 1) / 2) / (length - part)
    means[:part, 0] = means[-part:, 1] = 1 / part
    return means, np.array([1 - along, along])


def levelled(beats: Array) -> Array:
    """(..., L) without the baseline's offset and slope, which breathing and movement sway."""
    means, shares = _line_through_ends(beats.shape[-1])
    return beats - beats @ means @ shares


def require_usable(samples: Samples, span: Span) -> None:
    """Gaps come first, or a long one would be called a pause."""
    if (missing := first_missing(samples, span.start, span.end)) is not None:
        raise MissingSamples(f"sample {missing + 1} is missing, NaN or infinite")
    if span.error:
        raise span.error


def window_at(samples: Samples, span: Span, spec: SignalSpec) -> Array:
    """Training, scoring and `eval` all take a recording's windows from here."""
    require_usable(samples, span)
    window = resampled(samples[span.start : span.end], spec.length, span.shift)
    return levelled(window) if spec.cut else window


def sliding(count: int, length: int) -> Iterator[Span]:
    """Each overlaps the next by half, and the last ends where the recording does."""
    starts = chain(range(0, count - length, length // 2), [count - length])
    return (Span(start, start + length) for start in starts)
