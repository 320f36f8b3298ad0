"""Two ways to cut a recording into beats: a window around each peak, or from peak to peak."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from kanedge.arrays import Array
from kanedge.tasks.signals.errors import NoBeat
from kanedge.tasks.signals.peaks import AFTER, BEFORE, Rhythm, relative_intervals
from kanedge.tasks.signals.restoration import without_gaps
from kanedge.tasks.signals.samples import Samples
from kanedge.tasks.signals.spec import BeatCut
from kanedge.tasks.signals.windows import Span

_LONGEST = 1.7  # times the usual interval, beyond which a beat is missing
_SLIVER = 0.04  # of a beat. Each is cut for itself, so this much may lie between two.
_REACH, _TRIED = 0.1, 2
"""How far each cut may move, as a share of a beat, and how many pairs of cuts the network tries."""
_MOST_MOVES, _MOST_COMPARED = 14, 140  # cuts tried on each side, and samples that are compared


def cut_for(rhythm: Rhythm) -> BeatCut:
    """How a new model cuts recordings like this one."""
    share = BEFORE + AFTER
    return BeatCut(samples=share * rhythm.period, peak=BEFORE / share, polarity=rhythm.polarity)


def _pause(start: float, end: float, beats: float) -> Span:
    cause = f"no beat was found for {beats:.1f} times the usual interval: a pause, or a loose lead"
    return Span(max(0, round(start)), round(end), NoBeat(cause))


def around_peaks(peaks: Array, cut: BeatCut, count: int, period: float) -> Iterator[Span]:
    """Windows of one duration, in a recording of `count` samples, and the pauses between them."""
    size, intervals = round(cut.samples), relative_intervals(peaks)
    last, covered = 0.0, 0
    for peak, interval in zip(map(float, peaks), map(float, intervals), strict=True):
        exact, timed = peak - cut.peak * (size - 1), not np.isnan(interval)
        start, waited = round(exact), interval if timed else (peak - last) / period
        if waited > _LONGEST:
            yield _pause(covered, start, waited) if covered < start else _pause(last, peak, waited)
        if 0 <= start <= count - size:
            yield Span(
                start, start + size, None, round(peak), interval if timed else None, exact - start
            )
        last, covered = peak, start + size
    usual = float(np.median(np.diff(peaks[-9:]))) if len(peaks) > 1 else period
    if (waited := (count - last) / usual) > _LONGEST:
        yield _pause(covered if covered < count else last, count, waited)


class PeakToPeak:
    """Whole cycles of any duration, as in sets whose beats were all stretched to one length."""

    def __init__(
        self, typical: Array, lead: float, score: Callable[[Span], float], samples: Samples
    ) -> None:
        """`lead` is the peak's place in a beat, from 0 to 1. `score` is 1 at the threshold."""
        self._lead, self._score, self._samples = lead, score, samples
        length = min(len(typical), _MOST_COMPARED)
        reach = min(_MOST_MOVES, int(_REACH * length))
        # A beat and its margins are put on one grid, where each pair of cuts is a fixed template.
        self._grid = np.arange(-reach, length + reach) / length
        moves = np.arange(-reach, reach + 1) / length
        self._starts, self._ends = (grid.ravel() for grid in np.meshgrid(moves, 1 + moves))
        along = (self._grid - self._starts[:, None]) / (self._ends - self._starts - 1 / length)[
            :, None
        ]
        inside = (along > -1e-9) & (along < 1 + 1e-9)
        templates = np.interp(along, np.linspace(0, 1, len(typical)), typical)
        templates = (templates - templates.mean(1, where=inside, keepdims=True)) * inside
        templates /= np.linalg.norm(templates, axis=1, keepdims=True)
        self._templates = templates.astype(np.float32)
        self._first, self._sizes = inside.argmax(1), inside.sum(1)
        self._last = self._first + self._sizes

    def _likeness(self, first: float, size: float) -> Array:
        """Of each pair of cuts: the correlation of what lies between them with the typical beat."""
        count, places = len(self._samples), first + self._grid * size
        start = max(0, int(places[0]))
        region = without_gaps(self._samples[start : int(places[-1]) + 2])
        row = np.interp(places, np.arange(start, start + len(region)), region)
        row = (row - row.mean()) / (np.ptp(row) or 1)
        sums = np.zeros((2, len(row) + 1))
        np.cumsum([row, row * row], axis=1, out=sums[:, 1:])
        total, squares = sums.take(self._last, 1) - sums.take(self._first, 1)
        spread = np.sqrt(np.maximum(squares - total * total / self._sizes, 1e-12))
        alike = self._templates @ row.astype(np.float32) / spread
        if places[0] < 0 or places[-1] > count:
            slack = 0.5 + size / len(row) / 2
            starts, ends = first + self._starts * size, first + self._ends * size
            alike[(starts < -slack) | (ends > count + slack)] = -2
        return alike

    def best(self, first: float, last: float) -> tuple[float, Span]:
        """The nearby cuts that suit it best, so that a bad cut is not taken for a bad beat."""
        size, tried = last - first, dict[Span, float]()
        alike = self._likeness(first, size)
        for _ in range(_TRIED):
            alike[at := alike.argmax()] = -3
            start, end = (
                round(first + size * float(cuts[at])) for cuts in (self._starts, self._ends)
            )
            if (span := Span(max(0, start), min(end, len(self._samples)))) not in tried:
                tried[span] = self._score(span)
            if tried[span] <= 1:
                break
        return min(((score, span) for span, score in tried.items()), key=lambda pair: pair[0])

    def cuts(self, peaks: Array, period: float) -> Array:
        """Where beats begin, to within a few samples."""
        count, cuts = len(self._samples), peaks - self._lead * period
        cuts = cuts[cuts > -0.02 * period]
        if not len(cuts):
            return cuts
        left = (count - cuts[-1]) / period
        # It may have been cut where a beat ends, or begin or end with a pause.
        ends = [count] * bool(abs(left - 1) <= 0.02 or left > _LONGEST)
        return np.r_[[0] * bool(cuts[0] > _LONGEST * period), cuts, ends]

    def spans(self, peaks: Array, period: float) -> Iterator[Span]:
        found = (
            (np.inf, _pause(first, last, (last - first) / period))
            if last - first > _LONGEST * period
            else self.best(first, last)
            for first, last in pairwise(map(float, self.cuts(peaks, period)))
        )
        score, span = next(found)
        for next_score, following in found:
            # A beat's best cuts may leave its fault out, so the worse beat takes what is between.
            # What is long enough to hold a wave goes to the first, which it has cut short.
            if (between := (following.start - span.end) / period) > _SLIVER:
                if score > next_score or between > 2 * _SLIVER:
                    span = replace(span, end=following.start)
                else:
                    following = replace(following, start=span.end)
            yield span
            score, span = next_score, following
        yield span
