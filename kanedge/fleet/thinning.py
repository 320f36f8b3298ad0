"""Which frames of a live stream to record, so that a parked robot does not outvote a row."""

import math

from kanedge.io.position import Position

_PARKED = 30  # A robot that stands still records this many times less often than `every_s`.


class FrameThinner:
    """Every `every_m` metres where the position is known, and otherwise every `every_s` seconds."""

    def __init__(self, every_m: float, every_s: float) -> None:
        self._every_m, self._every_s = every_m, every_s
        self._time, self._was_usable = -math.inf, True
        self._position: Position | None = None

    def keeps(self, seconds: float, position: Position | None, usable: bool) -> bool:
        waited = seconds - self._time
        if position and self._position and self._every_m:
            moved = position.metres_to(self._position) >= self._every_m
            due = moved or waited >= _PARKED * self._every_s > 0
        else:
            due = waited >= self._every_s
        if due:
            self._time, self._position = seconds, position
        # A blurred frame must not use up its place.
        elif self._was_usable or not usable:
            return False
        self._was_usable = usable
        return True
