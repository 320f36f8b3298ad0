"""Counts of a camera's frames, and what they say of its health."""

import time
from collections import deque

from kanedge.fleet.messages import Values

OK, WARN, ERROR = 0, 1, 2
Finding = tuple[int, str]
_RECENT_SECONDS = 5


class CameraMeter:
    def __init__(self) -> None:
        self._frames = self._bad_frames = 0
        self._recent: deque[tuple[float, float]] = deque(maxlen=300)
        self._last_bad: tuple[float, str] | None = None
        self._has_position = False

    def count(self, start: float, has_position: bool) -> None:
        """A frame that was begun at `start`, by the monotonic clock, is done."""
        self._frames += 1
        self._has_position = has_position
        self._recent.append((start, time.monotonic() - start))

    def count_bad(self, cause: str) -> None:
        self._bad_frames += 1
        self._last_bad = time.monotonic(), cause

    def _lately(self) -> list[tuple[float, float]]:
        now = time.monotonic()
        return [pair for pair in self._recent.copy() if now - pair[0] < _RECENT_SECONDS]

    def findings(self, enabled: bool) -> list[Finding]:
        found = []
        if self._last_bad and time.monotonic() - self._last_bad[0] < _RECENT_SECONDS:
            found.append((WARN, f"dropped a frame: {self._last_bad[1]}"))
        if enabled and not self._lately():
            found.append((WARN, "no frames are arriving"))
        elif enabled and not self._has_position:
            found.append((OK, "inspecting with no position, so results will not be on a map"))
        return found

    @staticmethod
    def values(*meters: "CameraMeter") -> Values:
        """Of these cameras together."""
        each = [meter._lately() for meter in meters]
        spans = [(len(some) - 1, some[-1][0] - some[0][0]) for some in each if some]
        seconds = [taken for some in each for _, taken in some]
        return {
            "frames": sum(meter._frames for meter in meters),
            "has_position": all(meter._has_position for meter in meters),
            "bad_frames": sum(meter._bad_frames for meter in meters),
            "fps": round(sum((count / span for count, span in spans if span), 0.0), 1),
            "inspect_ms": round(1000 * sum(seconds) / max(1, len(seconds)), 1),
        }
