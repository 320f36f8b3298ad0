"""An autoencoder's tasks over a recording of any length."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.tasks.signals.predictor import SignalPredictor, SignalResult
from kanedge.tasks.signals.restoration import bridged, interpolated, without_noise
from kanedge.tasks.signals.windows import SLIVER, Span, cut, resampled

Task = Literal["reconstruct", "denoise", "fill"]


def _require_whole(samples: Array, span: Span) -> None:
    if not (known := np.isfinite(samples[span.start : span.end])).all():
        raise InputError(f"sample {span.start + known.argmin() + 1} is missing, NaN or infinite")


def scan(
    predictor: SignalPredictor, samples: Array, rate_hz: int | None = None
) -> Iterator[tuple[Span, SignalResult | None]]:
    """Each window in turn. One that cannot be judged has a `fault`, and no result."""
    samples = np.asarray(samples, np.float64)
    for span in cut(predictor, samples, rate_hz):
        try:
            _require_whole(samples, span)  # First, or a long gap would be called a pause.
            if span.fault:
                raise InputError(span.fault)
            window = resampled(samples[span.start : span.end], predictor.spec.length)
            result = predictor.predict(window)
        except InputError as error:
            yield replace(span, fault=str(error)), None
        else:
            yield span, result


def _mended(predictor: SignalPredictor, task: Task, samples: Array, span: Span) -> Array:
    window = samples[span.start : span.end]
    if task == "fill" and np.isfinite(window).all():
        return window
    if span.fault or task != "fill":
        _require_whole(samples, span)
    if span.fault:
        raise InputError(span.fault)
    guess = resampled(predictor.expected(resampled(window, predictor.spec.length)), len(window))
    if task == "fill":
        return bridged(window, guess, predictor.normal.usual_error)
    return without_noise(window, guess) if task == "denoise" else guess


def mend(
    predictor: SignalPredictor, task: Task, samples: Array, rate_hz: int | None = None
) -> tuple[Array, list[Span]]:
    """The recording after the task, and the spans where it failed. Those stay as they were."""
    samples = np.asarray(samples, np.float64)
    total, weight = np.zeros((2, len(samples)))
    failed, slivers, end = [], [], None
    for span in cut(predictor, samples, rate_hz):
        size = span.end - span.start
        try:
            window = _mended(predictor, task, samples, span)
        except InputError as error:
            failed.append(replace(span, fault=str(error)))
            continue
        fade = np.bartlett(size + 2)[1:-1]
        total[span.start : span.end] += fade * window
        weight[span.start : span.end] += fade
        if end is not None and 0 < span.start - end <= 3 * SLIVER * size:
            slivers.append(slice(end, span.start))
        end = span.end
    change = (weight > 0) & ~(np.isfinite(samples) & (task == "fill"))
    done = np.divide(total, weight, out=samples.copy(), where=change)
    if task == "fill":
        lines = interpolated(done) if slivers else done
        for sliver in slivers:
            done[sliver] = lines[sliver]
        if not failed and len(left := np.flatnonzero(~np.isfinite(done))):
            fault = f"{len(left)} missing samples lie in no whole beat"
            failed.append(Span(int(left[0]), int(left[-1]) + 1, fault))
    return done, failed
