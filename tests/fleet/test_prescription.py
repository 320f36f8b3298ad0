import json
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapefile
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline

from kanedge.fleet.survey.store import open_survey, store
from kanedge.fleet.survey.zones import outlines
from tests.fleet.drives import at, result


def signed_area(ring):
    return sum(a[0] * b[1] - b[0] * a[1] for a, b in pairwise(np.subtract(ring, ring[0]))) / 2


def covers(rings, point):
    return sum(Outline(ring).contains_point(point) for ring in rings) == 1


@given(st.integers(0, 9999))
def test_rings_are_simple_and_enclose_exactly_their_cells(seed):
    filled = (np.random.default_rng(seed).random((8, 8)) < 0.7).view(np.uint8)
    labels = cv2.connectedComponents(filled, connectivity=4)[1]
    part = labels == np.bincount(labels[labels > 0]).argmax()
    found = outlines({complex(x, y) for y, x in np.argwhere(part).tolist()})
    rings = [[(corner.real, corner.imag) for corner in ring] for ring in found]
    assert all(len(set(ring)) == len(ring) - 1 and ring[0] == ring[-1] for ring in rings)
    assert [signed_area(ring) > 0 for ring in rings] == [True] + [False] * (len(rings) - 1)
    assert all(covers(rings, (x + 0.5, y + 0.5)) == part[y, x] for y, x in np.ndindex(8, 8))


@pytest.fixture(autouse=True)
def _survey():
    """Rows 4 m apart with a severe middle, and a block that only an old survey saw."""
    places = [(x, y) for y in range(0, 41, 4) for x in range(0, 41, 2)[:: -1 if y % 8 else 1]]
    now = [
        result(
            30 if max(abs(x - 20), abs(y - 20)) <= 8 else 1,
            at(y, x, 0.02),
            20,
            grade_limits=(2, 9, 25),
        )
        for x, y in places
    ]
    with closing(open_survey(Path("s.db"), create=True)) as db:
        store(db, [*now, result(50, at(20, 70, 0.02))])


def zones():
    return json.loads(Path("report/prescription.geojson").read_text())["features"]


def test_zones_carry_their_grades_rate_in_geojson_and_in_a_shapefile(cli):
    assert cli("report", "s.db", "--rates", "0,50,100,212.5", "--rate-unit", "kg/ha").status == 0
    with shapefile.Reader("report/prescription") as reader:
        shapes = [(r.shape.points, r.shape.parts, r.record.as_dict()) for r in reader]
    assert [record for *_, record in shapes] == [zone["properties"] for zone in zones()]
    assert all(signed_area(points[: [*parts, None][1]]) < 0 for points, parts, _ in shapes)
    assert "WGS_1984" in Path("report/prescription.prj").read_text()
    for (east, north), rates in {
        (20, 20): [212.5],
        (20, 18): [212.5],
        (4, 6): [0],
        (70, 20): [],
    }.items():
        point = at(north, east).lon, at(north, east).lat
        inside = (zone for zone in zones() if covers(zone["geometry"]["coordinates"], point))
        assert [zone["properties"]["rate"] for zone in inside] == rates
    assert sum(record["area_ha"] for *_, record in shapes) == pytest.approx(42 * 42 / 10_000)


def test_a_field_that_was_surveyed_long_before_the_others_is_pointed_out(cli):
    def warns():
        cli("report", "s.db", "--rates", "0,1,2,3")
        return (
            "last surveyed from 2026-06-20 to 2026-09-08" in Path("report/index.html").read_text()
        )

    assert not warns()
    with closing(open_survey(Path("s.db"))) as db:
        store(db, [result(1, at(9000), 100)])
    assert warns()
    assert {zone["properties"]["surveyed"] for zone in zones()} == {"2026-06-20", "2026-09-08"}


def test_other_limits_regrade_and_a_later_report_leaves_no_old_prescription(cli):
    cli("report", "s.db", "--rates", "0,1,2,3", "--grade-limits", "0.5,20,40")
    assert [zone["properties"]["grade"] for zone in zones()] == ["mild", "moderate"]
    cli("report", "s.db")
    assert not list(Path("report").glob("prescription.*"))
    Path("report/prescription.shp").write_text("the agronomist's")
    assert "not from a report" in cli("report", "s.db", "--rates", "0,1,2,3").err


@pytest.mark.parametrize("rates", ["1,2,3", "0,1,2,-3", "0,1,2,nan", "0;1;2;3", ""])
def test_rates_that_are_not_four_amounts_are_refused(cli, rates):
    assert cli("report", "s.db", "--rates", rates).status == 2 and not Path("report").exists()
