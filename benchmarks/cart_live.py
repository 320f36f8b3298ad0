"""`kanedge cart` on 1280x720 video at 30 fps, calibrated and following a box. Prints JSON.

Each frame carries its number in the scan, as a row of squares. Delay runs from when the camera
sends a frame until its picture and outline are decoded by a client, or drawn by Chromium. The
camera and the clients share the machine with the cart.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import harness  # noqa: F401  It puts the tests on the path.
import numpy as np
import psutil
import simplejpeg
import typer

from kanedge.tools.demo.scanner import PERIOD, RATE, SyntheticScanner
from tests.browser import chromium, visiting
from tests.http_client import ask
from tests.mjpeg import NetworkCamera
from tests.waiting import until

BITS, SQUARE, ROW = 8, 16, 500
CYCLE = 2 * PERIOD  # frames, so a delay is known up to eight seconds
# Notes when the page draws a picture, and the number on it.
WATCH_DRAWING = f"""() => {{
    const strip = new OffscreenCanvas({BITS * SQUARE}, 1);
    const pen = strip.getContext("2d", {{willReadFrequently: true}});
    const draw = CanvasRenderingContext2D.prototype.drawImage, seen = new WeakSet();
    window.drawn = [];
    CanvasRenderingContext2D.prototype.drawImage = function (image, ...place) {{
        draw.call(this, image, ...place);
        if (seen.has(image)) return;
        seen.add(image);
        pen.drawImage(image, {-SQUARE}, {-ROW});
        const row = pen.getImageData(0, 0, {BITS * SQUARE}, 1).data;
        let number = 0;
        for (let bit = 0; bit < {BITS}; bit++)
            number += (row[4 * {SQUARE} * (bit + 0.5)] > 90) << bit;
        const outlined = () => Boolean(document.querySelector(".figure"));
        queueMicrotask(() => drawn.push([number, Date.now() / 1000, outlined()]));
    }};
}}"""


class NumberedCamera(NetworkCamera):
    def __init__(self, scanner: SyntheticScanner) -> None:
        super().__init__(scanner.screen(0), RATE)
        self.sent: list[list[float]] = [[] for _ in range(CYCLE)]
        self._jpegs, (left, top) = [], scanner.area[:2]
        for number in range(CYCLE):
            screen, y = scanner.screen(number), top + ROW - SQUARE // 2
            for bit in range(BITS):
                x = left + SQUARE * (bit + 1)
                screen[y : y + SQUARE, x : x + SQUARE] = 150 if number >> bit & 1 else 30
            self._jpegs.append(self.encoded(screen))

    def frame(self, index: int) -> bytes:
        self.sent[index % CYCLE].append(time.time())
        return self._jpegs[index % CYCLE]

    def figures(self, name: str, seen: list[tuple[int, float]], seconds: float) -> dict[str, float]:
        delays = [1000 * (at - max(t for t in self.sent[n] if t <= at)) for n, at in seen]
        return {
            f"{name}, outlined frames a second": len(seen) / seconds,
            f"{name}, median ms": float(np.median(delays)),
            f"{name}, 99th percentile ms": float(np.percentile(delays, 99)),
        }


def number_on(jpeg: bytes) -> int:
    row = simplejpeg.decode_jpeg(jpeg)[ROW, SQUARE * 3 // 2 :: SQUARE, 0][:BITS]
    return int((row > 90) @ 2 ** np.arange(BITS))


@contextmanager
def cart(video: str) -> Iterator[tuple[str, psutil.Popen]]:
    with TemporaryDirectory() as folder:
        options = ["--video", video, "--spool-dir", f"{folder}/spool", "--dicom-port", "0"]
        command = [sys.executable, "-m", "kanedge", "cart", *options, "--page-port", "0"]
        with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.stdout.readline().split()[-1], process
            finally:
                process.terminate()


def prepare(url: str, scanner: SyntheticScanner) -> None:
    """Calibrate, and draw the box."""
    until(lambda: ask(url, "GET /api/live").packet[0]["view"])
    lines = ask(url, "POST /api/live/screen").packet[0]
    lines["lines"] = [{"ends": scanner.scale_line, "mm": scanner.depth_mm}]
    assert ask(url, "POST /api/live/calibration", lines).status == 200
    facts, jpeg = ask(url, "GET /api/live").packet
    order = {"view": facts["view"], "action": "box", "points": scanner.box(number_on(jpeg))}
    assert ask(url, "POST /api/live/edit", order).status == 200
    until(lambda: (ask(url, "GET /api/live").packet[0]["found"] or {}).get("origin") == "followed")


def with_a_client(
    url: str,
    process: psutil.Popen,
    camera: NumberedCamera,
    scanner: SyntheticScanner,
    seconds: float,
) -> dict[str, float]:
    seen, memory, facts = [], [], {"version": -1, "view": None}
    start, worked = time.monotonic(), sum(process.cpu_times()[:2])
    while time.monotonic() - start < seconds:
        line = f"GET /api/live?after={facts['version']}&have={facts['view']}"
        facts, jpeg = ask(url, line).packet
        if jpeg and facts["found"]:
            seen.append((number := number_on(jpeg), time.time()))
            (lesion,) = facts["found"]["lesions"]
            assert np.abs(np.subtract(lesion["box"], scanner.box(number))).max() < 8
            assert lesion["measures"]["unit"] == "mm"
            memory.append(process.memory_info().rss / 1e6)
    fifth = max(1, len(memory) // 5)
    return camera.figures("to a client", seen, seconds) | {
        "the cart's CPU, ms a frame": 1000 * (sum(process.cpu_times()[:2]) - worked) / len(seen),
        "the cart's memory in the second fifth, MB": float(np.median(memory[fifth : 2 * fifth])),
        "the cart's memory in the last fifth, MB": float(np.median(memory[-fifth:])),
    }


def with_chromium(url: str, camera: NumberedCamera, seconds: float) -> dict[str, float]:
    with chromium() as browser, visiting(browser, url) as page:
        page.wait_for_selector(".figure")
        time.sleep(seconds / 10)  # The browser is still starting.
        page.evaluate(WATCH_DRAWING)
        time.sleep(seconds)
        drawn = page.evaluate("drawn")
    seen = [(number, at) for number, at, outlined in drawn if outlined]
    return camera.figures("to Chromium's canvas", seen, drawn[-1][1] - drawn[0][1] + 1 / RATE)


def main(quick: bool = False, minutes: float = 10, browser_minutes: float = 1) -> None:
    scanner = SyntheticScanner()
    with NumberedCamera(scanner) as camera, cart(camera.url) as (url, process):
        prepare(url, scanner)
        figures = with_a_client(url, process, camera, scanner, 2 if quick else 60 * minutes)
        figures |= with_chromium(url, camera, 1.5 if quick else 60 * browser_minutes)
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
