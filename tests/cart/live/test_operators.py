"""Operators at a portrait tablet, in Chromium, with the cart in this process."""

import re
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

from kanedge.cart.live.frames import RawFrame
from kanedge.cart.live.serving import LiveSettings, live_half
from tests.browser import TABLET, drag, on_screen, overflows, press, visiting
from tests.cart.carts import BOX, RGB, SIZE, boxed, examined, file_a_frame, take_queued
from tests.dcmtk import storescu
from tests.http_client import ask
from tests.ports import free_port
from tests.scanner import image, region, written
from tests.waiting import until


@contextmanager
def served(cart, **settings):
    with live_half(cart, LiveSettings(page_port=0, propose=False, **settings)) as live:
        yield live


@contextmanager
def filming(session, screen):
    """`screen` is a list of one picture, which the test may change."""
    over = threading.Event()

    def film():
        while not over.wait(0.3):
            session.offer(RawFrame(screen[0], still=True))

    (thread := threading.Thread(target=film)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def type_in(page, button, name, id):
    press(page, button)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Patient ID").fill(id)
    page.locator("#start").click()
    expect(page.locator("#patient")).to_contain_text(name)


def fits(page):
    for part in ("#patient", "canvas", "#accept", "#operator", ".figure >> nth=0"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    tall = page.evaluate("document.documentElement.scrollHeight")
    return tall <= page.viewport_size["height"] and not overflows(page)


def test_the_first_patients_picture_is_not_filed_for_the_second(browser, cart, scanner):
    screen = [scanner.screen(0)]
    with (
        served(cart, igtl_port=0) as live,
        filming(live.session, screen),
        visiting(browser, live.url, TABLET) as page,
    ):
        press(page, "Freeze")
        expect(page.locator("#state")).to_contain_text("Frozen")
        drag(page, scanner.size, scanner.box(0), finger=True)
        figure = page.locator(".figure").inner_text()
        page.get_by_label("Side").select_option("Right")
        type_in(page, "Choose patient", "Frist, Ann", "1")
        type_in(page, "Correct", "First, Ann", "1")
        expect(page.locator(".figure")).to_have_text(figure)
        expect(page.get_by_label("Side")).to_have_value("R")
        assert fits(page)

        page.locator("#accept").tap()
        expect(page.locator("#toast")).to_contain_text("Type your name")
        page.get_by_label("Operator").fill("Sono, Sam")
        page.reload()
        expect(page.get_by_label("Operator")).to_have_value("Sono, Sam")
        expect(page.locator("#accept")).to_be_enabled()
        page.get_by_label("Side").select_option("Left")
        accepts = []
        page.on("request", lambda sent: sent.url.endswith("accept") and accepts.append(sent))
        page.locator("#accept").dblclick()
        expect(page.locator("#patient")).to_contain_text("1 filed")
        expect(page.locator("#toast")).to_contain_text("Accepted")
        expect(page.get_by_label("Side")).to_have_value("")
        filed = {one.Modality: one for one in take_queued(cart)}
        assert len(accepts) == 1 and filed["SR"].PatientName == "First^Ann"
        assert filed["SEG"].ImageLaterality == filed["US"].Laterality == "L"

        type_in(page, "Change", "Second, Bea", "2")
        screen[0] = (screen[0] * 1.1).clip(0, 255).astype(np.uint8)
        expect(page.locator("#question")).to_contain_text("show Second, Bea, ID 2?")
        expect(page.locator("#confirm")).to_be_enabled()
        expect(page.locator("#accept")).to_be_hidden()
        assert ask(live.url, "GET /api/live").packet[0]["size"] == [1280, 720]
        screen[0] = scanner.screen(30)
        press(page, "Yes, this patient")
        expect(page.locator("#freeze")).to_be_enabled()
        assert not take_queued(cart) and not page.locator(".figure").count()


def clicks_on(cart, id, frame=0):
    return cart.inbox.review(id).frames[frame].history.prompt.clicks


def test_no_tap_is_lost_to_another_image_another_page_or_speed(browser, start):
    cart = start()
    right = image(Laterality="R", SeriesDescription="Breast 10:00")
    left = image(Laterality="L", ProtocolName="Breast", StudyDescription="US THYROID")
    storescu(cart.dicom_port, written(right, "a"), written(left, "b"))
    first, spots = examined(cart), iter([(BOX[0] + 3 * n, BOX[1] + 4) for n in range(1, 20)])
    examined(cart, 2)

    def exclude(page, times):
        press(page, "Exclude")
        for _ in range(times):
            page.touchscreen.tap(*on_screen(page, SIZE, *next(spots)))

    with (
        served(cart) as live,
        visiting(browser, live.url, TABLET) as page,
        visiting(browser, live.url, TABLET) as other,
    ):
        listed = page.locator("#inbox button")
        expect(listed.first).to_contain_text(re.compile("born 1957-03-14.*Right · Breast 10:00"))
        expect(listed.last).to_contain_text("Left · Breast, US THYROID")
        until(lambda: listed.first.locator("img").evaluate("image => image.naturalWidth"))
        exclude(page, 3)
        listed.last.tap()
        expect(page.get_by_label("Side")).to_have_value("L")
        listed.first.tap()
        expect(page.locator("#result")).to_contain_text("drawn by the operator")
        exclude(page, 1)
        exclude(other, 2)
        exclude(page, 9)
        until(lambda: len(clicks_on(cart, first.id)) == 15)
        page.reload()
        press(page, "Undo")
        until(lambda: len(clicks_on(cart, first.id)) == 14)
        assert fits(page)
        page.set_viewport_size({"width": 600, "height": 960})
        assert fits(page)


def test_two_frames_of_a_loop_are_both_filed_without_the_lesion_that_was_removed(browser, start):
    cart, twice = start(), np.hstack([RGB, RGB])
    storescu(cart.dicom_port, written(image(np.stack([twice[..., 0]] * 5)), "a"))
    size, beside = twice.shape[1::-1], (BOX[0] + 400, BOX[1], BOX[2] + 400, BOX[3])
    examined(cart)
    with served(cart) as live, visiting(browser, live.url, TABLET) as page:
        expect(page.locator("#outlined")).to_contain_text(re.compile(r"Frame 3: .*\(proposed\)"))
        page.locator("#frame").fill("0")
        expect(page.locator("#frame-number")).to_have_text("Frame 1 of 5")
        drag(page, size, BOX, finger=True)
        expect(page.locator("#accept")).to_have_text("Accept 2 frames")
        press(page, "Add box")
        drag(page, size, beside, finger=True)
        expect(page.locator(".lesion h2")).to_have_text(["Lesion 1", "Lesion 2"])
        assert fits(page)
        press(page, "Remove Lesion 1")
        expect(page.locator(".lesion h2")).to_have_text(["Lesion 1"])
        page.get_by_label("Operator").fill("Sam")
        page.locator("#accept").dblclick()
        expect(page.locator("#toast")).to_contain_text("Accepted")
    filed = take_queued(cart)
    stills = (one for one in filed if one.Modality == "US")
    frames = {it.SOPInstanceUID: it.SourceImageSequence[0].ReferencedFrameNumber for it in stills}
    halves = {
        frames[seg.SourceImageSequence[0].ReferencedSOPInstanceUID]: [
            bool(half.any()) for half in np.hsplit(seg.pixel_array, 2)
        ]
        for seg in filed
        if seg.Modality == "SEG"
    }
    assert halves == {1: [False, True], 3: [True, False]} and len(filed) == 8


def test_tall_pixels_are_shown_tall_and_a_held_image_counts_down(browser, start):
    cart, flat = start(auto_send=True, hold_s=600, breast_only=True), RGB[::2, :, 0]
    scale = [region((0, 0, 400, 160), (0.1, 0.2))]
    storescu(cart.dicom_port, written(image(flat, regions=scale, PixelAspectRatio=[2, 1]), "a"))
    waiting = until(lambda: [one for one in cart.inbox.images() if one.revision])[0]
    with served(cart) as live, visiting(browser, live.url, TABLET) as page:
        expect(page.locator("#tools button").first).to_be_enabled()
        drag(page, SIZE, BOX, finger=True)  # Where the lesion is, if the scan has its true shape.
        expect(page.locator("#result")).to_contain_text("drawn by the operator")
        (drawn,) = cart.inbox.review(waiting.id).frames[0].history.prompt.boxes
        assert drawn == pytest.approx(np.divide(BOX, (1, 2, 1, 2)), abs=1.5)
        expect(page.locator("#state")).to_contain_text(re.compile(r"unverified in [1-5]\d\d s"))
        expect(page.locator("#state")).not_to_have_text(page.locator("#state").inner_text())


def test_the_page_says_that_the_spool_is_full_and_that_results_wait_for_another_pacs(
    browser, start, pacs
):
    earlier = f"OLD@127.0.0.1:{free_port()}"
    file_a_frame(cart := start(pacs=earlier))
    held = cart.health()["spool_mb"]
    cart.close()
    cart = start(pacs=pacs.address, spool_mb=held + 0.1)
    with served(cart) as live, visiting(browser, live.url, TABLET) as page:
        expect(page.locator("#health")).to_contain_text(f"4 wait for {earlier}")
        expect(page.locator("#health")).not_to_contain_text("full")
        assert storescu(cart.dicom_port, written(image(), "a")) == [0xA700]
        expect(page.locator("#health")).to_contain_text("The spool is full")


@contextmanager
def delayed(page, pattern):
    """The cart's answers to such requests, which reach the page only when the block ends."""
    held, over = [], []
    page.route(pattern, lambda r: r.continue_() if over else held.append((r, r.fetch())))
    yield held
    over.append(True)
    for route, response in held:
        route.fulfill(response=response)


def heard(page, held):
    until(lambda: page.wait_for_timeout(20) or held)


def two_lists_later(page):
    """The page asks for the next list only when it has dealt with the last."""
    for _ in range(2):
        page.wait_for_event("request", lambda sent: sent.url.endswith("/api/cart"))


def test_a_slow_network_neither_starves_a_picture_nor_brings_a_filed_image_back(browser, start):
    cart = start()
    storescu(cart.dicom_port, written(image(), "a"))
    id = examined(cart).id
    with served(cart) as live, visiting(browser, live.url, TABLET) as page:
        expect(page.locator("#result")).to_contain_text("proposed")
        with delayed(page, re.compile(r"/api/inbox/\w+\?frame")) as pictures:
            cart.inbox.edit(id, 0, boxed(BOX))
            heard(page, pictures)
            two_lists_later(page)
            assert len(pictures) == 1
        expect(page.locator("#result")).to_contain_text("drawn by the operator")

        page.get_by_label("Operator").fill("Sam")
        with delayed(page, "**/api/cart") as lists:
            heard(page, lists)
            press(page, "Accept")
            expect(page.locator("#patient")).to_contain_text("Nothing to review")
            asked = []
            page.on("request", lambda sent: asked.append(sent.url))
        two_lists_later(page)
        assert not any(id in url for url in asked)


def test_the_live_tab_on_a_network_that_falters(browser, cart, scanner):
    with (
        served(cart, igtl_port=0) as live,
        filming(live.session, [scanner.screen(0)]),
        visiting(browser, live.url, TABLET) as page,
    ):
        with delayed(page, "**/api/cart") as lists:
            page.reload()
            heard(page, lists)
            assert not page.get_by_role("button").count()  # None would do anything yet.
        type_in(page, "Choose patient", "Doe, Ann", "1")
        page.get_by_label("Side").select_option("Left")
        page.context.set_offline(True)
        expect(page.locator("#patient")).to_contain_text("Not connected")
        page.context.set_offline(False)
        expect(page.locator("#patient")).to_contain_text("Doe, Ann")
        expect(page.get_by_label("Side")).to_have_value("L")

        with delayed(page, "**/api/live/screen") as screens:
            press(page, "Calibrate")
            heard(page, screens)
            press(page, "Received")
        two_lists_later(page)
        expect(page.locator("#calibration")).to_be_hidden()
