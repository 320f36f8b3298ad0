import csv
import json
import re
import sqlite3
import time
import uuid
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

import pytest

from kanedge.fleet.messages import Severity
from kanedge.fleet.survey.sites import sites
from kanedge.fleet.survey.store import open_survey, store
from kanedge.io.position import METRES_PER_DEGREE, Position


def at(north, lat=0):
    return Position(lat=lat + north / METRES_PER_DEGREE, lon=10)


def result(severity, position, day=1, **more):
    fields = {"robot": "r", "model": "m", "source": "s", "basis": "leaf", "grade": None, **more}
    fields.setdefault("time", datetime(2026, 6, day, tzinfo=timezone.utc))
    size = {"width": 4, "height": 3, "lesion_count": 1}
    return Severity(id=uuid.uuid4().hex, position=position, severity_pct=severity, **size, **fields)


@pytest.fixture
def survey():
    with closing(open_survey(Path("s.db"), create=True)) as db:
        yield db


def test_a_parked_robot_and_marked_frames_do_not_sway_the_average(survey):
    parked = [result(30, at(0.1))] + [result(30, at(0.1)) for _ in range(99)]
    others = [result(10, at(0.7)), result(2, at(4)), result(None, at(4))]
    store(survey, [*parked, *others, result(90, at(4), quality=("blurred",))], [])
    (site,) = sites(survey)
    assert [(a.row, a.severity_pct, a.results) for a in site.areas] == [(0, 20, 101), (2, 2, 1)]
    assert site.severity_pct == 11


def test_change_is_against_each_areas_own_survey_before(survey):
    days = [result(4, at(0), 1), result(5, at(0), 8), result(12, at(0), 15), result(3, at(6), 15)]
    store(survey, days[::-1], [])
    assert [(a.severity_pct, a.change) for a in sites(survey)[0].areas] == [(12, 7), (3, None)]


def test_an_area_that_the_latest_survey_missed_is_struck_through(survey, cli):
    store(survey, [result(0, at(0), 1), result(20, at(2), 7), result(20, at(4), 8)], [])
    cli("report", "s.db")
    assert re.findall(r' d="(.*)"', Path("report/index.html").read_text()) == ["M0 3l1 -1"]
    areas = json.loads(Path("report/areas.geojson").read_text())["features"]
    assert areas[0]["properties"]["time"] == "2026-06-01T00:00:00Z"


def test_far_fields_odometry_runs_and_bases_get_maps_of_their_own(survey):
    places = [at(0), at(400), at(0, lat=5), *(Position(x=0, y=0, origin=name) for name in "ab")]
    store(survey, [*(result(1, place) for place in places), result(1, at(0), basis="frame")], [])
    assert [(len(site.areas), site.side_m) for site in sites(survey)] == [(2, 5), *[(1, 2)] * 4]


def test_a_clock_that_was_never_set_gives_way_to_the_time_of_arrival(survey):
    store(
        survey,
        [result(1, None, time=datetime(y, 1, 2, tzinfo=timezone.utc)) for y in (1970, 2999)],
        [],
    )
    assert all(
        abs(when - time.time()) < 600 for (when,) in survey.execute("SELECT time FROM results")
    )


def test_the_report_has_every_result_and_names_stay_text(survey, cli):
    name = "=cmd()<script>x</script>"
    store(
        survey,
        [
            result(7, at(0, lat=50), robot=name),
            result(1, Position(x=1, y=2, origin=name), model="new"),
        ],
        [],
    )
    assert [cli("report", "s.db", "--out", "map").status for _ in range(2)] == [0, 0]
    page = Path("map/index.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "//" not in page
    assert "More than one model" in page
    first, second = csv.DictReader(Path("map/results.csv").read_text().splitlines())
    assert (first["robot"], first["severity_pct"], second["y"]) == (f"'{name}", "7.0", "2.0")
    (point,), (area,) = (
        json.loads(Path(f"map/{n}.geojson").read_text())["features"] for n in ("results", "areas")
    )
    assert point["geometry"]["coordinates"] == [10, 50] and area["properties"]["severity_pct"] == 7
    (west, south), _, (east, north), *_ = area["geometry"]["coordinates"][0]
    assert west < 10 < east and south < 50 < north


def test_a_report_replaces_nothing_else_and_needs_a_survey(survey, cli):
    assert cli("report", "s.db", "--out", "empty").status == 0
    Path("results.csv").write_text("mine")
    sqlite3.connect("other.db").execute("CREATE TABLE mine (a)")
    assert "not from a report" in cli("report", "s.db", "--out", ".").err
    assert (
        "not a kanedge survey"
        in cli("collect", "--mqtt", "mqtt://127.0.0.1", "--out", "other.db").err
    )
    assert "must be a folder" in cli("report", "s.db", "--out", "results.csv").err
    assert "a folder, not a file" in cli("report", "empty").err
    assert [cli("report", name).status for name in ("gone.db", "results.csv")] == [2, 2]
    assert Path("results.csv").read_text() == "mine" and not Path("gone.db").exists()
