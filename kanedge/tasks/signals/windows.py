"""Cutting a recording into windows: sliding ones, or beats cut as the model's own were."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import cv2
import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.tasks.signals.errors import NoBeat, WindowError
from kanedge.tasks.signals.restoration import interpolated

if TYPE_CHECKING:
    from kanedge.tasks.signals.predictor import SignalPredictor

MOST_MISSING = 0.5  # of a window
SLIVER = 0.04  # of a beat. Each is cut for itself, so this much may lie between two.
_LEAST_PEAK = 2.5  # standard deviations, for a typical beat's peak to serve as a landmark
_PERIODS = 1.3 ** np.arange(-4, 17)  # times a window's length
_STRETCHES, _STRETCH_BEATS = 4, 12
_LEAST_LIKENESS = 0.6  # the correlation with the typical beat that a quarter of beats must reach
_SHORTEST, _LONGEST = 0.35, 1.7  # times the usual beat
_REACH, _TRIED = 0.1, 6
"""How far each cut may move, as a share of a beat, and how many pairs of cuts the network tries."""


@dataclass(frozen=True)
class Span:
    start: int
    end: int
    """In samples from 0, the end excluded."""
    error: WindowError | None = None

    @property
    def fault(self) -> str | None:
        """Why this window has no result, in words."""
        return str(self.error) if self.error else None


_Scored = tuple[float, Span]


def resampled(samples: Array, length: int) -> Array:
    """First and last samples stay in place. Where many fall on one, they are averaged."""
    if length == len(samples):
        return samples
    if (width := round(len(samples) / length) // 2 * 2 + 1) > 1:
        samples = np.convolve(np.pad(samples, width // 2, "edge"), np.ones(width) / width, "valid")
    return np.interp(np.linspace(0, len(samples) - 1, length), np.arange(len(samples)), samples)


def sliding(count: int, length: int) -> list[Span]:
    """Each overlaps the next by half, and the last ends where the recording does."""
    starts = [*range(0, count - length, length // 2), count - length]
    return [Span(start, start + length) for start in starts]


def _likeness(beats: Array, typical: Array) -> Array:
    centred = beats - beats.mean(-1, keepdims=True)
    return centred @ typical / (np.linalg.norm(centred, axis=-1) + 1e-300)


class _BeatDetector:
    """The typical beat's tallest peak is its landmark. No sample rate is assumed."""

    def __init__(self, predictor: "SignalPredictor") -> None:
        self._predictor, self._length = predictor, predictor.spec.length
        typical = predictor.decode(np.array(predictor.normal.latent_mean))
        typical -= typical.mean()
        peak = int(abs(typical).argmax())
        if abs(typical[peak]) < _LEAST_PEAK * typical.std():
            raise InputError(
                "this model learned from aligned beats that have no sharp peak to find them by. "
                "Give it a beat in each row, or train on recordings."
            )
        self._typical = typical / np.linalg.norm(typical)
        self._sign, self._lead = np.sign(typical[peak]), peak / self._length

    def _cuts(self, samples: Array, period: float) -> Array:
        """Where beats of about this length begin, to within a few samples."""
        length, count = self._length, round(len(samples) * self._length / period)
        if count < length:
            return np.empty(0)
        row = self._sign * resampled(samples, count)[None]
        height = row - cv2.blur(row, (length // 3, 1))
        tallest = cv2.dilate(height, np.ones((1, int(2 * _SHORTEST * length) | 1), np.uint8))
        peaks = np.flatnonzero((height == tallest) & (height > 1e-9 * abs(row).max()))
        if not len(peaks):
            return np.empty(0)
        # Against its neighbours, because a lead's gain drifts.
        heights = height[0, peaks]
        near = np.lib.stride_tricks.sliding_window_view(np.pad(heights, 8, "reflect"), 17)
        peaks = peaks[heights > 0.35 * np.quantile(near, 0.75, axis=1)]
        peaks = peaks[np.diff(peaks, prepend=-length) > _SHORTEST * length]
        usual = np.median(np.diff(peaks)) if len(peaks) > 1 else length
        return (peaks - self._lead * usual) * (len(samples) - 1) / (count - 1)

    def _fit(self, samples: Array, period: float) -> tuple[float, float]:
        """How like the typical one the beats of about this length are, and their usual length."""
        size = min(len(samples), int(_STRETCH_BEATS * period))
        likeness, lengths = [], []
        for start in {*np.linspace(0, len(samples) - size, _STRETCHES).astype(int).tolist()}:
            stretch = samples[start : start + size]
            for first, last in pairwise(self._cuts(stretch, period).clip(0).round().astype(int)):
                if last - first > self._length // 8:
                    beat = resampled(stretch[first:last], self._length)
                    likeness.append(float(_likeness(beat, self._typical)))
                    lengths.append(last - first)
        usual = float(np.median(lengths)) if len(lengths) > 1 else 0
        # At a wrong length, a few stray peaks may make good beats, with the rest between them.
        regular = sum(n for n in lengths if usual / _LONGEST < n < usual * _LONGEST)
        if not period / 1.3 < usual < period * 1.3 or regular < 0.7 * sum(lengths):
            return -1, period
        return float(np.quantile(likeness, 0.75)), usual

    def _score(self, samples: Array, span: Span) -> float:
        with suppress(InputError):
            beat = resampled(samples[span.start : span.end], self._length)
            return self._predictor.predict(beat).score
        return np.inf

    def _aligned(self, samples: Array, first: float, last: float, period: float) -> _Scored:
        """The nearby cuts that suit it best, so that a bad cut is not taken for a bad beat."""
        moves = np.arange(-int(_REACH * self._length), int(_REACH * self._length) + 1)
        starts, ends = (
            np.unique((round(cut) + moves * period / self._length).round().clip(0, len(samples)))
            for cut in (first, last)
        )
        starts, ends = (grid.ravel() for grid in np.meshgrid(starts, ends))
        places = np.linspace(starts, ends - 1, self._length, axis=1).round().astype(int)
        best = np.argsort(-_likeness(samples[places], self._typical))[:_TRIED]
        spans = [Span(int(starts[at]), int(ends[at])) for at in best]
        return min(((self._score(samples, s), s) for s in spans), key=lambda pair: pair[0])

    def spans(self, samples: Array) -> Iterator[Span]:
        likeness, period = max(self._fit(samples, p) for p in _PERIODS * self._length)
        if likeness < _LEAST_LIKENESS:
            raise InputError(
                f"no beats like the model's were found in its {len(samples)} samples. The model "
                "learned from aligned beats: check the lead and its polarity, or give a beat of "
                f"{self._length} samples in each row."
            )
        cuts = [cut for cut in self._cuts(samples, period) if cut > -0.02 * period]
        if len(cuts) < 2:
            raise InputError("no whole beat was found in it")
        if abs(len(samples) - cuts[-1] - period) <= 0.02 * period:
            cuts.append(len(samples))  # It was cut where a beat ends.
        if cuts[0] > _LONGEST * period:
            cuts.insert(0, 0)
        if len(samples) - cuts[-1] > _LONGEST * period:
            cuts.append(len(samples))
        spans = self._between(samples, cuts, period)
        score, span = next(spans)
        for next_score, following in spans:
            # A beat's best cuts may leave its fault out, so the worse beat takes what is between.
            # What is long enough to hold a wave goes to the first, which it has cut short.
            if (between := (following.start - span.end) / period) > SLIVER:
                if score > next_score or between > 2 * SLIVER:
                    span = replace(span, end=following.start)
                else:
                    following = replace(following, start=span.end)
            yield span
            score, span = next_score, following
        yield span

    def _between(self, samples: Array, cuts: list[float], period: float) -> Iterator[_Scored]:
        for first, last in pairwise(cuts):
            if last - first > _LONGEST * period:
                fault = (
                    f"no beat was found for {(last - first) / period:.1f} times the usual interval"
                )
                fault += ": a pause, or a loose lead"
                yield np.inf, Span(max(0, round(first)), round(last), NoBeat(fault))
            else:
                yield self._aligned(samples, first, last, period)


def cut(predictor: "SignalPredictor", samples: Array, rate_hz: int | None = None) -> Iterator[Span]:
    """The windows of a recording, which may have gaps. Part of a beat at either end is left out."""
    spec, count = predictor.spec, len(samples)
    if spec.rate_hz and rate_hz and rate_hz != spec.rate_hz:
        raise InputError(f"it is at {rate_hz} Hz. Resample it to the model's {spec.rate_hz} Hz.")
    if count == spec.length:
        return iter([Span(0, count)])
    if count < spec.length * (2 if spec.aligned else 1):
        raise InputError(
            f"wrong length: it has {count} samples. A window has {spec.length}, and that is too "
            "few for a recording."
        )
    if not spec.aligned:
        return iter(sliding(count, spec.length))
    if np.isfinite(samples).mean() < 1 - MOST_MISSING:
        raise InputError("more than half of its samples are missing")
    if not np.ptp(whole := interpolated(samples)):
        raise InputError("the signal is flat. Check the lead.")
    return _BeatDetector(predictor).spans(whole)
