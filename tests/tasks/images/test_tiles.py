import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kanedge.runtime import masks
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.masks import class_mask
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.spec import Tiling, spec_for


class Local(Backend):
    """Marks what is bright. `edge_error` is added where a real network would see its padding."""

    name = "local"

    def __init__(self, edge_error=0.0):
        self.edge_error = edge_error

    def logits(self, pixels):
        half = cv2.resize(pixels[..., 0].astype(np.float32), None, fx=0.5, fy=0.5)
        margin = half - 127.5
        margin[[0, -1]] += self.edge_error
        margin[:, [0, -1]] += self.edge_error
        return np.stack([0 * margin, margin])


def tiled(backend, scale=1.0):
    spec = spec_for(
        ("background", "lesion"), size=(128, 96), tiling=Tiling(scale=scale), needs_colour=False
    )
    return ImagePredictor(spec, backend)


@given(st.integers(2, 60), st.integers(2, 60))
def test_tiles_give_what_one_pass_over_the_frame_would(across, down):
    frame = np.random.default_rng(across).integers(0, 256, (8 * down, 8 * across, 3), np.uint8)
    np.testing.assert_allclose(
        tiled(Local()).predict(frame).logits, Local().logits(frame), atol=1e-3
    )


def test_what_a_tile_gets_wrong_at_its_edges_leaves_no_seam():
    logits = tiled(Local(edge_error=100)).predict(np.full((400, 600), 120, np.uint8)).logits
    assert np.ptp(logits[1, 1:-1, 1:-1]) < 0.3


@given(st.integers(150, 1300), st.integers(150, 700), st.sampled_from([0.3, 0.56, 1.0]))
def test_a_spot_stays_in_place_at_any_size_and_scale(width, height, scale):
    frame = np.full((height, width), 30, np.uint8)
    cv2.circle(frame, (width - 50, height - 45), 30, 225, -1)
    found = tiled(Local(), scale).predict(frame)
    centre = np.argwhere(found.mask).mean(0)
    assert found.mask.shape == frame.shape and found.lesion_count == 1
    np.testing.assert_allclose(centre, (height - 45, width - 50), atol=0.6)


@given(st.integers(40, 400), st.integers(30, 300), st.integers(2, 4))
def test_a_mask_made_in_bands_is_the_mask_made_whole(width, height, classes):
    logits = np.random.default_rng(width).standard_normal((classes, 30, 20), np.float32)
    whole = np.stack([cv2.resize(plane, (width, height)) for plane in logits]).argmax(0)
    usual, masks._BAND_PIXELS = masks._BAND_PIXELS, 900
    try:
        assert np.mean(class_mask(logits, (width, height)) == whole) > 0.999
    finally:
        masks._BAND_PIXELS = usual
