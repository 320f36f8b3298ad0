"""The report and the office's live page, in Chromium."""

from contextlib import closing
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest
from playwright.sync_api import expect

from kanedge.fleet.inspector import Inspector, Settings
from kanedge.fleet.survey.office import office
from kanedge.fleet.survey.store import open_survey, store
from kanedge.io.frames import Frame
from kanedge.io.photos import Photo
from tests.browser import PHONE, chromium, overflows, visiting
from tests.fleet.drives import at, result
from tests.fleet.office import collecting
from tests.http_client import ask
from tests.samples import leaf_photo

FRAME = Frame("camera", "camera", Photo(leaf_photo()[0], (384, 320)), position=at(0))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_the_office_sees_robots_come_and_go_and_the_map_fill(browser, mosquitto):
    name = "<i>rover"
    with (
        collecting(mosquitto.url) as collector,
        office(collector, port=0) as url,
        visiting(browser, url) as page,
    ):
        expect(page.locator("body")).to_contain_text("No robot has reported yet")
        with closing(Inspector(Settings(name, mosquitto.url, threads=1))) as robot:
            row = page.locator("#robots tr", has_text=name)
            expect(row).to_contain_text("online")
            for east in (0, 2, 4):
                robot.inspect(replace(FRAME, position=at(0, east)))
            expect(page.locator(".map rect")).to_have_count(3)
            expect(row).to_contain_text(robot.model.label)
        page.locator(".map a").click()
        expect(page.locator(".enlarged img")).to_have_js_property("naturalWidth", 320)
        expect(page.locator(".enlarged")).to_be_visible()
        expect(row).to_contain_text("offline")
        assert not page.locator("i").count()
        for headers in ({"Host": "elsewhere.example"}, {"Origin": "http://elsewhere.example"}):
            assert ask(url, "GET /api/fleet", None, headers).status == 403
        assert ask(url, "GET /pictures/none").status == 404


def test_on_a_long_field_and_a_phone_numbers_are_legible_and_the_scale_bar_is_true(browser, cli):
    sick = {(200, 0), (210, 0), (220, 0), (210, 10)}
    places = [(x, y) for y in (0, 10) for x in range(0, 600, 2)]
    with closing(open_survey(Path("s.db"), create=True)) as db:
        store(db, [result(30 * ((x, y) in sick), at(y, x, 0.02)) for x, y in places])
    cli("report", "s.db")
    with visiting(browser, Path("report/index.html").resolve().as_uri(), PHONE) as page:
        boxes = [marker.bounding_box() for marker in page.locator(".marker circle").all()]
        assert len(boxes) == 4 and not overflows(page)
        assert all(text.bounding_box()["height"] >= 10 for text in page.locator(".map text").all())
        for a, b in combinations(boxes, 2):
            assert abs(complex(a["x"] - b["x"], a["y"] - b["y"])) > 0.95 * a["width"]
        areas, metres = (
            page.locator(".map rect"),
            float(page.locator(".scale-bar text").text_content()[:-2]),
        )
        field = areas.nth(299).bounding_box()["x"] - areas.first.bounding_box()["x"]
        bar = page.locator(".scale-bar path").evaluate("e => e.getBBox().width * e.getCTM().a")
        assert bar / field == pytest.approx(metres / 598, rel=0.01)
