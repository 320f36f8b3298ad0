"""Where a frame was taken."""

import cmath
import math
import secrets
from collections import deque
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import Field, model_validator

from kanedge.runtime.spec import Record

METRES_PER_DEGREE = 111_320.0
STALE_SECONDS = 2.0
_AT_ORIGIN_M, _LEAP_M = 0.5, 3.0
_BASELINE_M = (1.0, 5.0)  # The least and most travel that a heading is taken from.
_TRAIL_STEP_M = 0.25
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
    error_m: Annotated[float, Field(ge=0)] | None = None
    """One standard deviation, where the receiver declares it."""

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


def fix_error_m(fix: Any) -> float | None:
    """What a `NavSatFix` declares along its worse horizontal axis, or None."""
    variance = max(float(fix.position_covariance[0]), float(fix.position_covariance[4]))
    return math.sqrt(min(variance, 1e12)) if fix.position_covariance_type and variance > 0 else None


class _Pose(NamedTuple):
    stamp_s: float
    place: complex
    yaw: float
    origin: str


class _Fix(NamedTuple):
    stamp_s: float
    lat: float
    lon: float
    error_m: float | None
    pose: _Pose | None = None
    """The odometry of the same moment."""
    heading: float | None = None
    """Radians anticlockwise from east."""

    def metres_from(self, other: "_Fix") -> complex:
        """East is real, and north imaginary."""
        east = math.remainder(self.lon - other.lon, 360) * math.cos(math.radians(self.lat))
        return METRES_PER_DEGREE * complex(east, self.lat - other.lat)


_Stamped = TypeVar("_Stamped", _Fix, _Pose)


def _nearest(history: deque[_Stamped], stamp_s: float) -> _Stamped | None:
    found = min(history.copy(), key=lambda entry: abs(stamp_s - entry.stamp_s), default=None)
    return found if found and abs(stamp_s - found.stamp_s) <= STALE_SECONDS else None


def _turn(start: _Pose | None, end: _Pose | None) -> float | None:
    """How far the robot has turned between two poses of one run of odometry."""
    return end.yaw - start.yaw if start and end and start.origin == end.origin else None


class PositionTracker:
    """Recent fixes and odometry, stamped by the same clock as the frames."""

    def __init__(self) -> None:
        self._fixes: deque[_Fix] = deque(maxlen=200)
        self._trail: deque[_Fix] = deque(maxlen=100)
        self._poses: deque[_Pose] = deque(maxlen=200)

    def fix(self, lat: float, lon: float, stamp_s: float, error_m: float | None = None) -> None:
        # Receivers with no fix yet report NaN, or exactly 0, 0.
        if not (abs(lat) <= 90 and abs(lon) <= 180) or (lat, lon) == (0, 0):
            return
        fix = _Fix(stamp_s, lat, lon, error_m, _nearest(self._poses, stamp_s))
        self._fixes.append(fix := fix._replace(heading=self._heading(fix)))
        if not self._trail or abs(fix.metres_from(self._trail[-1])) >= _TRAIL_STEP_M:
            self._trail.append(fix)

    def _heading(self, fix: _Fix) -> float | None:
        """The direction of travel. Odometry corrects that for reversing, turning and drift."""
        least, most = _BASELINE_M
        baseline = min(max(least, 3 * (fix.error_m or 0)), most)
        for earlier in reversed(self._trail):
            if abs(course := fix.metres_from(earlier)) < baseline:
                continue
            if not (fix.pose and earlier.pose and fix.pose.origin == earlier.pose.origin):
                return cmath.phase(course)
            if abs(driven := fix.pose.place - earlier.pose.place) > baseline / 2:
                return cmath.phase(course / driven) + fix.pose.yaw
        if not self._fixes or (last := self._fixes[-1]).heading is None:
            return None
        return last.heading + (_turn(last.pose, fix.pose) or 0)

    def odometry(self, x: float, y: float, stamp_s: float, yaw: float = 0.0) -> None:
        if not (abs(x) + abs(y) <= 1e7 and math.isfinite(yaw)):
            return
        last, place = self._poses[-1] if self._poses else None, complex(x, y)
        # A base that restarts counts from zero again, wherever it stands.
        same_run = last and not (abs(place) < _AT_ORIGIN_M and abs(last.place) > _LEAP_M)
        origin = last.origin if last and same_run else secrets.token_hex(4)
        self._poses.append(_Pose(stamp_s, place, yaw, origin))

    def at(self, stamp_s: float, forward_m: float = 0, left_m: float = 0) -> Position | None:
        """By the nearest fix in time, or else the nearest odometry. None where both are stale.

        The offsets lead from the antenna to what a camera sees.
        """
        offset, pose = complex(forward_m, left_m), _nearest(self._poses, stamp_s)
        if fix := _nearest(self._fixes, stamp_s):
            return _beside(fix, offset, _turn(fix.pose, pose) or 0, abs(stamp_s - fix.stamp_s))
        if not pose:
            return None
        place, age = pose.place + offset * cmath.rect(1, pose.yaw), abs(stamp_s - pose.stamp_s)
        return Position(x=place.real, y=place.imag, origin=pose.origin, age_s=round(age, 3))


def _beside(fix: _Fix, offset: complex, turn: float, age_s: float) -> Position:
    lat, lon, error = fix.lat, fix.lon, fix.error_m
    if offset and fix.heading is None:  # Until the robot has moved, it may lie on any side.
        error = math.hypot(error or 0, 2 * abs(offset))
    elif offset and fix.heading is not None:
        step = offset * cmath.rect(1 / METRES_PER_DEGREE, fix.heading + turn)
        lon = math.remainder(lon + step.real / math.cos(math.radians(lat)), 360)
        lat = min(90, max(-90, lat + step.imag))
    return Position(lat=lat, lon=lon, age_s=round(age_s, 3), error_m=error)
