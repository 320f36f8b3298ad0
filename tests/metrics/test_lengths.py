import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanedge.io.dicom.scan import Scan
from kanedge.metrics.lengths import measure
from kanedge.metrics.scale import Region, Scale, scale_for
from tests.scanner import image, region, written


def ellipse(size, centre, diameters, degrees, mm):
    """Diameters in millimetres, on pixels of `mm` a side."""
    x = (np.arange(size[0]) + 0.5 - centre[0]) * mm[0]
    y = (np.arange(size[1])[:, None] + 0.5 - centre[1]) * mm[1]
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.hypot((x * c + y * s) / diameters[0], (y * c - x * s) / diameters[1]) <= 0.5


@given(st.floats(12, 24), st.floats(0.45, 1), st.floats(0, 180), *[st.floats(0.06, 0.15)] * 2)
def test_a_phantom_is_within_two_percent_on_unequal_pixels(long, ratio, degrees, across, down):
    mask = ellipse((420, 420), (210.3, 209.8), (long, long * ratio), degrees, (across, down))
    found = measure(mask, Scale((across, down)))
    assert (found.longest, found.perpendicular) == pytest.approx((long, long * ratio), rel=0.02)
    assert found.area == pytest.approx(np.pi / 4 * long * long * ratio, rel=0.02)
    one, other = (
        np.subtract(*ends) * (across, down)
        for ends in (found.longest_ends, found.perpendicular_ends)
    )
    assert one @ other == pytest.approx(0, abs=1e-6)


def test_each_lesion_takes_the_scale_of_its_own_region():
    scales = (0.08, 0.12), (0.2, 0.15)
    panes = [
        region((0, 20, 300, 300), scales[0], ReferencePixelX0=150, ReferencePixelY0=10),
        region((300, 20, 600, 300), scales[1]),
        region((0, 300, 600, 400), (0.1, 5), units=(4, 7)),
    ]
    size = 600, 400
    left, right = (
        ellipse(size, (x, 150), (16, 9), 0, mm) for x, mm in zip((150, 450), scales, strict=True)
    )
    scan = Scan(written(image((left | right) * np.uint8(200), regions=panes), "a.dcm"))
    bright, is_left = scan.picture()[..., 0] > 100, np.arange(600) < 300
    one, other = (
        measure(m, scale_for(m, scan.regions)) for m in (bright & is_left, bright & ~is_left)
    )
    for found in (one, other):
        assert (found.longest, found.perpendicular) == pytest.approx((16, 9), rel=0.02)
    assert (one.depth, one.depth_from) == (pytest.approx(120 * 0.12 - 4.5, abs=0.12), "probe")
    assert (other.depth, other.depth_from) == (pytest.approx(130 * 0.15 - 4.5, abs=0.15), "region")
    for centre in ((300, 150), (150, 350), (150, 300), (150, 15)):
        assert scale_for(ellipse(size, centre, (40, 30), 0, (1, 1)), scan.regions) is None


@pytest.mark.parametrize("surface", [None, 400])
def test_depth_leaves_out_the_banner_and_ignores_a_colour_box(surface):
    mask = np.zeros((500, 400), bool)
    mask[234:300, 150:250] = True
    colour = Region((100, 200, 300, 350), Scale((0.1, 0.1)))
    tissue = Region((0, 140, 400, 500), Scale((0.1, 0.1), surface))
    found = measure(mask, scale_for(mask, [colour, tissue]))
    assert (found.depth, found.depth_from) == (pytest.approx(9.4), "region")


def test_overlapping_regions_must_agree():
    mask, whole = ellipse((200, 200), (100, 100), (40, 30), 0, (1, 1)), (0, 0, 200, 200)
    tissue = Region(whole, Scale((0.1, 0.1), 5))
    assert scale_for(mask, [Region((50, 50, 150, 150), Scale((0.1, 0.1))), tissue]).surface_y == 5
    assert scale_for(mask, [tissue, Region((50, 50, 150, 150), Scale((0.05, 0.05)))]) is None


@pytest.mark.parametrize(
    "regions",
    [
        [],
        [region((0, 0, 800, 640))],
        [region((0, 0, 400, 320)), region((400, 0, 800, 320))],
        [region((0, 0, 400, 320), (0, 0))],
        [region((0, 0, 400, 320), (np.nan, 0.1))],
    ],
)
def test_a_missing_or_impossible_region_gives_pixels(regions):
    scan = Scan(written(image(regions=regions, PixelSpacing=[0.1, 0.1]), "a.dcm"))
    mask = ellipse(scan.size, (200, 160), (80, 50), 0, (1, 1))
    found = measure(mask, scale_for(mask, scan.regions), (3000, 3300))
    assert (found.unit, found.area, found.area_interval) == ("px", mask.sum(), (3000, 3300))


def test_specks_dots_and_nothing():
    mask = ellipse((300, 200), (100, 100), (80, 50), 0, (1, 1))
    mask[5, 290] = True
    assert measure(mask, None).longest == pytest.approx(80, abs=1)
    assert measure(mask[:20], None).area == 1 and measure(mask[:2], None) is None
