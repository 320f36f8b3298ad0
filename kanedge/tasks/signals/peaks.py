"""Finding a recording's beats by their sharp peaks. It needs no model, and no sample rate."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kanedge.arrays import Array
from kanedge.tasks.signals.restoration import without_gaps
from kanedge.tasks.signals.samples import BLOCK_SAMPLES, Samples
from kanedge.tasks.signals.windows import levelled

BEFORE, AFTER = 0.3, 0.55
"""Of the usual interval, around a peak. In an ECG, this holds the P wave and the T wave."""
LEAST_PEAK = 2.5
"""Standard deviations of a beat, for its peak to serve as a landmark."""
_PERIODS = 32 * 1.25 ** np.arange(30)  # in samples
_STRETCHES, _STRETCH_BEATS, _LEAST_STRETCH = 6, 16, 4096
_LEAST_LIKENESS = 0.7  # the correlation with their median that a quarter of the beats must reach
_NEIGHBOURS = 8


@dataclass(frozen=True)
class Rhythm:
    period: float
    """The usual interval between beats, in samples."""
    polarity: int
    """1 if the tallest peak points up, and -1 if down."""


def _blurred(row: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(row[None], (2 * round(3 * sigma) + 1, 1), sigma)[0]


def _greatest_near(row: Array, reach: float) -> Array:
    return cv2.dilate(row[None], np.ones((1, 2 * round(reach) + 1), np.uint8))[0]


def _bursts(samples: Array, period: float, trial: bool = False) -> Array:
    """The places of most energy in a QRS complex's band, whichever way the complex points.

    In a `trial` of a period that may be far too short, only the tallest in all the samples count.
    """
    step = max(1, int(period / 100))
    row = samples[: len(samples) // step * step].reshape(-1, step) @ np.full(step, 1 / step)
    row = ((row - row.mean()) / (np.ptp(row) or 1)).astype(np.float32)
    period /= step
    band = _blurred(row, 0.008 * period) - _blurred(row, 0.03 * period)
    height = np.sqrt(_blurred(band * band, 0.03 * period))
    # Against its neighbours, because a lead's gain drifts. The floor keeps a pause's noise out.
    size = round(1.5 * period)
    tops = np.maximum.reduceat(height, np.arange(0, len(height), size))
    usual = np.median(sliding_window_view(np.pad(tops, 4, "reflect"), 9), axis=1)
    if trial:
        usual[:] = np.median([part.max() for part in np.array_split(height, 4)])
    least = np.clip(2.5 * np.median(height[::4]), 0.25 * usual, 0.55 * usual)  # More in noise.
    least = np.maximum(least, max(0.08 * np.quantile(tops, 0.75), 1e-6))
    found = np.flatnonzero(height == _greatest_near(height, 0.25 * period))
    # What is much lower than a peak close by is that beat's P or T wave.
    low = height[found] < 0.4 * _greatest_near(height, 0.5 * period)[found]
    found = found[(height[found] > least[found // size]) & ~low]
    return found[np.diff(found, prepend=-period) > 0.25 * period] * step + step // 2


def around(samples: Array, places: Array, before: float, after: float) -> Array:
    """A row for each place. The first and last samples stand for what lies beyond them."""
    offsets = np.arange(-round(before), round(after) + 1)
    return samples.take(places.round().astype(int)[:, None] + offsets, mode="clip")


def summits(rows: Array) -> Array:
    """Where each row is highest, between its samples, by a parabola."""
    at = rows[:, 1:-1].argmax(1) + 1
    left, top, right = (rows[np.arange(len(rows)), at + side] for side in (-1, 0, 1))
    return at + ((left - right) / np.minimum(2 * (left + right - 2 * top), -1e-300)).clip(-0.5, 0.5)


def peaks_in(samples: Array, rhythm: Rhythm) -> Array:
    """For samples with no gap."""
    if len(samples) < rhythm.period or not len(places := _bursts(samples, rhythm.period)):
        return np.empty(0)
    reach, sigma = round(0.07 * rhythm.period), 0.004 * rhythm.period
    rows = rhythm.polarity * around(samples, places, reach, reach)
    rows = cv2.GaussianBlur(rows, (2 * round(3 * sigma) + 1, 1), sigma)
    return (places - reach + summits(rows)).clip(0, len(samples) - 1)


def find_peaks(samples: Samples, rhythm: Rhythm) -> Array:
    """Of a whole recording, in samples and their fractions."""
    margin, found = round(8 * rhythm.period), []
    size = max(BLOCK_SAMPLES, 8 * margin)
    for start in range(0, len(samples), size):
        first = max(0, start - margin)
        peaks = first + peaks_in(without_gaps(samples[first : start + size + margin]), rhythm)
        found.append(peaks[(peaks > start - rhythm.period) & (peaks < start + size)])
    peaks = np.sort(np.concatenate(found))
    return peaks[np.diff(peaks, prepend=-np.inf) > 0.1 * rhythm.period]  # Both sides of a seam.


def relative_intervals(peaks: Array) -> Array:
    """The time since the beat before, as a share of the usual time just then. NaN for the first.

    Intervals are averaged in pairs, so that an early beat and the pause after it cancel.
    """
    intervals = np.diff(peaks)
    if len(intervals) < 3:
        return np.full(len(peaks), np.nan)
    pairs, count = (intervals[:-1] + intervals[1:]) / 2, min(_NEIGHBOURS, len(intervals) - 1)
    usual = np.median(sliding_window_view(pairs, count), axis=1)
    earlier = usual.take(np.arange(len(intervals)) - count - 1, mode="clip")
    return np.r_[np.nan, intervals / earlier]


def likeness(beats: Array, typical: Array) -> Array:
    """The correlation of each with `typical`."""
    beats, typical = beats - beats.mean(-1, keepdims=True), typical - typical.mean()
    return beats @ typical / (np.linalg.norm(beats, axis=-1) * np.linalg.norm(typical) + 1e-300)


def _tried(stretches: list[Array], period: float) -> Rhythm | None:
    """Whether they have beats of about this period."""
    places = [_bursts(stretch, period, trial=True) for stretch in stretches]
    intervals = np.concatenate([np.diff(some) for some in places])
    pairs = (intervals[:-1] + intervals[1:]) / 2 if len(intervals) > 1 else intervals
    usual = float(np.median(pairs)) if len(pairs) else 0
    # At a wrong period, a few stray peaks may make good beats, with the rest between them.
    regular = intervals[(intervals > usual / 2) & (intervals < 1.7 * usual)].sum()
    least = max(0.7 * intervals.sum(), 0.25 * sum(map(len, stretches)))
    if not period / 1.25 < usual < period * 1.25 or regular < least:
        return None

    def beats(found: list[Array]) -> Array:
        each = zip(stretches, found, strict=True)
        return levelled(np.vstack([around(s, p, BEFORE * usual, AFTER * usual) for s, p in each]))

    rough = beats(places)[:, round((BEFORE - 0.07) * usual) : round((BEFORE + 0.07) * usual)]
    rhythm = Rhythm(usual, 1 if np.median(rough.max(1) + rough.min(1)) >= 0 else -1)
    if not len(aligned := beats([peaks_in(stretch, rhythm) for stretch in stretches])):
        return None
    typical = np.median(aligned, axis=0)
    sharp = abs(typical - typical.mean()).max() >= LEAST_PEAK * typical.std()
    alike = np.quantile(likeness(aligned, typical), 0.75) >= _LEAST_LIKENESS
    return rhythm if sharp and alike else None


def find_rhythm(samples: Samples) -> Rhythm | None:
    """None if it has no beats that are alike, with a sharp peak each."""
    periods = _PERIODS[len(samples) >= 1.6 * _PERIODS]
    longest = min(len(samples), int(_STRETCH_BEATS * _PERIODS[-1]))
    count = _STRETCHES if len(samples) > _LEAST_STRETCH else 1
    starts = np.linspace(0, len(samples), count, endpoint=False).astype(int).tolist()
    pieces = [samples[start : start + longest].copy() for start in starts]
    # Every second or third beat is as regular as every beat, so the shortest good period wins.
    for period in periods:
        size = max(_LEAST_STRETCH, int(_STRETCH_BEATS * period))
        apart = pieces[:: -(-size * count // len(samples))]  # So that no beat counts twice.
        stretches = [without_gaps(piece[:size]) for piece in apart if len(piece) >= period]
        if rhythm := _tried(stretches, period):
            return rhythm
    return None
