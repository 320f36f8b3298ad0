"""The live rate and delay over the last few seconds."""

import time
from collections import deque

import numpy as np

_RECENT_S = 5


class LatencyMeter:
    def __init__(self) -> None:
        self._timings: deque[tuple[float, float]] = deque(maxlen=300)

    def note(self, arrived: float) -> None:
        """A frame has just been examined."""
        self._timings.append((arrived, time.monotonic() - arrived))

    def figures(self) -> dict[str, float]:
        now = time.monotonic()
        recent = np.array([pair for pair in self._timings.copy() if now - pair[0] < _RECENT_S])
        span = recent[-1, 0] - recent[0, 0] if len(recent) else 0
        return {
            "live_fps": round(float((len(recent) - 1) / span), 1) if span else 0.0,
            "live_p99_ms": round(float(np.percentile(recent[:, 1], 99)) * 1000, 1) if span else 0.0,
        }
