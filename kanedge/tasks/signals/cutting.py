"""Cutting a recording as a model's own windows were cut, and refusing one that it does not fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.tasks.signals.beats import PeakToPeak, around_peaks
from kanedge.tasks.signals.errors import WindowError
from kanedge.tasks.signals.peaks import (
    LEAST_PEAK,
    Rhythm,
    around,
    find_peaks,
    find_rhythm,
    likeness,
    summits,
)
from kanedge.tasks.signals.restoration import without_gaps
from kanedge.tasks.signals.samples import Samples, blocks
from kanedge.tasks.signals.spec import BeatCut, SignalSpec
from kanedge.tasks.signals.windows import (
    MOST_MISSING,
    Span,
    levelled,
    resampled,
    sliding,
    window_at,
)

if TYPE_CHECKING:
    from kanedge.tasks.signals.predictor import SignalPredictor, SignalResult

_SAMPLED = 120  # beats, by which the ways to cut are compared
_LEAST_NORMAL = 0.4  # the share of those, among the ones on time, that must be normal
_SPANS = np.geomspace(0.3, 2.5, 200)  # times the usual interval
_EDGE = 0.1  # of a beat. One whose peak is this near its end was not cut around that.
_OWN_RATE = 0.8  # Another sample rate must score so much lower to be believed.


def _sampled(items: Array) -> Array:
    """At random, since an even step could meet every early beat of a repeating pattern."""
    return items[np.sort(np.random.default_rng(0).permutation(len(items))[:_SAMPLED])]


def require_rhythm(samples: Samples) -> Rhythm:
    if rhythm := find_rhythm(samples):
        return rhythm
    missing, levels = 0, set[float]()
    for _, block in blocks(samples):
        known = block[np.isfinite(block)]
        missing += len(block) - len(known)
        levels |= {known.min(), known.max()} if len(known) else set()
    if missing > MOST_MISSING * len(samples):
        raise InputError("more than half of its samples are missing")
    if len(levels) == 1:
        raise InputError("the signal is flat. Check the lead.")
    raise InputError(
        f"no beats like each other, with a sharp peak each, were found in its {len(samples)} "
        "samples, and the model learned from beats. Check the lead."
    )


def at_rate(spec: SignalSpec, cut: BeatCut, rate_hz: int | None) -> BeatCut:
    """A window of the same duration. A rate that is not known is taken to be the same."""
    scale = rate_hz / spec.rate_hz if rate_hz and spec.rate_hz else 1
    return cut.model_copy(update={"samples": cut.samples * scale})


@dataclass(frozen=True)
class _Way:
    scores: Array
    """Of sampled beats, where 1 is the threshold."""
    spans: Callable[[], Iterator[Span]]
    weight: float = 1.0

    @property
    def misfit(self) -> float:
        if not len(scores := self.scores[np.isfinite(self.scores)]):
            return np.inf
        return float(np.quantile(scores, _LEAST_NORMAL))


class Cutter:
    def __init__(self, model: "SignalPredictor", samples: Samples, rate_hz: int | None) -> None:
        self._model, self._samples, self._rate_hz = model, samples, rate_hz
        # Choosing a cut scores it, and the score is asked for again soon after.
        self.result = lru_cache(32)(self._result)

    def _result(self, span: Span) -> "SignalResult":
        window = window_at(self._samples, span, self._model.spec)
        return self._model.predict(window, span.interval)

    def _score(self, span: Span) -> float:
        try:
            return self.result(span).score / self._model.normal.threshold
        except WindowError:
            return np.inf

    def _own_cut(self, typical: Array) -> BeatCut:
        """A model of ready-cut beats does not say how they were cut, but its typical one shows."""
        if stored := self._model.spec.cut:
            return at_rate(self._model.spec, stored, self._rate_hz)
        if abs(typical).max() < LEAST_PEAK * typical.std():
            raise InputError(
                "this model learned from aligned beats that have no sharp peak to find them by. "
                "Give it a beat in each row, or train on recordings."
            )
        polarity = 1 if typical.max() >= -typical.min() else -1
        peak = float(summits(polarity * typical[None])[0]) / (len(typical) - 1)
        return BeatCut(samples=len(typical), peak=peak, polarity=polarity)

    def _likeliest_size(self, typical: Array, cut: BeatCut, peaks: Array, period: float) -> float:
        """In samples: the window in which the recording's median beat is most like the model's."""
        reach, rows = int(_SPANS[-1] * period) + 2, []
        for peak in _sampled(peaks).round().astype(int).tolist():
            start = max(0, peak - reach)
            near = without_gaps(self._samples[start : peak + reach + 1])
            rows.append(around(near, np.array([peak - start]), reach, reach)[0])
        median, windows = np.median(levelled(np.array(rows)), axis=0), []
        for size in (sizes := (_SPANS * period).round().astype(int).tolist()):
            start = round(exact := reach - cut.peak * (size - 1))
            windows.append(resampled(median[start : start + size], len(typical), exact - start))
        return sizes[int(likeness(np.array(windows), typical).argmax())]

    def _around(self, cut: BeatCut, peaks: Array, period: float, weight: float = 1.0) -> _Way:
        def spans(some: Array = peaks) -> Iterator[Span]:
            return around_peaks(some, cut, len(self._samples), period)

        on_time = peaks[np.diff(peaks, prepend=-np.inf) > cut.earliest * period]
        tried = (replace(s, interval=None) for s in spans(_sampled(on_time)) if not s.error)
        return _Way(np.array(list(map(self._score, tried))), spans, weight)

    def _stretched(self, typical: Array, cut: BeatCut, peaks: Array, period: float) -> _Way:
        cutter = PeakToPeak(typical, cut.peak, self._score, self._samples)
        cuts = cutter.cuts(peaks, period)
        pairs = (cuts[at : at + 2].tolist() for at in _sampled(np.arange(len(cuts) - 1)))
        scores = [cutter.best(first, last)[0] for first, last in pairs if last - first < 2 * period]
        return _Way(np.array(scores), lambda: cutter.spans(peaks, period), _OWN_RATE)

    def _ways(self) -> Iterator[_Way]:
        spec, period = self._model.spec, require_rhythm(self._samples).period
        typical = self._model.decode(np.array(self._model.normal.latent_mean))
        cut = self._own_cut(typical := typical - typical.mean())
        peaks = find_peaks(self._samples, Rhythm(period, cut.polarity))
        if not spec.cut:
            yield self._stretched(typical, cut, peaks, period)
            if not _EDGE < cut.peak < 1 - _EDGE:
                return
        yield self._around(cut, peaks, period, _OWN_RATE)
        if len(peaks) and not (spec.cut and spec.rate_hz and self._rate_hz):
            size = self._likeliest_size(typical, cut, peaks, period)
            for scale in (0.96, 1, 1.04):
                yield self._around(cut.model_copy(update={"samples": size * scale}), peaks, period)

    def _beats(self) -> Iterator[Span]:
        best = min(self._ways(), key=lambda way: way.misfit * way.weight)
        if best.misfit == np.inf:
            raise InputError("no whole beat was found in it")
        if best.misfit > 1:
            flagged = np.mean(best.scores[np.isfinite(best.scores)] > 1)
            raise InputError(
                f"the model does not fit it: {flagged:.0%} of its beats would be flagged, so it "
                "has few or no beats like the model's. It is from another lead, polarity, device "
                "or person, or abnormal throughout. Train on a normal recording like it."
            )
        return best.spans()

    def spans(self) -> Iterator[Span]:
        """The recording may have gaps. Part of a beat at either end is left out."""
        spec, count, rate_hz = self._model.spec, len(self._samples), self._rate_hz
        if not spec.aligned and spec.rate_hz and rate_hz and rate_hz != spec.rate_hz:
            raise InputError(
                f"it is at {rate_hz} Hz. Resample it to the model's {spec.rate_hz} Hz."
            )
        if count == spec.length:
            return iter([Span(0, count)])
        if count < spec.length * (2 if spec.aligned else 1):
            raise InputError(
                f"wrong length: it has {count} samples. A window has {spec.length}, and that is "
                "too few for a recording."
            )
        return self._beats() if spec.aligned else sliding(count, spec.length)
