import io
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from kanedge.tasks.images.dataset import open_dataset
from kanedge.web.studio.labelme import shapes, write_archive

CLASSES = ("background", "leaf", "rust", "miner")


@given(st.integers(0, 10**6), st.sampled_from([0.1, 0.8, 2.5]))
def test_any_mask_draws_back_to_the_same_pixels(seed, smoothness):
    """From single pixels and checkerboards to islands in holes."""
    fields = np.random.default_rng(seed).normal(size=(37, 45, len(CLASSES)))
    mask = cv2.GaussianBlur(fields, (0, 0), smoothness).argmax(2).astype(np.uint8)
    mask[: seed % 3], mask[:, : seed % 5] = 0, 0
    photo, archive = io.BytesIO(), io.BytesIO()
    Image.new("RGB", (45, 37)).save(photo, "PNG")
    write_archive(archive, [("a.png", photo.getvalue(), mask)], CLASSES)
    with TemporaryDirectory() as folder:
        zipfile.ZipFile(archive).extractall(folder)
        dataset = open_dataset(Path(folder))
        assert np.array_equal(dataset.read(dataset.examples[0])[1], mask)


def test_a_lesion_is_one_polygon_over_a_whole_leaf():
    mask = np.zeros((20, 20), np.uint8)
    mask[2:18, 2:18], mask[5:9, 5:9] = 1, 2
    found = [(shape["label"], len(shape["points"])) for shape in shapes(mask, CLASSES)]
    assert found == [("leaf", 4), ("rust", 4)] and not shapes(0 * mask, CLASSES)
