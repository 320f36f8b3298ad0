import cv2
import numpy as np
import pytest

from kanedge.tasks.images.quality import marks
from tests.samples import leaf_photo

RGB = leaf_photo((256, 256))[0]


@pytest.mark.parametrize(
    ("spoil", "mark"),
    [
        (lambda rgb: cv2.GaussianBlur(rgb, (0, 0), 2.5), "blurred"),
        (lambda rgb: cv2.blur(rgb, (15, 1)), "blurred"),
        (lambda rgb: rgb // 7, "underexposed"),
        (lambda rgb: cv2.convertScaleAbs(rgb, alpha=4), "overexposed"),
        (lambda rgb: np.ascontiguousarray(rgb[..., [1, 2, 0]]), "unfamiliar"),
    ],
)
def test_spoiled_frames_are_marked(leaf, spoil, mark):
    assert leaf.predict(RGB).quality == ()
    spoiled = leaf.predict(spoil(RGB))
    assert mark in marks(
        spoiled.pixels, leaf.predict(RGB).network_mask, leaf.spec, spoiled.ood_score
    )


def test_a_sharp_close_up_of_parallel_veins_is_not_blurred(leaf):
    widths = np.random.default_rng(0).integers(5, 14, 60)
    veins = np.repeat(np.arange(60) % 2, widths)[:320] * 50
    rgb = np.tile(np.add.outer(veins, (50, 110, 40)), (256, 1, 1)).astype(np.uint8)
    cv2.ellipse(rgb, (160, 128), (14, 22), 0, 0, 360, (90, 50, 30), -1)
    mask = np.ones((256, 320), np.uint8)
    assert marks(rgb, mask, leaf.spec, -9) == ()
    assert marks(cv2.GaussianBlur(rgb, (0, 0), 3), mask, leaf.spec, -9) == ("blurred",)
