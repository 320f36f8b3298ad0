"""Where a frame was taken."""

import math
import secrets
from collections import deque
from typing import Annotated

from pydantic import Field, model_validator

from kanedge.runtime.spec import Record

METRES_PER_DEGREE = 111_320.0
STALE_SECONDS = 2.0
_Metres = Annotated[float, Field(ge=-1e8, le=1e8)]


class Position(Record):
    """WGS 84 degrees, or else metres from an odometry origin."""

    lat: Annotated[float, Field(ge=-90, le=90)] | None = None
    lon: Annotated[float, Field(ge=-180, le=180)] | None = None
    x: _Metres | None = None
    y: _Metres | None = None
    origin: Annotated[str, Field(max_length=64)] | None = None
    """Names one run of odometry. Each start of a robot counts from a new place."""
    age_s: float = Field(default=0.0, ge=0)
    """Between the fix and the frame."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> "Position":
        given = tuple(v is not None for v in (self.lat, self.lon, self.x, self.y, self.origin))
        if given not in ((True, True, False, False, False), (False, False, True, True, True)):
            raise ValueError("give lat and lon, or x, y and origin")
        return self

    def metres_to(self, other: "Position") -> float:
        """Infinite between positions that share no origin."""
        if self.origin != other.origin:
            return math.inf
        if self.lat is None or self.lon is None or other.lat is None or other.lon is None:
            return math.dist((self.x or 0, self.y or 0), (other.x or 0, other.y or 0))
        east = math.remainder(self.lon - other.lon, 360) * math.cos(math.radians(self.lat))
        return METRES_PER_DEGREE * math.hypot(east, self.lat - other.lat)


class PositionTracker:
    """Recent fixes, stamped by the same clock as the frames."""

    def __init__(self) -> None:
        self._fixes: deque[tuple[float, float, float]] = deque(maxlen=200)
        self._poses: deque[tuple[float, float, float]] = deque(maxlen=200)
        self._origin = secrets.token_hex(4)

    def fix(self, lat: float, lon: float, stamp_s: float) -> None:
        # Receivers with no fix yet report NaN, or exactly 0, 0.
        if abs(lat) <= 90 and abs(lon) <= 180 and (lat, lon) != (0, 0):
            self._fixes.append((stamp_s, lat, lon))

    def odometry(self, x: float, y: float, stamp_s: float) -> None:
        if abs(x) + abs(y) <= 1e8:
            self._poses.append((stamp_s, x, y))

    def at(self, stamp_s: float) -> Position | None:
        """The nearest fix in time, or else the nearest odometry. None where both are stale."""
        for history in (self._fixes, self._poses):
            ages = ((abs(stamp_s - stamp), a, b) for stamp, a, b in history.copy())
            age, a, b = min(ages, default=(math.inf, 0, 0))
            if age <= STALE_SECONDS and history is self._fixes:
                return Position(lat=a, lon=b, age_s=round(age, 3))
            if age <= STALE_SECONDS:
                return Position(x=a, y=b, origin=self._origin, age_s=round(age, 3))
        return None
