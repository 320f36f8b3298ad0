"""Timing several calls so that whatever else the machine does falls on all of them alike."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TypeVar

import numpy as np

Name = TypeVar("Name", bound=Hashable)
Item = TypeVar("Item")


def in_turn(
    calls: Mapping[Name, Callable[[], object]],
    rounds: int,
    repeats: int = 1,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[Name, float]:
    """Median milliseconds. In each round, each call runs `repeats` times in a row."""
    times: dict[Name, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            for _ in range(repeats):
                start = clock()
                call()
                times[name].append(1000 * (clock() - start))
    return {name: float(np.median(values)) for name, values in times.items()}


def on_next(call: Callable[[Item], object], items: Iterator[Item]) -> object:
    return call(next(items))
