"""A limit on what a radio link may carry."""

import time
from collections.abc import Callable

_HEADERS = 80  # bytes of MQTT and TCP per message


class Budget:
    """Megabytes an hour, or no limit at 0. Up to an hour's worth is saved up."""

    def __init__(self, mb_per_hour: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate, self._clock = mb_per_hour * 1e6 / 3600, clock
        # Only a minute's worth at first, so that restarts cannot multiply the allowance.
        self._bytes, self._then = 60 * self._rate, clock()

    def allows(self, optional: bool = False, size: int = 0) -> bool:
        """What is optional must leave half a minute's worth, after its `size`, for what is not."""
        now = self._clock()
        self._bytes = min(3600 * self._rate, self._bytes + (now - self._then) * self._rate)
        self._then = now
        return not self._rate or self._bytes > (30 * self._rate + size if optional else 0)

    def spend(self, topic: str, payload: bytes) -> None:
        self._bytes -= len(topic) + len(payload) + _HEADERS
