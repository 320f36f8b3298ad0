"""What a recording's columns of times show of lost, repeated or misplaced rows."""

from pathlib import Path

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.tasks.signals.text import NumberTable, clock_seconds

_HOUR = 3600  # A clock that passes midnight, or shows no hours, goes back by whole ones.
_SMALLEST_COUNTER = 256


def with_clock(table: NumberTable, column: int) -> NumberTable:
    """A column of times that are written as a clock shows them, in seconds."""
    words = table.words.get(column, {})
    table.values[list(words), column] = list(map(clock_seconds, words.values()))
    return table


def ticks_evenly(times: Array, within: float) -> bool:
    """Whether nearly every change is one step forward, give or take the share `within` of it."""
    changes = np.diff(times)
    changes = changes[np.isfinite(changes) & (changes != 0)]
    if len(changes) < 2 or (usual := np.median(changes)) <= 0:
        return False
    return bool(np.mean(abs(changes / usual - 1) < within) > 0.99)


class TimeCheck:
    """Give it each part of a table in turn. `times` are the first part's, without the missing."""

    def __init__(self, path: Path, column: int, times: Array, is_clock: bool) -> None:
        self._path, self._column, self._is_clock = path, column, is_clock
        steps = np.diff(times)
        self._tick = np.median(steps[steps > 0])
        self._per_row = self._tick * np.mean(steps != 0)  # Rounded times stay for several rows.
        self._time, self._place = np.nan, -1  # The last known, and its row counted from this part.

    def _unwrapped(self, steps: Array) -> Array:
        """A counter starts again at a power of two."""
        if self._is_clock:
            return np.where(steps < 0, steps % _HOUR, steps)
        period = 2 ** np.ceil(np.log2(np.maximum(-steps, _SMALLEST_COUNTER)))
        return np.where(steps < 0, steps + period, steps)

    def check(self, part: NumberTable) -> None:
        part = with_clock(part, self._column) if self._is_clock else part
        known = np.flatnonzero(np.isfinite(part.values[:, self._column]))
        times, places = (
            np.r_[self._time, part.values[known, self._column]],
            np.r_[self._place, known],
        )
        steps, unknown = np.diff(times), np.diff(places) - 1
        longest = 1.75 * self._tick + 1.1 * unknown * self._per_row
        for at in np.flatnonzero(self._unwrapped(steps) > longest)[:1]:
            cause = f"jumps to {times[at + 1]:g}. Give each missing sample a row, with NaN."
            if steps[at] < 0:
                cause = f"goes back to {times[at + 1]:g}. Give each recording a file, in order."
            raise InputError(f"{self._path}, row {part.rows[known[at]]}: the time {cause}")
        self._time, self._place = times[-1], places[-1] - len(part.rows)
