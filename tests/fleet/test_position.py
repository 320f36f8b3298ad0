import cmath
import math
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanedge.fleet.thinning import FrameThinner
from kanedge.io.position import METRES_PER_DEGREE, Position, PositionTracker, fix_error_m


def at(north):
    return Position(lat=north / METRES_PER_DEGREE, lon=10)


def degrees(place):
    """Of metres east and north of 60 N, 10 E, where a degree of longitude is half as long."""
    return 60 + place.imag / METRES_PER_DEGREE, 10 + 2 * place.real / METRES_PER_DEGREE


def metres_off(position, place):
    lat, lon = degrees(place)
    return position.metres_to(Position(lat=lat, lon=lon))


def test_a_position_is_the_nearest_fresh_fix_or_else_odometry():
    tracker = PositionTracker()
    for lat, stamp in ((50, 10), (51, 11), (float("nan"), 11.2)):
        tracker.fix(lat, 8, stamp)
    tracker.odometry(3, 4, 13)
    assert tracker.at(11.25) == Position(lat=51, lon=8, age_s=0.25)
    assert (tracker.at(14).x, tracker.at(16)) == (3, None)


def test_odometry_that_restarts_gets_a_new_origin_and_a_drive_back_does_not():
    tracker = PositionTracker()
    for stamp, x in enumerate((0, 2, 4, 2, 0.1, 2, 4, 0, 1)):
        tracker.odometry(x, 0, stamp)
    origins = [tracker.at(stamp).origin for stamp in range(9)]
    assert [origin == origins[0] for origin in origins] == [True] * 7 + [False] * 2
    assert origins[7] == origins[8]


def test_live_frames_are_recorded_by_distance_or_else_by_time():
    def kept(place, usable=lambda tick: True):
        thinning = FrameThinner(every_m=0.5, every_s=1)
        return [tick for tick in range(50) if thinning.keeps(tick / 10, place(tick), usable(tick))]

    assert kept(lambda tick: at(0.03 * tick)) == [0, 17, 34]
    assert kept(lambda tick: at(0)) == [0]
    assert kept(lambda tick: None) == [0, 10, 20, 30, 40]
    assert kept(lambda tick: at(0), usable=lambda tick: tick > 2) == [0, 3]


@pytest.mark.parametrize(
    ("kind", "east", "north", "error"),
    [(2, 4, 2500, 50), (1, 0.25, 0, 0.5), (0, 9, 9, None), (2, 0, 0, None), (2, math.nan, 1, None)],
)
def test_a_fix_declares_its_error_or_none(kind, east, north, error):
    covariance = [east, 0, 0, 0, north, 0, 0, 0, 1e6]
    fix = SimpleNamespace(position_covariance=covariance, position_covariance_type=kind)
    assert fix_error_m(fix) == error


@given(heading=st.floats(-3, 3), odometry_askew=st.floats(-3, 3), speed=st.sampled_from([1, -1]))
def test_a_cameras_offset_turns_with_the_robot_even_in_reverse(heading, odometry_askew, speed):
    by_gps, by_both, by_wheels = PositionTracker(), PositionTracker(), PositionTracker()
    for tick in range(30):
        place = cmath.rect(speed * tick / 10, heading)
        counted = place * cmath.rect(1, odometry_askew)
        for tracker in (by_both, by_wheels):
            tracker.odometry(counted.real, counted.imag, tick, heading + odometry_askew)
        for tracker in (by_gps, by_both):
            tracker.fix(*degrees(place), tick, 0.02)
    offset = cmath.rect(1, heading) * (0.5 + 2j)
    assert metres_off(by_both.at(29, 0.5, 2), place + offset) < 0.01
    assert metres_off(by_gps.at(29, 0.5, 2), place + speed * offset) < 0.01
    seen = by_wheels.at(29, 0.5, 2)
    assert abs(complex(seen.x, seen.y) - (place + offset) * cmath.rect(1, odometry_askew)) < 0.01
    by_both.odometry(counted.real, counted.imag, 30, heading + odometry_askew + math.pi)
    assert metres_off(by_both.at(30, 0.5, 2), place - offset) < 0.01


def test_before_the_robot_has_moved_an_offset_counts_as_error():
    tracker = PositionTracker()
    tracker.fix(60, 10, 0, 0.02)
    assert tracker.at(0).error_m == 0.02
    assert (tracker.at(0, left_m=1).lon, round(tracker.at(0, left_m=1).error_m)) == (10, 2)
