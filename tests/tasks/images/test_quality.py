import cv2
import numpy as np
import pytest

from kanedge.tasks.images.quality import marks
from tests.samples import leaf_photo

RGB, MASK = leaf_photo((256, 256))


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
    assert marks(RGB, MASK, leaf.spec) == () and mark in marks(spoil(RGB), MASK, leaf.spec)
