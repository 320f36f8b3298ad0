from dataclasses import replace

import cv2
import numpy as np
import pytest

from kanedge import InputError
from kanedge.metrics.leaf_area import Lens, with_areas
from tests.samples import leaf_photo

LENS = Lens((1280, 1024), (900, 880), (650, 500))


@pytest.fixture(scope="module")
def result(leaf):
    return leaf.predict(leaf_photo((640, 512))[0])


def photographed(result, lens, metres):
    """A leaf of 20 by 15 cm with a lesion of 5 by 6, well off the axis, as OpenCV projects it."""
    mask = np.zeros((1024, 1280), np.uint8)
    matrix = np.array([[900, 0, 650], [0, 880, 500], [0, 0, 1.0]])
    project = cv2.fisheye.projectPoints if lens.fisheye else cv2.projectPoints
    for index, (x0, y0, x1, y1) in ((1, (0.1, 0.05, 0.3, 0.2)), (2, (0.2, 0.1, 0.25, 0.16))):
        corners = np.array(
            [(x, y, metres) for x, y in ((x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0))]
        )
        edge = np.linspace(corners[:-1], corners[1:], 20, axis=1).reshape(-1, 1, 3)
        bend = np.array(lens.distortion or [0.0] * 4)
        outline = project(edge, np.zeros((3, 1)), np.zeros((3, 1)), matrix, bend)[0]
        cv2.fillPoly(mask, [np.rint(outline).astype(np.int32)], index)
    return replace(result, network_mask=mask[1::2, 1::2])


@pytest.mark.parametrize(
    "lens",
    [
        LENS,
        replace(LENS, distortion=(-0.25, 0.08, 0.001, 0, 0)),
        replace(LENS, distortion=(0.02, 0, 0, 0), fisheye=True),
    ],
)
def test_a_leaf_of_known_size_measures_so_through_any_lens(result, lens):
    found = with_areas(photographed(result, lens, 0.6), lens, 0.6)
    assert (found.leaf_cm2, found.lesion_cm2) == pytest.approx((300, 30), rel=0.04)


def test_a_depth_images_holes_and_the_ground_behind_do_not_count(result):
    seen = photographed(result, LENS, 0.8)
    depth = np.where(np.roll(seen.network_mask, 1, 1), 0.8, 3).astype(np.float32)
    depth[::5], depth[:, ::7] = 0, np.nan
    assert with_areas(seen, LENS, depth).leaf_cm2 == pytest.approx(300, rel=0.04)
    depth[::2] = 0
    assert with_areas(seen, LENS, depth).leaf_cm2 is None


def test_a_calibration_or_depth_of_another_view_is_refused(result):
    for lens, distance in (
        (replace(LENS, size=(1280, 720)), 1),
        (LENS, np.ones((9, 16))),
        (LENS, 0),
    ):
        with pytest.raises(InputError):
            with_areas(result, lens, distance)
    with pytest.raises(InputError, match="not calibrated"):
        Lens((640, 512), (0, 0), (0, 0))
