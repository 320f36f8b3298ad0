"""Where a frame was taken."""

import math
import secrets
from collections import deque
from typing import Annotated

from pydantic import Field, model_validator

from kanedge.runtime.spec import Record

METRES_PER_DEGREE = 111_320.0
STALE_SECONDS = 2.0
_AT_ORIGIN_M, _LEAP_M = 0.5, 3.0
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
        self._poses: deque[tuple[float, float, float, str]] = deque(maxlen=200)

    def fix(self, lat: float, lon: float, stamp_s: float) -> None:
        # Receivers with no fix yet report NaN, or exactly 0, 0.
        if abs(lat) <= 90 and abs(lon) <= 180 and (lat, lon) != (0, 0):
            self._fixes.append((stamp_s, lat, lon))

    def odometry(self, x: float, y: float, stamp_s: float) -> None:
        if not abs(x) + abs(y) <= 1e8:
            return
        _, *last, origin = self._poses[-1] if self._poses else (0, x, y, None)
        # A base that restarts counts from zero again, wherever it stands.
        if not origin or (math.hypot(x, y) < _AT_ORIGIN_M and math.hypot(*last) > _LEAP_M):
            origin = secrets.token_hex(4)
        self._poses.append((stamp_s, x, y, origin))

    def at(self, stamp_s: float) -> Position | None:
        """The nearest fix in time, or else the nearest odometry. None where both are stale."""
        for history, names in ((self._fixes, ("lat", "lon")), (self._poses, ("x", "y", "origin"))):
            stamp, *place = min(
                history.copy(), key=lambda entry: abs(stamp_s - entry[0]), default=(math.inf,)
            )
            if (age := abs(stamp_s - stamp)) <= STALE_SECONDS:
                fields = dict(zip(names, place, strict=True))
                return Position.model_validate(fields | {"age_s": round(age, 3)})
        return None
