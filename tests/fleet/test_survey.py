import csv
import json
import re
import sqlite3
import time
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanedge.fleet.broker import Received
from kanedge.fleet.messages import Stats
from kanedge.fleet.survey import store as store_module
from kanedge.fleet.survey.gaps import marked_cells
from kanedge.fleet.survey.neighbours import nearest
from kanedge.fleet.survey.robots import note_report
from kanedge.fleet.survey.sites import read_sites
from kanedge.fleet.survey.store import open_survey, store
from kanedge.io.position import Position
from tests.fleet.drives import OUTBREAKS, at, drive_twice, listed, photograph_twice, result


@pytest.fixture
def survey():
    with closing(open_survey(Path("s.db"), create=True)) as db:
        yield db


def mapped(survey, *results, **options):
    store(survey, results)
    (site,) = read_sites(survey, **options).sites
    return site


def block(severity, day, east=range(10), north=range(10), **more):
    """Plants 2 m apart. `severity` is a number, or a function of metres east and north."""
    places = [(2 * x, 2 * y) for y in north for x in (east[::-1] if y % 2 else east)]
    level = severity if callable(severity) else lambda *_: severity
    return [result(level(x, y), at(y, x), day, **more) for x, y in places]


def page(cli, *options):
    outcome = cli("report", "s.db", *options)
    assert outcome.status == 0, outcome.err
    return " ".join(Path("report/index.html").read_text().split())


def areas():
    return [
        f["properties"] for f in json.loads(Path("report/areas.geojson").read_text())["features"]
    ]


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("drifts", [True, False])
@pytest.mark.parametrize("error_m", [0.02, 2, 5])
def test_a_drive_gives_the_true_change_and_both_outbreaks(survey, error_m, drifts, declared):
    results, truth = drive_twice(error_m, drifts, declared, every_m=2)
    site = mapped(survey, *results)
    assert site.change.points == pytest.approx(truth, abs=1.5) and site.change_is_representative
    assert site.change.areas >= 0.7 * len(site.areas)
    assert listed(site, site.outbreaks, error_m) == listed(site, site.risers, error_m) == OUTBREAKS


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("error_m", [0.02, 2, 5])
def test_thirty_plants_far_apart_are_each_compared_with_themselves(survey, error_m, declared):
    results, truth = photograph_twice(error_m, declared)
    site = mapped(survey, *results)
    assert site.change.points == pytest.approx(truth, abs=1.5 if error_m > 2 else 0.5)
    assert site.change.areas >= 0.7 * len(site.areas) and len(site.areas) <= 33


def test_rows_driven_beside_the_last_time_are_compared(survey):
    lines = ((2, 0, 1), (9, 1.5, 8))
    site = mapped(
        survey, *(result(s, at(n, x / 2, 0.02), d) for s, n, d in lines for x in range(80))
    )
    assert site.change.points == pytest.approx(7) and site.change.areas == len(site.areas)


def test_the_next_days_ground_is_no_change(survey):
    site = mapped(survey, *block(2, 1), *block(20, 2, north=range(10, 20)))
    assert site.change is None and (len(site.areas), site.severity_pct) == (200, 11)


def test_a_change_of_a_few_areas_is_not_called_the_fields(survey, cli):
    store(survey, [*block(9, 1, range(2), range(1)), *block(2, 8)])
    assert "Only 2 of 100 areas can be compared" in page(cli) and "changed by" not in page(cli)


def test_each_field_says_when_it_was_surveyed_and_since_when_it_has_changed(survey, cli):
    earlier = [*block(2, 1, range(5)), *block(2, 5, range(5, 10))]
    store(survey, [*earlier, *block(9, 12), result(1, Position(lat=5, lon=10), 92)])
    text = page(cli)
    assert re.findall("Surveyed <b>(.*?)<", text) == ["2026-06-12", "2026-08-31"]
    assert "since 2026-06-01 to 2026-06-05." in text and 'caution">' not in text


def test_a_spot_check_does_not_pass_for_a_survey_of_the_field(survey, cli):
    store(survey, [*block(2, 1), *block(9, 8), result(1, at(0), 12.5)])
    text = page(cli)
    assert "covers only 1 of 100 areas" in text and "changed by" not in text
    assert "--days 5<" in text and "covers only" not in page(cli, "--days", 5)
    assert "covers only 1 of 100 areas" in cli("report", "s.db").err


def test_a_visit_that_lingers_at_an_outbreak_is_no_rise(survey):
    def level(x, _):
        return 30 if x < 8 else 0

    again = [result(30, at(y / 2, x / 2), 8) for x in range(12) for y in range(36)]
    site = mapped(survey, *block(level, 1, range(20)), *block(level, 8, range(20)), *again)
    assert site.change.points == pytest.approx(0, abs=0.01)


def test_a_change_of_model_is_not_a_change_of_the_crop(survey, cli):
    store(survey, [*block(4, 1, model="leaf@1"), *block(12, 8, model="autumn@2")])
    assert "for 100 areas that another model measured" in page(cli) and "changed by" not in page(
        cli
    )
    assert {area["change"] for area in areas()} == {None}
    store(survey, block(5, 15, model="copy@1"))
    assert "changed by <b>+1.0 points" in page(cli) and "100 of 100 areas" in page(cli)


def test_a_robot_that_begins_to_report_its_leaf_cover_is_no_change(survey):
    plants = (0, 40, 5), (0.6, 2, 60), (2, 9, 30)
    before = (result(severity, at(north), 1) for north, severity, _ in plants)
    now = (result(severity, at(north), 8, leaf_pct=leaf) for north, severity, leaf in plants)
    site = mapped(survey, *before, *now)
    assert [site.change.points, *(area.change for area in site.areas)] == pytest.approx([0] * 3)


def test_a_poor_fix_is_left_off_the_map_and_counted(survey, cli):
    good = [result(1, at(0, 2 * x, 0.02)) for x in range(9)]
    store(survey, [*good, result(40, at(0, 4, 50)), result(40, at(0, 6, 4))])
    assert "areas allow: 2 results" in page(cli) and {a["severity_pct"] for a in areas()} == {1}
    assert Path("report/results.csv").read_text().count("\n") == 12
    assert "areas allow" not in page(cli, "--area", 100)


def test_a_parked_robot_and_marked_frames_do_not_sway_the_average(survey):
    parked = [result(30, at(0.1)) for _ in range(100)]
    others = [result(10, at(0.7)), result(2, at(4)), result(None, at(4))]
    site = mapped(survey, *parked, *others, result(90, at(4), quality=("blurred",)))
    found = [(area.row, round(area.severity_pct, 6), area.results) for area in site.areas]
    assert found == [(0, 20, 101), (2, 2, 1)] and site.severity_pct == pytest.approx(14)


def test_means_weigh_frames_by_their_leaf_and_keep_classes_apart(survey, cli):
    sliver = {"leaf_pct": 1, "severity_by_class": {"rust": 60, "<b>miner": 0}}
    canopy = {"leaf_pct": 59, "severity_by_class": {"rust": 0, "<b>miner": 3}}
    store(survey, [result(60, at(0), **sliver), result(3, at(0.6), **canopy)])
    text, (area,) = page(cli), areas()
    assert area["severity_pct"] == 3.95 and area["severity_by_class"] == {
        "rust": 1,
        "<b>miner": 2.95,
    }
    assert "Severity of &lt;b&gt;miner" in text and "<b>miner" not in text
    assert re.search("<td>(3.9|4.0)%", text)
    row, _ = csv.DictReader(Path("report/results.csv").read_text().splitlines())
    assert (row["leaf_pct"], json.loads(row["severity_by_class"])["rust"]) == ("1.0", 60)


def test_a_diseased_left_row_and_a_healthy_right_row_stay_apart(survey):
    sides = (("left", 25, 0.6), ("right", 0, -0.6))
    rows = (result(s, at(n, x / 2, 0.02), camera=c) for x in range(40) for c, s, n in sides)
    assert {round(area.severity_pct, 6) for area in mapped(survey, *rows).areas} == {0, 25}


def test_change_is_against_each_areas_own_survey_before(survey):
    days = [result(4, at(0), 1), result(5, at(0), 8), result(12, at(0), 15), result(3, at(6), 15)]
    site = mapped(survey, *days[::-1])
    assert [(a.severity_pct, a.change) for a in site.areas] == [(12, 7), (3, None)]


def test_an_area_that_the_latest_survey_missed_is_struck_through(survey, cli):
    store(survey, [result(50, at(0), 1), result(20, at(2), 7), result(20, at(4), 8)])
    assert re.findall(r'class="stale" [^>]* d="(.*?)"', page(cli))[0].count("M") == 1
    found = [(area["time"][:10], area["stale"], area["outbreak"]) for area in areas()]
    assert found == [("2026-06-01", True, None), ("2026-06-07", False, 1), ("2026-06-08", False, 1)]
    assert "missed by the latest" not in page(cli, "--days", 10)


def test_ground_that_gave_only_marked_frames_is_crossed(survey, cli):
    middle = block(60, 8.01, range(4, 6), range(2, 3), quality=("unfamiliar",))
    around = [r for east in (range(4), range(6, 10)) for r in block(2, 8, east)]
    beside_a_good_one, elsewhere = (
        result(9, p, 8.01, quality=("blurred",)) for p in (at(0), at(900))
    )
    old = result(9, at(10, 8), 1, quality=("blurred",))
    site = mapped(survey, *around, *middle, beside_a_good_one, elsewhere, old)
    assert sorted(marked_cells(survey, site)) == [(4, 2), (5, 2)]
    assert re.findall(r'class="crossed" [^>]* d="(.*?)"', page(cli))[0].count("M") == 2
    assert "on no map" not in page(cli)


def test_a_drive_that_could_not_be_mapped_is_not_hidden_by_the_one_before(survey, cli):
    lost = [result(30, None, 29) for _ in range(20)]
    site = mapped(survey, *block(2, 1), *block(30, 29, quality=("blurred",)), *lost)
    assert len(marked_cells(survey, site)) == 100
    assert re.search("120 are on no map: 100 marked .* and 20 with no position", page(cli))


def test_a_small_new_outbreak_is_listed_beside_a_large_one_and_an_old_one_is_not(survey):
    def level(x, y):
        return 40 - x if x < 20 else 6 if (x, y) == (50, 10) else 0.2

    old = block(90, 1, range(40, 44))
    site = mapped(survey, *old, *block(level, 20, range(30)))
    assert [max(round(a.severity_pct) for a in o.areas) for o in site.outbreaks] == [40, 6]
    assert len(site.outbreaks[0].areas) >= 90


def test_far_fields_odometry_runs_and_bases_get_maps_of_their_own(survey):
    far = Position(lat=5, lon=10)
    places = [at(0), at(400), far, *(Position(x=0, y=0, origin=name) for name in "ab")]
    store(survey, [*(result(1, place) for place in places), result(1, at(0), basis="frame")])
    assert [len(site.areas) for site in read_sites(survey).sites] == [2, 1, 1, 1, 1]


@given(st.integers(0, 999), st.integers(1, 60))
def test_the_nearest_point_is_found_exactly(seed, count):
    points, others = np.random.default_rng(seed).integers(0, 9, (2, count, 2))
    assert np.allclose(
        nearest(points, others)[1], np.linalg.norm(others[:, None] - points, axis=2).min(1)
    )


def test_results_lost_to_a_full_disk_stay_counted_after_the_robot_restarts(survey, cli):
    for lost in (0, 30, None, 40, 0, 2):  # `run` and `outbox` give no such count.
        stats = Stats(values={} if lost is None else {"not_recorded": lost})
        note_report(survey, Received("kanedge/r%201/stats", stats.encoded(), False))
    assert "r 1 has dropped 42 results" in page(cli)


def set_clock(monkeypatch, day):
    clock = type("Clock", (), {"time": result(0, None, day).time.timestamp})
    monkeypatch.setattr(store_module, "time", clock)


@pytest.mark.parametrize("day", [-20_000, -400, 1.3])
def test_a_collectors_slow_clock_leaves_good_times_alone(survey, cli, monkeypatch, day):
    set_clock(monkeypatch, day)
    store(survey, [result(21, at(0), 8)])
    set_clock(monkeypatch, day + 0.5)
    assert mapped(survey, result(2, at(0), 1)).change.points == 19
    assert "Check its clock and the collector" in page(cli)


def test_a_robots_fast_clock_gives_way_once_two_clocks_agree(survey, monkeypatch):
    set_clock(monkeypatch, 1)
    store(survey, [result(2, at(0), 366)])
    set_clock(monkeypatch, 8)
    assert mapped(survey, result(21, at(0), 8)).change.points == 19


def test_an_old_surveys_overwritten_times_are_restored_and_a_report_leaves_it_as_it_is(cli):
    with closing(sqlite3.connect("s.db")) as db:
        db.executescript(";".join(store_module._VERSION_1))
        db.executescript("PRAGMA user_version = 1; PRAGMA application_id = 0x6B616E53")
        db.executemany(
            "INSERT INTO results (id, robot, time, robot_time, received, lat, lon, severity_pct,"
            " basis, quality, model, source)"
            " VALUES (?1, 'r', ?2, ?3, ?2, 1, 1, ?1, '', '', 'm', '')",
            [(21, 1.5e9, 1.781e9), (2, 1.5e9 + 86400, 1.78e9)],
        )
        db.commit()
    before = Path("s.db").read_bytes()
    assert "+19.0 points" in page(cli) and Path("s.db").read_bytes() == before
    with closing(open_survey(Path("s.db"))) as db:
        assert mapped(db).change.points == 19


def test_a_clock_that_was_never_set_gives_way_to_the_time_of_arrival(survey):
    store(
        survey,
        [result(1, None, time=datetime(y, 1, 2, tzinfo=timezone.utc)) for y in (1970, 2999)],
    )
    assert all(
        abs(when - time.time()) < 600 for (when,) in survey.execute("SELECT time FROM results")
    )


def test_the_report_has_every_result_and_names_stay_text(survey, cli):
    name = "=cmd()<script>x</script>"
    store(
        survey,
        [
            result(7, Position(lat=50, lon=10), robot=name, camera=name),
            result(1, Position(x=1, y=2, origin=name), model="new"),
        ],
    )
    assert [cli("report", "s.db", "--out", "map").status for _ in range(2)] == [0, 0]
    page = Path("map/index.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "//" not in page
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
