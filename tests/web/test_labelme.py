import io
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from kanedge.tasks.images.dataset import open_dataset
from kanedge.web.studio.labelme import Labelled, shapes, write_archive

CLASSES = ("background", "leaf", "rust", "miner")


def drawn_back(mask):
    photo, archive = io.BytesIO(), io.BytesIO()
    Image.new("RGB", mask.shape[::-1]).save(photo, "PNG")
    write_archive(archive, [Labelled("a.png", photo.getvalue(), mask)], CLASSES)
    with TemporaryDirectory() as folder:
        zipfile.ZipFile(archive).extractall(folder)
        dataset = open_dataset(Path(folder))
        return dataset.read(dataset.examples[0])[1]


@given(st.integers(0, 10**6), st.sampled_from([3, 6, 12]))
def test_any_mask_draws_back_to_within_a_pixel_or_so_of_its_edges(seed, smoothness):
    """Down to islands in holes."""
    fields = np.random.default_rng(seed).normal(size=(137, 145, len(CLASSES)))
    mask = cv2.GaussianBlur(fields, (0, 0), smoothness).argmax(2).astype(np.uint8)
    mask[: seed % 3], mask[:, : seed % 5] = 0, 0
    near = cv2.morphologyEx(np.pad(mask, 1), cv2.MORPH_GRADIENT, np.ones((5, 5)))[1:-1, 1:-1] > 0
    wrong = drawn_back(mask) != mask
    assert not (wrong & ~near).any() and wrong.mean() < 0.25 / smoothness


def test_a_large_leaf_has_few_corners_and_no_specks_and_keeps_its_severity():
    mask = np.zeros((1024, 2048), np.uint8)
    cv2.ellipse(mask, (1024, 512), (900, 400), 5, 0, 360, 1, -1)
    for centre, radius in (((130, 440), 60), ((700, 500), 30), ((1200, 600), 8)):
        cv2.circle(mask, centre, radius, 2, -1)
    mask[20:22, 20:22], mask[500, 1000], mask[600:603, 900:902] = 1, 0, 3
    found = shapes(mask, CLASSES)
    assert [shape["label"] for shape in found] == ["leaf", "rust", "rust", "rust"]
    assert max(len(shape["points"]) for shape in found) < 150
    assert (drawn_back(mask) == 2).sum() == pytest.approx((mask == 2).sum(), rel=0.03)


def test_a_lesion_is_one_polygon_over_a_whole_leaf():
    mask = np.zeros((20, 20), np.uint8)
    mask[2:18, 2:18], mask[5:9, 5:9] = 1, 2
    found = [(shape["label"], len(shape["points"])) for shape in shapes(mask, CLASSES)]
    assert found == [("leaf", 4), ("rust", 4)] and not shapes(0 * mask, CLASSES)
