"""The whole cart as it is started, in Chromium, with DCMTK as the scanner, PACS and worklist."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from pydicom import dcmread

from kanedge.cart.live import session
from kanedge.tools.demo.scanner import SCREEN, SyntheticScanner
from tests import dcmtk
from tests.browser import DESKTOP, PHONE, drag, on_screen, overflows, press, visiting
from tests.cart.carts import reported
from tests.cart.schedule import scheduled
from tests.http_client import ask
from tests.mjpeg import NetworkCamera
from tests.ports import free_port
from tests.scanner import PATIENT, SECRETS, drawn_scan, image, jpeg_loop, written
from tests.waiting import until


@contextmanager
def running(*options):
    """The page's URL, and the process. Nothing of a patient may be in what it prints."""
    fixed = ["--page-port", "0", "--spool-dir", "spool", "--threads", "1", "--no-propose"]
    patiently = (
        f"from kanedge.cart.live import session; session.STALE_S = {session.STALE_S};"
        "from kanedge.cli import main; main()"
    )
    command = [sys.executable, "-c", patiently, "cart", *fixed, *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline().decode().split()[-1], process
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()
        said = b"".join(process.communicate(timeout=60)).decode()
    assert process.returncode == 0, said
    assert not any(secret in said for secret in (*SECRETS, "Typed", "/api/", "unexpected")), said


def delivered(url, pacs, count):
    until(lambda: ask(url, "GET /api/cart").json["health"]["sent"] == count)
    assert not any(dcmtk.errors(path) for path in pacs.folder.iterdir())
    return pacs.received()


def live_box(url):
    return ask(url, "GET /api/live").packet[0]["found"]["lesions"][0]["box"]


@pytest.fixture
def worklist():
    with scheduled(("US", date.today())) as server:
        yield server


def test_live_video_is_calibrated_corrected_and_filed_for_the_worklists_patient(
    browser, pacs, worklist, scanner
):
    peers = "--dicom-port", 0, "--pacs", pacs.address, "--worklist", worklist.address
    with (
        NetworkCamera(scanner.screen(0), rate=6) as camera,
        running("--video", camera.url, *peers) as (url, process),
        visiting(browser, url) as page,
    ):
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        press(page, "Choose patient")
        page.get_by_text("Müller, Agnès").click()
        expect(page.locator("#patient")).to_contain_text("MRN4471902")
        press(page, "Calibrate")
        expect(page.locator("#calibration")).to_be_visible()
        drag(page, SCREEN, scanner.scale_line)
        page.get_by_label("Length down").fill("4,0 cm")
        press(page, "Set scale")
        expect(page.locator("#state")).to_contain_text("Calibrated")
        expect(page.locator("#scale-state")).to_contain_text("is 40.0 mm deep")

        drag(page, scanner.size, scanner.box(0))
        expect(page.locator(".figure")).to_contain_text("mm")
        expect(page.locator("#result")).to_contain_text("Below scan top")
        camera.show(scanner.screen(10))
        centre = np.reshape(scanner.box(10), (2, 2)).mean(0)
        until(lambda: abs(live_box(url)[0] - scanner.box(10)[0]) < 5)
        expect(page.locator("#result")).to_contain_text("followed")
        expect(page.locator("#accept")).to_be_disabled()
        expect(page.locator("#state")).to_contain_text("Freeze to correct or accept")
        press(page, "Freeze")
        press(page, "Include")
        page.mouse.click(*on_screen(page, scanner.size, *centre))
        expect(page.locator("#result")).to_contain_text("drawn by the operator")
        shown = float(page.locator(".figure").inner_text().split()[0])
        page.get_by_label("Operator").fill("Sono, Sam")
        press(page, "Accept")
        expect(page.locator("#patient")).to_contain_text("1 filed")

        filed = {item.Modality: item for item in delivered(url, pacs, 4)}
        assert {item.StudyInstanceUID for item in filed.values()} == {PATIENT["StudyInstanceUID"]}
        assert (filed["US"].Columns, filed["US"].Rows) == scanner.size
        assert filed["SR"].VerifyingObserverSequence[0].VerifyingObserverName == "Sono^Sam"
        area = filed["SEG"].pixel_array.sum() * (40 / 560) ** 2
        assert reported(filed["SR"], "area") == [(pytest.approx(area, rel=0.01), "mm2")]
        assert reported(filed["SR"], "long axis") == [(pytest.approx(shown, abs=0.051), "mm")]
        assert not any(secret in "".join(asked) for secret in SECRETS)

        camera.show(SyntheticScanner(depth_mm=50).screen(10))
        expect(page.locator("#state")).to_contain_text("Calibration lapsed")
        drag(page, scanner.size, scanner.box(10))
        expect(page.locator("#result")).to_contain_text("Below image top")
        expect(page.locator(".figure")).to_contain_text("px")
        process.send_signal(signal.SIGSTOP)
        page.evaluate("window.timeIsUp = true")
        expect(page.locator(".notice")).to_contain_text("does not answer")
        expect(page.locator(".figure")).to_have_count(0)
        assert not page.evaluate(_ANY_PIXEL)
        expect(page.locator("#health")).to_contain_text("Not connected")


_ANY_PIXEL = """() => {
    const canvas = document.querySelector("canvas"), pen = canvas.getContext("2d");
    return pen.getImageData(0, 0, canvas.width, canvas.height).data.some((v, i) => v && i % 4 < 3);
}"""


def test_on_a_phone_a_typed_patient_stays_text_and_the_next_starts_afresh(browser, pacs, scanner):
    name = "Typed, <img src=x onerror=alert(1)>"
    with (
        NetworkCamera(scanner.screen(0), rate=6) as camera,
        running("--video", camera.url, "--dicom-port", 0, "--pacs", pacs.address) as (url, _),
        visiting(browser, url, PHONE) as page,
    ):
        press(page, "Choose patient")
        page.get_by_label("Name").fill(name)
        page.get_by_label("Patient ID").fill("a\\b")
        press(page, "Start")
        expect(page.locator("#patient-fault")).to_contain_text("no backslash")
        page.get_by_label("Patient ID").fill("77")
        press(page, "Start")
        expect(page.locator("#patient strong")).to_have_text(name)
        press(page, "Freeze")
        expect(page.locator("#state")).to_contain_text("Frozen")
        drag(page, scanner.size, scanner.box(0), finger=True)
        expect(page.locator(".figure")).to_contain_text("px")
        assert not overflows(page) and page.locator("#accept").bounding_box()["height"] >= 48
        page.get_by_label("Operator").fill("Sam")
        page.get_by_role("button", name="Accept").tap()
        expect(page.locator("#toast")).to_contain_text("Accepted")
        assert {item.PatientID for item in delivered(url, pacs, 4)} == {"77"}

        press(page, "Change")
        expect(page.get_by_label("Name")).to_be_empty()
        press(page, "End this visit")
        expect(page.locator("#question")).to_contain_text("visit has ended")
        assert "Typed" not in page.content() and not page.locator(".figure").count()


def test_received_images_are_reviewed_corrected_accepted_and_rejected(browser, pacs):
    port, (rgb, _, box) = free_port(), drawn_scan()
    with (
        running("--dicom-port", port, "--pacs", pacs.address) as (url, _),
        visiting(browser, url, DESKTOP) as page,
    ):
        expect(page.locator("#patient")).to_contain_text("Nothing to review")
        assert dcmtk.storescu(port, "-xy", written(jpeg_loop(5), "a")) == [0]
        assert dcmtk.storescu(port, written(image(), "b")) == [0]
        expect(page.locator("#waiting")).to_have_text("2")
        expect(page.locator("#inbox")).not_to_contain_text("waiting")
        expect(page.locator("#patient")).to_contain_text("Müller, Agnès")
        press(page, "Remove Lesion 1")
        expect(page.locator(".figure")).to_have_count(0)
        page.get_by_label("Operator").fill("Sam")
        page.get_by_label("Frame", exact=True).fill("3")
        expect(page.locator("#frame-number")).to_have_text("Frame 4 of 5")
        drag(page, rgb.shape[1::-1], box)
        expect(page.locator("#result")).to_contain_text("drawn by the operator")
        page.get_by_label("Frame", exact=True).fill("1")
        expect(page.locator("#accept")).to_be_disabled()
        expect(page.locator(".figure")).to_have_count(0)
        page.get_by_label("Frame", exact=True).fill("3")
        press(page, "Accept")
        filed = {item.Modality: item for item in delivered(url, pacs, 4)}
        assert filed["US"].SourceImageSequence[0].ReferencedFrameNumber == 4

        expect(page.locator("#toast")).to_contain_text("Accepted")
        page.locator("#inbox button").click()
        assert page.locator("#toast").is_hidden()
        page.once("dialog", lambda dialog: dialog.accept())
        press(page, "Reject")
        expect(page.locator("#patient")).to_contain_text("Nothing to review")
        health = ask(url, "GET /api/cart").json["health"]
        assert (health["images_waiting"], health["results_waiting"], health["sent"]) == (0, 0, 4)


def test_the_demo_files_what_it_measured(cli):
    outcome = cli("demo", "cart")
    rows = re.findall(r"mm2? +([\d.]+) +([\d.]+)", outcome.out)
    assert outcome.status == 0 and len(rows) == 3
    assert all(float(got) == pytest.approx(float(true), rel=0.12) for true, got in rows)
    filed = {item.Modality: item for item in map(dcmread, Path("kanedge-demo/pacs").iterdir())}
    assert reported(filed["SR"], "area")[0][0] == pytest.approx(float(rows[2][1]), abs=0.06)
    assert Image.open("kanedge-demo/kanedge-cart.png").width > 1000


def test_wrong_options_are_named_and_a_secret_is_not(cli):
    faults = {
        "not both": ["--video", "0", "--igtl-source", "localhost:1"],
        "--video takes": ["--video", "rtps://user:secret@camera"],
        "X0,Y0,X1,Y1": ["--video", "0", "--scan-area", "9,9,1,1"],
        "HOST:PORT": ["--igtl-source", "localhost"],
        "--igtl-allow takes": ["--igtl-port", 0, "--igtl-allow", "anyone"],
    }
    for cause, options in faults.items():
        outcome = cli("cart", "--dicom-port", 0, "--backend", "onnxruntime", *options)
        assert outcome.status == 2 and cause in outcome.err and "secret" not in outcome.err
