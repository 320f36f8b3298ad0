"""Timing calls in turns, so that a change of clock or load falls on all of them alike."""

from collections.abc import Callable, Mapping
from time import perf_counter
from typing import TypeVar

K = TypeVar("K")


def latencies(call: Callable[[], object], seconds: float) -> list[float]:
    """Milliseconds for each call, over about `seconds`. There is at least one."""
    call()  # Whatever ran before this has emptied the caches.
    times: list[float] = []
    end = perf_counter() + seconds
    while (start := perf_counter()) < end or not times:
        call()
        times.append(1000 * (perf_counter() - start))
    return times


def in_turns(
    calls: Mapping[K, Callable[[], object]],
    rounds: int,
    seconds: float,
    after_turn: Callable[[K], object] = lambda key: None,
) -> dict[K, list[float]]:
    """The `latencies` of each call, over `rounds` turns of `seconds`.

    A round that is not counted comes first, because an idle GPU takes a while to raise its clock.
    """
    times: dict[K, list[float]] = {key: [] for key in calls}
    for call in calls.values():
        latencies(call, seconds)
    for key in [*calls] * rounds:
        times[key] += latencies(calls[key], seconds)
        after_turn(key)
    return times
