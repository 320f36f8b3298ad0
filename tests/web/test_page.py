import csv
import io
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import kanedge
from kanedge.data.synthetic.scans import draw_scan
from kanedge.web.studio.app import studio
from tests.browser import DESKTOP, PHONE, chromium, drag, on_screen, overflows, visiting
from tests.http_client import ask
from tests.mjpeg import NetworkCamera
from tests.samples import leaf_photo, save
from tests.waiting import until


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    film = tmp_path_factory.mktemp("camera") / "leaf.mjpeg"
    frame = save(film.with_suffix(".jpg"), leaf_photo()[0], quality=95).read_bytes()
    film.write_bytes(frame * 3)
    camera = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={film}"]
    with chromium("--use-fake-ui-for-media-stream", *camera) as browser:
        yield browser


def downloaded(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return Path(download.value.path()).read_bytes()


def rows(page):
    return list(csv.DictReader(io.StringIO(downloaded(page, "CSV").decode("utf-8-sig"))))


def pink_pixels(page):
    seen = np.asarray(Image.open(io.BytesIO(page.locator("canvas").screenshot())))[..., :3]
    return np.count_nonzero(np.abs(seen - np.array([255, 40, 160])).max(2) < 60)


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_folder_is_measured_shown_and_downloaded(browser, leaf, device):
    rgb, markup = leaf_photo()[0], "<img src=x onerror=alert(1)> and a long name to follow it.png"
    save(Path("row", "2.png"), rgb)
    save(Path("row", "deeper", markup), leaf_photo(severities=())[0])
    for name in ("10.jpg", "._2.png", "Thumbs.db", ".3.png", "film.mp4", "notes.txt"):
        Path("row", name).write_text("no photo")
    with Path("row", "huge.tif").open("wb") as file:
        file.truncate(64_000_001)
    with studio(leaf, port=0) as url, visiting(browser, url, device) as page:
        expect(page.get_by_text("up to 64 MB each")).to_be_visible()
        page.set_input_files("#folder", "row")
        expect(page.locator("#count")).to_have_text("4 photos")
        expect(page.locator("#photos div span")).to_have_text(
            ["2.png", "10.jpg", markup, "huge.tif"]
        )
        expect(page.locator("nav .passed")).to_have_text(
            "Passed over 3 files: 1 hidden (.3.png); 2 not named as a photo (film.mp4, notes.txt)."
        )
        expect(page.locator(".figure")).to_contain_text(f"{leaf.predict(rgb).severity_pct:.1f} %")
        assert pink_pixels(page) > 100 and not overflows(page)
        page.get_by_role("button", name="Photo", exact=True).click()
        until(lambda: not pink_pixels(page))
        page.get_by_role("button", name="Uncertainty").click()
        expect(page.locator("#doubt")).to_be_visible()

        page.get_by_text(markup).click()
        expect(page.locator("#result")).to_contain_text("No leaf in the frame")
        assert not overflows(page)
        assert [bool(row["error"]) for row in rows(page)] == [False, True, False, True]
        page.get_by_role("button", name="Remove").click()
        expect(page.locator("#result")).to_contain_text("Larger than the limit of 64 MB")
        page.reload()
        expect(page.locator("#count")).to_have_text("3 photos")
        names = zipfile.ZipFile(io.BytesIO(downloaded(page, "LabelMe"))).namelist()
        assert names == ["classes.txt", "row/2.png", "row/2.json"]
        expect(page.get_by_role("alert")).to_have_text("Left out 2 photos that were not measured.")


def test_a_dropped_folder_is_read_whole(browser, leaf):
    for index in range(2):
        save(Path("row", str(index), "a.png"), leaf_photo()[0])
    with studio(leaf, port=0) as url, visiting(browser, url) as page:
        expect(page.locator("#welcome")).to_be_visible()
        session = page.context.new_cdp_session(page)
        data = {"items": [], "files": [str(Path("row").resolve())], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            session.send(
                "Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 400, "data": data}
            )
        expect(page.locator("#count")).to_have_text("2 photos")
        assert [row["source"] for row in rows(page)] == ["row/0/a.png", "row/1/a.png"]
        page.set_input_files("#files", ["row/0/a.png", "row/1/a.png"])
        expect(page.locator(".where:visible")).to_have_text(["row/0", "row/1", "no. 1", "no. 2"])


def test_a_scrolled_list_stays_under_its_header_and_a_failed_download_says_so(browser, leaf):
    with ExitStack() as server:
        url = server.enter_context(studio(leaf, port=0))
        for index in range(30):
            ask(url, "POST /api/photos", b"no photo", {"X-Name": f"{index}.jpg"})
        with visiting(browser, url) as page:
            page.get_by_text("29.jpg").scroll_into_view_if_needed()
            box = page.locator("#clear").bounding_box()
            under = "([x, y]) => document.elementFromPoint(x, y).id"
            assert page.evaluate(under, [box["x"] + 20, box["y"] + 20]) == "clear"
            server.close()
            page.get_by_role("button", name="CSV").click()
            expect(page.get_by_role("alert")).to_contain_text(
                "Nothing was downloaded: kanedge does"
            )


@pytest.mark.parametrize("own", [True, False], ids=["the browser's", "the server's"])
def test_a_camera_is_watched_and_a_frame_kept(browser, leaf, own):
    with (
        NetworkCamera(leaf_photo()[0]) as camera,
        studio(leaf, port=0, camera=None if own else camera.url) as url,
        visiting(browser, url) as page,
    ):
        page.get_by_role("button", name="Watch a camera").click()
        expect(page.locator("#result .chip")).to_have_text("moderate")
        page.get_by_role("button", name="Keep this frame").click()
        expect(page.locator("#photos small:visible")).to_contain_text("moderate")
        if own:
            page.get_by_role("button", name="Stop").click()
        else:
            camera.unplug()
            expect(page.get_by_role("alert")).to_contain_text("stopped sending frames")
        expect(page.locator("#about")).to_contain_text("camera-001.jpg")


def test_a_fingers_box_and_click_reach_the_model_where_they_were_made(browser):
    model = kanedge.load("ultrasound", threads=1, backend="onnxruntime")
    size = (600, 440)
    rgb, truth = draw_scan(size, np.random.default_rng(1))
    ys, xs = np.nonzero(truth)
    box = np.array([xs.min() - 8, ys.min() - 8, xs.max() + 8, ys.max() + 8])
    files = [save(Path(name), rgb) for name in ("a.png", "b.png")]
    with studio(model, port=0) as url, visiting(browser, url, PHONE) as page:
        page.set_input_files("#files", files)
        expect(page.locator("#result")).to_contain_text("Drag a box")
        drag(page, size, box.tolist(), finger=True)
        expect(page.locator(".figure")).to_be_visible()
        first, unboxed = rows(page)
        drawn = [int(first[key]) for key in ("x0", "y0", "x1", "y1")]
        assert np.abs(drawn - box).max() <= 2 and "no box" in unboxed["error"]
        assert int(first["area_px"]) == model.predict(rgb, drawn).findings[0].area_px > 0
        assert pink_pixels(page) > 50 and not overflows(page)

        page.get_by_role("button", name="Include").click()
        with page.expect_response("**/overlay"):
            page.touchscreen.tap(*on_screen(page, size, box[2] + 20, ys.mean()))
        assert abs(int(rows(page)[0]["x1"]) - box[2] - 21) <= 2
        with page.expect_response("**/overlay"):
            page.get_by_role("button", name="Undo").click()
        assert rows(page)[0] == first
        names = zipfile.ZipFile(io.BytesIO(downloaded(page, "LabelMe"))).namelist()
        assert names == ["classes.txt", "a.png", "a.json"]

        def prompt():
            return ask(url, "GET /api/studio").json["photos"][0]["prompt"]

        with visiting(browser, url, PHONE) as other:
            expect(other.locator(".figure")).to_be_visible()
            for count, tab in enumerate((page, other, page), 1):
                tab.get_by_role("button", name="Exclude").click()
                tab.touchscreen.tap(*on_screen(tab, size, box[0] + 9 * count, box[1] + 4))
                until(lambda count=count: len(prompt()["clicks"]) == count)
        page.reload()
        page.get_by_role("button", name="Undo").click()
        until(lambda: len(prompt()["clicks"]) == 2)
        assert prompt()["boxes"] == [drawn]
