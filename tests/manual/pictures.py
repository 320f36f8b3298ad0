"""Makes the manual's pictures, with kanedge itself and from synthetic inputs.

python -m tests.manual.pictures              # all of them
python -m tests.manual.pictures studio.jpg   # or only some
"""

import io
import os
import re
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageFilter

import kanedge
from kanedge.cart.live.serving import LiveSettings, live_half
from kanedge.cart.service import Cart
from kanedge.cart.settings import CartSettings
from kanedge.cli import app
from kanedge.data.synthetic.scans import draw_scan
from kanedge.fleet.inspector import Inspector, Settings
from kanedge.fleet.survey.office import office as serve_office
from kanedge.tasks.images.overlay import overlay
from kanedge.tools.demo.cart import cart_demo
from kanedge.tools.demo.drive import synthetic_drive
from kanedge.tools.demo.survey import survey_synthetic_field
from kanedge.web.studio.app import studio as serve_studio
from tests import scanner
from tests.browser import TABLET, chromium, drag, press, visiting
from tests.cart.carts import Pointing, boxed, examined
from tests.dcmtk import storescu
from tests.fleet.office import collecting
from tests.http_client import ask
from tests.manual.examples import CHECKOUT
from tests.mosquitto import Mosquitto
from tests.samples import leaf_photo, save, write_set
from tests.signals import drawn_beats
from tests.volumes import write_volumes
from tests.waiting import until

FOLDER = CHECKOUT / "docs/images"
_STORED = CHECKOUT / "tests/stored/0.3.0"
_GREEN, _GREY, _RED = "#1a7f5a", "#a5abb3", "#c0392b"


def latencies():
    """Each KAN's ms in docs/own-networks.md: kanedge's, and the best baseline's."""
    row = r"^\| ([^|]*kan) \| ([\d.]+) ms \| ([\d.]+) ms \|"
    rows = re.findall(row, (CHECKOUT / "docs/own-networks.md").read_text(), re.M | re.I)
    return {name: (float(ours), float(baseline)) for name, ours, baseline in rows}


def peer_latencies():
    """Each network's ms from a 720p frame, in docs/speed.md. `leaf` is the first."""
    page = (CHECKOUT / "docs/speed.md").read_text()
    table = page.split("## Against other networks")[1].split("\n## ")[0]
    rows = re.findall(r"^\| ([^|]+) \| [\d.]+ \| ([\d.]+) \|", table, re.M)
    return {name.strip("`"): float(ms) for name, ms in rows}


def _command(line):
    assert not app(line.split(), standalone_mode=False)


def _figure(width, height):
    return Figure((width, height), dpi=100, layout="constrained")


def _rendered(figure):
    figure.savefig(file := io.BytesIO())
    return Image.open(file)


def _panels(pictures, width, height):
    """Side by side, each under its title."""
    figure = _figure(width, height)
    for axes, (title, pixels) in zip(
        figure.subplots(1, len(pictures)), pictures.items(), strict=True
    ):
        axes.imshow(pixels, cmap="magma", vmin=0)
        axes.set_title(title, fontsize=11)
        axes.set_axis_off()
    return figure


def _screenshot(file, height, top="h1"):
    """An offline page, from the element `top` down."""
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1100, "height": height})
        page.goto(Path(file).resolve().as_uri())
        page.locator(top).first.evaluate("top => { top.scrollIntoView(); scrollBy(0, -12) }")
        return Image.open(io.BytesIO(page.screenshot()))


def _against_baselines(axes):
    times = latencies()
    (ours, baseline), rows = np.array(list(times.values())).T, np.arange(len(times))
    bars = axes.barh(rows - 0.2, baseline, 0.4, color=_GREY, label="fastest baseline")
    axes.bar_label(bars, padding=3, fontsize=9)
    bars = axes.barh(rows + 0.2, ours, 0.4, color=_GREEN, label="kanedge INT8")
    labels = [f"{a:g}  ({b / a:.2g}x as fast)" for a, b in times.values()]
    axes.bar_label(bars, labels, padding=3, fontsize=9)
    axes.set_yticks(rows, times)
    axes.set_title("Other projects' KANs, on one core of an AMD EPYC (Zen 5)", fontsize=10)
    axes.legend(loc="lower right", frameon=False)


def _against_peers(axes):
    times = peer_latencies()
    ours, *others = times.values()
    bars = axes.barh(list(times), times.values(), 0.6, color=[_GREEN] + [_GREY] * len(others))
    labels = [f"{ours:.1f}, to its whole result", *(f"{ms:.1f}, to its mask" for ms in others)]
    axes.bar_label(bars, labels, padding=3, fontsize=9)
    axes.set_title("From a 1280x720 frame, on one core of an AMD EPYC (Zen 3)", fontsize=10)
    axes.set_xlabel("median latency in ms")


def latency():
    figure = _figure(8, 5.6)
    panels = figure.subplots(2, height_ratios=(2, 1))
    for axes, draw in zip(panels, (_against_baselines, _against_peers), strict=True):
        draw(axes)
        axes.invert_yaxis()
        axes.margins(x=0.27)
        axes.spines[["top", "right"]].set_visible(False)
    return _rendered(figure)


def leaves():
    model, pictures = kanedge.load("leaf", backend="onnxruntime"), {}
    for seed, severity in enumerate((0.0, 2.5, 9.0, 22.0)):
        rgb = leaf_photo((512, 384), (severity,), seed)[0]
        result = model.predict(rgb)
        title = f"{result.severity_pct:.1f}%, {result.grade}"
        pictures[title] = overlay(rgb, result.mask, result.spec)
    return _rendered(_panels(pictures, 11, 2.35))


def quantized():
    rgb = leaf_photo((512, 384), (15.0,), 3)[0]
    checkpoint = kanedge.load(CHECKOUT / "kanedge/shipped/leaf/leaf.safetensors").predict(rgb)
    bundle = kanedge.load("leaf", backend="onnxruntime").predict(rgb)
    pictures = {
        f"{name}: severity {result.severity_pct:.2f}%": overlay(rgb, result.mask, result.spec)
        for name, result in (("FP32 checkpoint", checkpoint), ("INT8 bundle", bundle))
    }
    changed = checkpoint.mask != bundle.mask
    pictures[f"pixels that differ: {changed.mean():.2%}"] = changed
    return _rendered(_panels(pictures, 10, 2.8))


def prompted():
    rgb, truth = draw_scan((560, 420), np.random.default_rng(2))
    rows, columns = np.nonzero(truth)
    x0, y0, x1, y1 = columns.min() - 14, rows.min() - 8, columns.max() + 9, rows.max() + 15
    result = kanedge.load("ultrasound", backend="onnxruntime").predict(rgb, box=(x0, y0, x1, y1))
    pictures = {
        "scan and box": rgb,
        "mask": overlay(rgb, result.mask, result.spec),
        "uncertainty": result.uncertainty,
    }
    figure = _panels(pictures, 10, 2.8)
    figure.axes[0].plot([x0, x1, x1, x0, x0], [y0, y0, y1, y1, y0], color="gold")
    return _rendered(figure)


def training():
    write_set(Path("orchard"), 48, 8)
    _command("train orchard --out orchard.safetensors --size 64 --epochs 16 --threads 1")
    return Image.open("orchard.curves.png")


def check():
    write_set(Path("orchard"), 10, 4, side=128)
    _command("check orchard --out check.html")
    return _screenshot("check.html", 424, "h2:text('Contact sheet')")


def explain():
    save(Path("photo.png"), leaf_photo()[0])
    _command("explain leaf photo.png --out leaf.html --curves 3")
    return _screenshot("leaf.html", 420, "h2[id]")


def survey():
    _, page = survey_synthetic_field(kanedge.load("leaf", backend="onnxruntime"), Path("map"))
    return _screenshot(page, 792, "h2")


def office():
    with (
        Mosquitto(Path.cwd()) as broker,
        collecting(broker.url) as collector,
        serve_office(collector, port=0) as url,
        chromium() as browser,
        ExitStack() as stack,
    ):
        frames = list(synthetic_drive())
        for name, share in (("rover1", frames[120:216]), ("rover2", frames[:96])):
            settings = Settings(name, broker.url, outbox_dir=name, threads=1)
            robot = stack.enter_context(closing(Inspector(settings)))
            for frame in share:
                robot.inspect(frame)
        until(lambda: collector.tally.stored == 192)
        with visiting(browser, url, {"viewport": {"width": 1100, "height": 800}}) as page:
            page.get_by_text("192 results").wait_for()
            return Image.open(io.BytesIO(page.screenshot()))


def studio():
    rows = (12.0, 3.0), (0.0,), (24.0,), (1.5, 7.0)
    photos = [
        save(Path(f"row{seed + 1}.jpg"), leaf_photo((800, 600), severities, seed)[0])
        for seed, severities in enumerate(rows)
    ]
    window = {"viewport": {"width": 1200, "height": 640}}
    with (
        serve_studio(kanedge.load("leaf", backend="onnxruntime"), port=0) as url,
        chromium() as browser,
        visiting(browser, url, window) as page,
    ):
        page.set_input_files("#files", photos)
        page.get_by_text("4 photos").wait_for()
        page.wait_for_load_state("networkidle")
        return Image.open(io.BytesIO(page.screenshot()))


def cart():
    window = {"viewport": {"width": 1200, "height": 680}}
    with (
        cart_demo(Path("demo")) as shown,
        chromium() as browser,
        visiting(browser, shown.url, window) as page,
    ):
        page.get_by_text("Calibrated", exact=True).wait_for()
        press(page, "Freeze")
        page.get_by_text("Frozen", exact=True).wait_for()
        facts, jpeg = ask(shown.url, "GET /api/live").packet
        middle = Image.open(io.BytesIO(jpeg)).convert("L").crop((140, 100, 540, 380))
        dark = middle.filter(ImageFilter.MaxFilter(9)).point(lambda level: level < 35)
        drag(page, facts["size"], np.add(dark.getbbox(), (120, 80, 160, 120)).tolist())
        page.get_by_text("Box: drawn by the operator").wait_for()
        return Image.open(io.BytesIO(page.screenshot()))


def tablet():
    rgb, _, box = scanner.drawn_scan(size=(560, 420))
    loop = np.stack([np.roll(rgb[..., 0], 6 * n, 1) for n in range(12)])
    tags = {"PatientName": "Synthetic^Ada", "PatientID": "DEMO-1"}
    sent = [
        scanner.image(loop, Laterality="R", SeriesDescription="Breast 10:00", **tags),
        scanner.image(Laterality="L", SeriesDescription="Breast 2:00", **tags),
    ]
    model = kanedge.load("ultrasound", backend="onnxruntime")
    with (
        Cart(model, CartSettings(dicom_port=0, spool_dir="spool"), Pointing()) as service,
        live_half(service, LiveSettings(page_port=0)) as live,
        chromium() as browser,
    ):
        storescu(service.dicom_port, *map(scanner.written, sent, "ab"))
        for frame in (7, 0):
            corners = np.add(box, (6 * frame, 0, 6 * frame, 0)).tolist()
            service.inbox.edit(examined(service).id, frame, boxed(corners))
        with visiting(browser, live.url, TABLET) as page:
            page.get_by_text("Accept 2 frames").wait_for()
            page.get_by_label("Operator").fill("Sono, Sam")
            return Image.open(io.BytesIO(page.screenshot())).resize((576, 768), Image.LANCZOS)


def volume():
    write_volumes(Path("heads"), 1, 0)
    _command(f"run {_STORED}/volumes/bundle heads/train/images --out masks --backend onnxruntime")
    return Image.open("masks/head_0.overlay.jpg")


def beats():
    model = kanedge.load(_STORED / "signals/bundle", backend="onnxruntime")
    figure = _figure(10, 2.4)
    for axes, beat in zip(figure.subplots(1, 3), drawn_beats(3, every=3)[1], strict=True):
        result = model.predict(beat)
        axes.plot(beat, color=_GREY, linewidth=3, label="input")
        axes.plot(result.reconstruction, color=_RED if result.anomaly else _GREEN, label="output")
        verdict = "anomaly" if result.anomaly else "normal"
        axes.set_title(f"score {result.score:.2f}: {verdict}", fontsize=11)
        axes.set(xticks=[], yticks=[])
        axes.legend(frameon=False)
    return _rendered(figure)


def _diagram(boxes, arrows, height):
    """`boxes` gives each text's centre, and an arrow is two boxes' indices and a label."""
    figure = _figure(9, height)
    axes = figure.subplots()
    axes.set_axis_off()
    style = {"boxstyle": "round,pad=0.6", "facecolor": "#e8f3ee", "edgecolor": _GREEN}
    centred = {"ha": "center", "va": "center", "in_layout": False}
    texts = [axes.text(*at, text, bbox=style, **centred) for text, at in boxes.items()]
    for start, end, label in arrows:
        a, b = texts[start], texts[end]
        arrow = {"arrowstyle": "->", "patchA": a.get_bbox_patch(), "patchB": b.get_bbox_patch()}
        axes.annotate("", b.get_position(), a.get_position(), arrowprops=arrow)
        x, y = np.mean([a.get_position(), b.get_position()], 0)
        axes.text(x, y + 0.12, label, fontsize=9, **centred)
    return _rendered(figure)


def node():
    boxes = {
        "field_inspect": (0.42, 0.5),
        "camera: image_topic": (0.11, 0.85),
        "GPS: gps_topic": (0.11, 0.5),
        "odometry: odom_topic": (0.11, 0.15),
        "~/mask, ~/overlay, ~/severity": (0.78, 0.85),
        "/diagnostics": (0.78, 0.5),
        "outbox, then MQTT to the survey": (0.78, 0.15),
    }
    arrows = [(index, 0, "") for index in (1, 2, 3)] + [(0, index, "") for index in (4, 5, 6)]
    return _diagram(boxes, arrows, 1.9)


def fallback():
    names = "bundle", "fastest engine", "other engine", "CPU"
    boxes = {name: (x, 0.5) for name, x in zip(names, (0.06, 0.3, 0.64, 0.94), strict=True)}
    return _diagram(boxes, [(0, 1, "load"), (1, 2, "if it fails"), (2, 3, "if it fails")], 0.8)


_CHARTS = latency, training, explain, survey, office, beats, node, fallback
_PHOTOS = leaves, quantized, prompted, check, studio, cart, tablet, volume
PICTURES = {f"{make.__name__}.png": make for make in _CHARTS}
PICTURES |= {f"{make.__name__}.jpg": make for make in _PHOTOS}


def main(names):
    for name in names:
        with TemporaryDirectory() as scratch:
            os.chdir(scratch)
            picture = PICTURES[name]().convert("RGB")
            os.chdir(CHECKOUT)
        if name.endswith(".png"):  # Charts have few colours, so a palette makes them small.
            picture = picture.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
        save(FOLDER / name, picture, optimize=True, quality=82)


if __name__ == "__main__":
    main(sys.argv[1:] or PICTURES)
