"""Debian's Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.samples import need

DESKTOP = {"viewport": {"width": 1366, "height": 800}}
PHONE = {"viewport": {"width": 375, "height": 760}, "has_touch": True, "is_mobile": True}
TABLET = {"viewport": {"width": 768, "height": 1024}, "has_touch": True, "is_mobile": True}
expect.set_options(timeout=30_000)


@contextmanager
def chromium(*arguments):
    program = need(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        # No name resolves, so neither the browser nor a page can reach past loopback.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[offline, *arguments])


@contextmanager
def visiting(browser, url, device=DESKTOP):
    """The page. A script error, or a request to anywhere else, fails the test."""
    with browser.new_context(**device) as context:
        page, faults, own = context.new_page(), [], url.partition("?")[0]
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.goto(url)
        yield page
        assert not faults


def on_screen(page, size, x, y):
    """Where a pixel of an image of `size` lies, when the canvas shows all of it."""
    page.locator("canvas").scroll_into_view_if_needed()
    area = page.locator("canvas").bounding_box()
    scale = min(area["width"] / size[0], area["height"] / size[1])
    return (
        area["x"] + area["width"] / 2 + (x - size[0] / 2) * scale,
        area["y"] + area["height"] / 2 + (y - size[1] / 2) * scale,
    )


def drag(page, size, corners, finger=False):
    start, end = on_screen(page, size, *corners[:2]), on_screen(page, size, *corners[2:])
    if finger:
        session = page.context.new_cdp_session(page)
        for kind, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
            touches = [{"x": x, "y": y} for x, y in points]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
        return
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]
