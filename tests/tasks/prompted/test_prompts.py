import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import kanedge
from kanedge.data.synthetic.scans import draw_scan
from kanedge.io.photos import Photo
from kanedge.runtime.backends.base import Backend
from kanedge.tasks.prompted.boxes import box_around
from kanedge.tasks.prompted.findings import area_doubts
from kanedge.tasks.prompted.moments import sigmoid_moments
from kanedge.tasks.prompted.predictor import PromptedPredictor
from kanedge.tasks.prompted.spec import PromptedSpec
from tests.samples import leaf_photo

SCAN, LESION = draw_scan((420, 330), np.random.default_rng(3))
BOX = box_around(LESION, 8)


@pytest.fixture(scope="module")
def model():
    return kanedge.load("ultrasound", threads=1, backend="onnxruntime")


class BoxPlane(Backend):
    """Finds exactly what the view's box plane marks."""

    name = "box plane"

    def logits(self, pixels):
        inside = np.where(pixels[..., 1] > 0, 1, -1).astype(np.float32)
        return np.stack([0 * inside, inside, 0 * inside])


@given(st.integers(20, 900), st.integers(20, 900), st.data())
def test_a_box_comes_back_where_it_was_drawn_at_any_size(width, height, data):
    x0, y0 = data.draw(st.integers(0, width - 1)), data.draw(st.integers(0, height - 1))
    x1 = data.draw(st.integers(x0 + 1, min(width, x0 + 60)))
    y1 = data.draw(st.integers(y0 + 1, min(height, y0 + 60)))
    spec = PromptedSpec()
    frame = np.full((height, width), 90, np.uint8)
    mask = PromptedPredictor(spec, BoxPlane()).predict(frame, (x0, y0, x1, y1)).mask
    assert mask.shape == frame.shape and mask[y0:y1, x0:x1].all()
    assert mask.sum() == (x1 - x0) * (y1 - y0)


@given(st.floats(-25, 25), st.floats(0, 20))
def test_the_tables_moments_are_the_integrals(logit, deviation):
    def expected(power):
        def term(z):
            return special.expit(logit + deviation * z) ** power * stats.norm.pdf(z)

        return integrate.trapezoid(term(grid := np.linspace(-9, 9, 40001)), grid)

    mean, spread = sigmoid_moments(*(np.float32([[value]]) for value in (logit, deviation)))
    assert mean.item() == pytest.approx(expected(1), abs=2e-3)
    assert spread.item() == pytest.approx(max(expected(2) - expected(1) ** 2, 0) ** 0.5, abs=2e-3)


def test_the_areas_spread_counts_that_pixels_share_their_noise(model):
    outputs = model.predict(SCAN, BOX).findings[0].outputs
    outputs[2:] *= 0.2  # The formula is the slope at no noise.
    noise = np.random.default_rng(0).standard_normal((2000, len(outputs) - 2), np.float32)
    areas = special.expit(outputs[1] + np.tensordot(noise, outputs[2:], 1)).sum((1, 2))
    assert area_doubts(outputs)[0] == pytest.approx(np.log(areas).std(), rel=0.05)


def test_a_result_has_a_mask_its_uncertainty_and_an_interval(model):
    result = model.predict(SCAN, box=BOX)
    (finding,) = result.findings
    assert np.mean(result.mask != LESION) < 0.01 and finding.area_px == result.mask.sum()
    assert result.uncertainty.shape == LESION.shape and result.uncertainty.dtype == np.float32
    y, x = np.unravel_index(result.uncertainty.argmax(), LESION.shape)
    assert 0 < result.mask[y - 3 : y + 4, x - 3 : x + 4].mean() < 1
    assert finding.area_interval_px[0] < finding.area_px < finding.area_interval_px[1]
    assert (result.severity_pct, result.grade, result.basis, finding.check) == (None,) * 3 + (
        False,
    )


def test_the_same_input_gives_the_same_output_whatever_came_between(model):
    first = model.predict(SCAN, BOX)
    model.predict(SCAN[::-1], (5, 5, 90, 90))
    again = model.predict(SCAN.copy(), [(5, 5, 60, 60), BOX]).findings[1]
    assert np.array_equal(again.outputs, first.findings[0].outputs)
    assert again.area_interval_px == first.findings[0].area_interval_px


def test_reversed_overhanging_and_fractional_boxes_are_mended(model):
    x0, y0, x1, y1 = BOX
    for box in ((x1, y1, x0, y0), np.array([x0 + 0.2, y1, x1 - 0.3, y0]), [list(BOX)]):
        assert model.predict(SCAN, box).findings[0].box == BOX
    assert model.predict(SCAN, (-40, 300, 80, 9999)).findings[0].box == (0, 300, 80, 330)


@pytest.mark.parametrize(
    ("box", "clicks", "cause"),
    [
        (None, (), "needs a box"),
        ([], (), "needs a box"),
        ((50, 50, 50, 90), (), "is empty"),
        ((420, 0, 500, 50), (), "outside the 420x330 image"),
        ((1, 2, 3), (), "four numbers"),
        ((1, 2, float("nan"), 9), (), "four numbers"),
        ("1,2,3,4", (), "four numbers"),
        ([BOX] * 65, (), "limit of 64"),
        (BOX, [(420, 5, True)], "click 420,5 is outside"),
        (BOX, [(5, 5)], "a click is"),
    ],
)
def test_a_prompt_that_cannot_be_mended_is_refused(model, box, clicks, cause):
    with pytest.raises(kanedge.InputError, match=cause):
        model.predict(SCAN, box, clicks)


def test_an_unprompted_model_refuses_a_box(leaf):
    with pytest.raises(kanedge.InputError, match="takes no box"):
        leaf.predict(leaf_photo()[0], (1, 1, 50, 50))


def test_clicks_move_the_outline(model):
    _, y0, _, y1 = box_around(LESION)
    y = (y0 + y1) // 2
    row = np.flatnonzero(LESION[y])
    plain = model.predict(SCAN, BOX).mask
    assert plain[y, row[4]] and not plain[y, row[-1] + 6]
    assert not model.predict(SCAN, BOX, [(row[4], y, False)]).mask[y, row[4]]
    assert model.predict(SCAN, BOX, [(row[-1] + 6, y, True)]).mask[y, row[-1] + 6]


def test_the_screen_around_a_scan_changes_nothing_once_its_pane_is_known(model):
    screen = np.zeros((700, 1300, 3), np.uint8)
    screen[100:430, 200:620] = SCAN
    box, pane = np.add(BOX, (200, 100) * 2), (200, 100, 620, 430)
    result = model.predict_photo(Photo(screen, (1300, 700)), box, panes=[(0, 0, 99, 99), pane])
    assert np.array_equal(result.mask[100:430, 200:620], model.predict(SCAN, BOX, None).mask)
    assert result.quality == ()


def test_each_pane_of_a_screen_is_judged_alone(model):
    panes, boxes = [(0, 0, 420, 330), (420, 0, 840, 330)], [BOX, np.add(BOX, (420, 0) * 2)]
    for second, marks in ((SCAN, ()), (leaf_photo((420, 330))[0], ("unfamiliar",))):
        screen = Photo(np.hstack([SCAN, second]), (840, 330))
        assert model.predict_photo(screen, boxes, panes=panes).quality == marks


def test_a_black_frame_gives_no_outline_and_says_why(model):
    result = model.predict(np.zeros((200, 300), np.uint8), (10, 10, 90, 90))
    assert not result.mask.any() and "black" in result.reason
    assert result.findings[0].check and result.findings[0].area_interval_px is None


def test_a_photo_is_marked_as_unlike_any_scan(model):
    assert model.predict(leaf_photo()[0], (90, 90, 200, 200)).quality == ("unfamiliar",)
