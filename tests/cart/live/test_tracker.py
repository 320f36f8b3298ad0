import cv2
import numpy as np
import pytest

from kanedge.cart.live.tracker import Tracker
from kanedge.tasks.prompted.boxes import box_around
from tests.samples import real_data


def test_the_box_does_not_drift_over_many_sways(scanner):
    tracker = Tracker(scanner.scan(0)[..., 0].copy(), scanner.box(0))
    for index in range(3, 600, 3):
        box = tracker.follow(scanner.scan(index)[..., 0].copy())
        assert np.abs(np.subtract(box, scanner.box(index))).max() <= 3


@pytest.fixture(scope="module")
def lesions():
    def read(path):
        return cv2.resize(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), (384, 320))

    paths = sorted(real_data("busi").glob("val/*.jpg"))[::2]
    masks = (read(path.with_name(f"{path.stem}_mask.png")) > 127 for path in paths)
    boxes = (np.add(box_around(mask), (-6, -6, 6, 6)).clip(0, (384, 320) * 2) for mask in masks)
    return list(zip(map(read, paths), boxes, strict=True))


def test_real_lesions_are_followed_as_they_slide_and_swell_under_new_speckle(lesions):
    rng, kept = np.random.default_rng(0), []
    grains = [np.exp(cv2.GaussianBlur(g, (0, 0), 1)) for g in rng.normal(0, 0.5, (8, 320, 384))]
    for grey, box in lesions:
        tracker, corners = Tracker(grey, box), box.reshape(2, 2)
        for step, grain in enumerate(grains, 1):
            zoom = 1 + 0.015 * step
            shift = corners.mean(0) * (1 - zoom) + (3 * step, step)
            moved = cv2.warpAffine(grey, np.column_stack([np.eye(2) * zoom, shift]), (384, 320))
            found = tracker.follow(cv2.convertScaleAbs(moved * grain))
        true = (corners * zoom + shift).ravel().clip(0, (384, 320) * 2)
        kept.append(bool(found) and np.abs(found - true).max() < 0.08 * np.ptp(corners, 0).max())
    assert np.mean(kept) > 0.85


def test_the_box_lets_go_of_a_real_lesion_that_fades_into_other_tissue(lesions):
    normals, held = sorted(real_data("busi-normal").glob("val/*.jpg")), []
    for (grey, box), path in zip(lesions, normals, strict=False):
        other = cv2.resize(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), (384, 320))
        tracker = Tracker(grey, box)
        for share in np.linspace(0, 1, 10):
            found = tracker.follow(cv2.addWeighted(grey, 1 - share, other, share, 0))
        held.append(bool(found))
    assert np.mean(held) < 0.1
