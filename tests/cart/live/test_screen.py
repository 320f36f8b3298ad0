"""The scan area and the calibration."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import dcmread
from pydicom.data import get_testdata_file

from kanedge.cart.live.calibration import Line
from kanedge.cart.live.frames import RawFrame
from kanedge.cart.live.scan_area import find_scan_area
from kanedge.cart.live.screen import Screen
from kanedge.errors import InputError
from kanedge.io.resize import part
from kanedge.tools.demo.scanner import SyntheticScanner
from tests.samples import real_data


def grabbed(rgb):
    return cv2.imdecode(cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], 1)


def grey(rgb):
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def written(rgb, text, at):
    return cv2.putText(rgb, text, at, cv2.FONT_HERSHEY_SIMPLEX, 0.6, (200, 200, 200), 2)


@given(x=st.integers(130, 500), y=st.integers(56, 200), black=st.sampled_from([0, 16, 45]))
def test_the_scan_is_found_to_the_pixel_even_against_the_banner(scanner, x, y, black):
    screen = scanner.screen(0)
    screen[56:, 125:] = 0
    screen[56:] = np.maximum(screen[56:], black)
    area = (x, y, x + 500, y + 300)
    part(screen, area)[:] = scanner.scan(0)[:300, :500]
    slack = 8 if black > 16 else 1  # Against grey, the JPEG's blocks hide a faint edge.
    assert np.abs(np.subtract(find_scan_area(grey(grabbed(screen))), area)).max() <= slack


def test_a_scan_that_fills_the_frame_is_kept_whole_and_a_menu_is_no_scan(scanner):
    lit = np.ascontiguousarray(scanner.scan(0)[:400])
    assert find_scan_area(grey(lit)) == (0, 0, 680, 400)
    menu = scanner.screen(0)
    part(menu, scanner.area)[:] = 0
    for row in range(12):
        written(menu, "Patient name, date of birth and ID", (320, 130 + 26 * row))
    with pytest.raises(InputError, match="no scan"):
        Screen(None).scan(RawFrame(menu))


def test_real_screens_keep_their_scan_and_lose_their_captions():
    """The bounds are model-labelled."""
    linear = dcmread(get_testdata_file("examples_jpeg2k.dcm")).pixel_array
    assert np.abs(np.subtract(find_scan_area(grey(linear)), (14, 108, 623, 337))).max() <= 10
    screen, sector = Screen(None), dcmread(get_testdata_file("examples_ybr_color.dcm")).pixel_array
    scans = [screen.scan(RawFrame(rgb, arrived=index / 10)) for index, rgb in enumerate(sector)]
    assert not any(changed for _, changed in scans[1:])
    assert 160 < scans[-1][0].rgb.shape[0] < 200 and 140 < scans[-1][0].rgb.shape[1] < 250


def test_real_scans_with_dark_depths_are_not_taken_for_new_geometry(scanner):
    screen, changes = Screen(None), []
    for index, path in enumerate(sorted(real_data("busi").glob("val/*.jpg"))[::2]):
        rgb = scanner.screen(0)
        part(rgb, scanner.area)[:] = cv2.resize(cv2.imread(str(path)), scanner.size)
        view, changed = screen.scan(RawFrame(grabbed(rgb), arrived=index))
        changes.append(changed)
    assert not any(changes[1:]) and view.rgb.shape[1::-1] == scanner.size


CLOCK = [0]


def scale_of(screen, rgb, later=1):
    """By default, so long after the last frame that the scan is searched for again."""
    CLOCK.append(CLOCK[-1] + later)
    regions = screen.scan(RawFrame(grabbed(rgb), arrived=CLOCK[-1]))[0].regions
    return regions[0].scale.mm_per_px if regions else None


def calibrating(frames, area=None):
    screen = Screen(area)
    assert scale_of(screen, frames[0]) is None
    screen.begin_calibration()
    for rgb in frames[1:]:
        scale_of(screen, rgb)
    return screen


def ticking(scanner, index):
    """With a clock in the banner, and a frame counter in the margin."""
    return written(
        written(scanner.screen(index), f"9:{index}", (800, 36)), f"{index % 3}", (30, 500)
    )


def narrower(scanner):
    rgb = scanner.screen(9)
    rgb[100:660, 300:340] = rgb[100:660, 940:980] = 0
    return rgb


def relabelled(scanner):
    rgb = scanner.screen(9)
    rgb[200:240, :200] = SyntheticScanner(depth_mm=80).screen(9)[200:240, :200]
    return rgb


@pytest.mark.parametrize("area", [None, (300, 100, 980, 660)], ids=["found", "given"])
@pytest.mark.parametrize(
    "change",
    [
        lambda _: SyntheticScanner(depth_mm=45).screen(9),
        narrower,
        relabelled,
        lambda scanner: cv2.resize(scanner.screen(9), (1920, 1080)),
    ],
    ids=["depth", "width", "label", "resolution"],
)
def test_a_calibration_lapses_on_the_first_changed_frame_and_for_good(scanner, change, area):
    screen = calibrating([ticking(scanner, index) for index in range(4)], area)
    screen.calibrate([Line(ends=scanner.scale_line, mm=40)])
    for index in (17, 46, 88):
        assert scale_of(screen, ticking(scanner, index)) == pytest.approx((40 / 560, 40 / 560))
    assert scale_of(screen, change(scanner), later=0.01) is None
    assert scale_of(screen, scanner.screen(0)) is None and screen.scale_state == "lapsed"


def test_a_scale_drawn_over_the_scan_is_watched_too(scanner):
    def ticked(index, step):
        rgb = scanner.screen(index)
        for y in range(300, 650, step):
            rgb[y : y + 3, 950:960] = 255
        return rgb

    screen = calibrating([ticked(index, 100) for index in range(0, 30, 5)])
    screen.calibrate([Line(ends=(955, 301, 955, 601), mm=30)])
    assert scale_of(screen, ticked(77, 100)) == pytest.approx((0.1, 0.1))
    assert scale_of(screen, ticked(78, 80)) is None


def test_a_second_line_measures_stretched_video(scanner):
    screen = calibrating([scanner.screen(0)])
    screen.calibrate([Line(ends=scanner.scale_line, mm=40), Line(ends=(300, 99, 980, 99), mm=34)])
    assert scale_of(screen, scanner.screen(1)) == pytest.approx((0.05, 40 / 560))


def test_a_calibration_that_cannot_be_trusted_is_refused(scanner):
    screen, ends = calibrating([scanner.screen(0)]), scanner.scale_line
    faults = {
        "4 mm deep": [Line(ends=ends, mm=4)],
        "100 pixels": [Line(ends=(1004, 100, 1004, 170), mm=5)],
        "two marks": [Line(ends=(200, 100, 200, 660), mm=40)],
        "across": [Line(ends=ends, mm=40)] * 2,
    }
    for message, lines in faults.items():
        with pytest.raises(InputError, match=message):
            screen.calibrate(lines)
    scale_of(screen, SyntheticScanner(depth_mm=50).screen(1))
    with pytest.raises(InputError, match="has changed"):
        screen.calibrate([Line(ends=ends, mm=40)])


@pytest.mark.parametrize("paper", [0, 220], ids=["black", "a form"])
def test_text_that_takes_the_scans_place_is_not_passed_on(scanner, paper):
    screen, page = calibrating([scanner.screen(0)]), scanner.screen(0)
    screen.calibrate([Line(ends=scanner.scale_line, mm=40)])
    part(page, scanner.area)[:] = 0
    page[200:500, 400:800] = paper
    for row in range(4):
        written(page, "DOE JANE 1970-01-01", (420, 240 + 50 * row))
    with pytest.raises(InputError, match="no scan"):
        screen.scan(RawFrame(grabbed(page)))
    assert scale_of(screen, scanner.screen(1))


def test_a_given_area_ignores_patches_outside_it(scanner):
    screen, busy = Screen((300, 100, 600, 400)), scanner.screen(0)
    busy[60:700, 620:1270] = np.random.default_rng(0).integers(60, 200, (640, 650, 1))
    frames = enumerate([scanner.screen(0), busy, scanner.screen(0)])
    assert [screen.scan(RawFrame(rgb, arrived=at))[1] for at, rgb in frames] == [True, False, False]
