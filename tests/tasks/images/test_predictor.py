from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch.nn import functional as F

import kanedge
from kanedge.data.synthetic.scenery import sky, soil
from kanedge.data.synthetic.texture import developed
from kanedge.io.resize import squash, supersample
from kanedge.runtime.masks import class_mask
from tests.samples import leaf_photo

SIZES = [(998, 483), (3775, 1571), (256, 144), (31, 4000), (2560, 1920), (1537, 1537)]


@pytest.mark.parametrize("size", SIZES)
def test_resizing_neither_shifts_nor_aliases(size):
    x, y = np.meshgrid(*map(np.arange, size))
    box = (abs(x - 0.7 * size[0]) < 0.2 * size[0]) & (abs(y - 0.8 * size[1]) < 0.1 * size[1])
    small = squash(np.dstack([box, (x + y) % 2, box]).astype(np.uint8) * 255, (256, 256))
    moments = cv2.moments(small[..., 0])
    centre = (np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5) * size / 256 - 0.5
    np.testing.assert_allclose(centre, (x[box].mean(), y[box].mean()), atol=0.3)
    if max(size) > 900:
        assert np.abs(small[:-1, :-1, 1] - 127.5).max() < 20


@pytest.mark.parametrize(
    "size", [(640, 480), (1280, 720), (1920, 1080), (848, 481), (3775, 1571), (500, 900), (99, 70)]
)
def test_supersampling_is_close_to_the_area_average_and_does_not_shift(size):
    x, y = np.meshgrid(*((np.arange(side, dtype=np.float32) + 0.5) / side for side in size))
    waves = np.dstack([np.sin(90 * x), np.sin(70 * y), np.sin(40 * (x - y))])
    rgb = np.rint(127.5 + 127 * waves).astype(np.uint8)
    small = supersample(rgb, (320, 256))
    gap = small - squash(rgb, (320, 256)).astype(float)
    assert np.abs(gap).mean() < 2.5
    for channel, axis in ((0, 1), (1, 0)):
        slope = np.gradient(small[..., channel].astype(float), axis=axis)
        assert abs(np.sum(gap[..., channel] * slope) / np.sum(slope**2)) < 0.05  # in pixels
    bgr = np.ascontiguousarray(rgb[..., ::-1])
    assert np.array_equal(supersample(bgr[..., ::-1], (320, 256)), small)


def test_a_panorama_is_supersampled_from_end_to_end():
    ramp = np.broadcast_to((np.arange(40_000) * 256 // 40_000).astype(np.uint8), (30, 40_000))
    assert np.abs(supersample(ramp.copy(), (16, 16)) - np.arange(8, 256, 16)).max() <= 1


@given(st.integers(2, 6), st.integers(1, 90), st.integers(1, 90))
@example(3, 701, 499)
def test_class_mask_is_torchs_argmax_of_bilinear_logits(classes, width, height):
    logits = torch.randn(1, classes, 9, 7, generator=torch.Generator().manual_seed(width))
    expected = F.interpolate(logits, (height, width), mode="bilinear")[0].argmax(0).numpy()
    assert np.mean(class_mask(logits[0].numpy(), (width, height)) == expected) > 0.999


@pytest.mark.parametrize("size", [*SIZES[:4], (1, 1)])
def test_mask_has_the_images_own_size(leaf, size):
    mask = leaf.predict(cv2.resize(leaf_photo()[0], size)).mask
    assert mask.shape == size[::-1] and mask.dtype == np.uint8


def test_a_drawn_leaf_is_measured_where_it_lies(leaf):
    rgb, truth = leaf_photo((998, 483), (15.0, 0.0))
    result = leaf.predict(rgb)
    assert np.mean(result.mask == truth) > 0.97
    sick, well = sorted(result.leaves, key=lambda found: found.box)
    assert sick.severity_pct == pytest.approx(15, abs=3) and well.grade == "healthy"
    own = 100 * np.sum(result.mask == 2) / np.sum(result.mask > 0)
    assert result.severity_pct == pytest.approx(own, abs=0.1)
    assert result.severity_by_class == {"lesion": result.severity_pct}
    assert result.leaf_pct == pytest.approx(100 * np.mean(truth > 0), abs=1.5)


def test_a_view_of_bgr_gives_the_same_result(leaf):
    rgb = leaf_photo((998, 483))[0]
    view = np.ascontiguousarray(rgb[..., ::-1])[..., ::-1]
    assert np.array_equal(leaf.predict(view).logits, leaf.predict(rgb).logits)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda rgb, rng: rgb // 30, "black"),
        (lambda rgb, rng: rgb // 30 + 246, "blown out"),
        (lambda rgb, rng: rgb[..., 1], "grey"),
        (lambda rgb, rng: developed(soil((400, 300), rng)), "no leaf"),
        (lambda rgb, rng: developed(sky((400, 300), rng)), "no leaf"),
    ],
)
def test_nothing_to_measure_gives_null_and_the_cause(leaf, make, cause):
    result = leaf.predict(make(leaf_photo()[0], np.random.default_rng(5)))
    assert (result.severity_pct, result.grade, result.lesion_count) == (None, None, None)
    assert cause in result.reason and result.leaves == () and result.severity_by_class == {}
    assert result.leaf_pct < 0.5 if cause == "no leaf" else result.leaf_pct is None


@pytest.mark.parametrize(
    "wrong", [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), "u1"), np.zeros((0, 9, 3), "u1"), "a.jpg"]
)
def test_wrong_arrays_are_refused(leaf, wrong):
    with pytest.raises(kanedge.InputError, match="predict takes"):
        leaf.predict(wrong)


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_results_are_their_own_across_frames_and_threads(backend):
    model = kanedge.load("leaf", backend=backend)
    frames = [leaf_photo(seed=seed)[0] for seed in range(4)]
    expected = [model.predict(frame).mask.copy() for frame in frames]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.predict, frames * 5))
    assert all(np.array_equal(r.mask, e) for r, e in zip(results, expected * 5, strict=True))
