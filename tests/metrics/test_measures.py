import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial import distance

from kanedge import InputError
from kanedge.metrics import segmentation, severity
from kanedge.tasks.images.spec import spec_for
from tests.samples import CLASSES

SPEC = spec_for(CLASSES)


def two_leaves():
    mask = np.zeros((100, 200), np.uint8)
    mask[10:60, 10:90] = mask[20:40, 120:170] = 1
    mask[20:30, 20:30] = mask[40:50, 40:70] = 2
    mask[90, 190] = 1
    return mask


def test_severity_is_lesion_over_whole_leaf():
    assert severity.severity_pct(two_leaves(), SPEC) == pytest.approx(100 * 400 / 5001)


def test_each_lesion_class_has_its_part_of_the_severity():
    spec, mask = spec_for(("background", "leaf", "rust", "spot", "mould")), two_leaves()
    mask[20:30, 20:30] = 3
    expected = {"rust": 100 * 300 / 5001, "spot": 100 * 100 / 5001, "mould": 0}
    assert severity.severity_by_class(mask, spec) == pytest.approx(expected)
    assert severity.leaf_pct(mask, spec) == pytest.approx(100 * 5001 / 20000)


def test_leaves_are_measured_apart_in_the_images_own_pixels():
    assert severity.leaves(two_leaves(), SPEC, (400, 300)) == (
        severity.Leaf((20, 30, 180, 180), 24000, 10.0, "moderate", 2),
        severity.Leaf((240, 60, 340, 120), 6000, 0.0, "healthy", 0),
    )


def test_a_speck_is_not_a_leaf():
    assert severity.severity_pct(two_leaves()[80:], SPEC) is None


def test_without_a_host_severity_is_of_the_frame_and_without_lesions_there_is_none():
    mask = (two_leaves() == 2).astype(np.uint8)
    surface, organ = (
        spec_for(("background", "pit"), lesion=("pit",)),
        spec_for(("background", "gland")),
    )
    assert (severity.severity_pct(mask, surface), severity.basis(surface)) == (2.0, "frame")
    assert severity.severity_by_class(mask, surface) == {"pit": 2.0}
    assert severity.leaf_pct(mask, surface) is None
    assert (severity.severity_pct(mask, organ), severity.basis(organ)) == (None, None)


def test_each_grade_starts_at_its_limit():
    grades = [severity.grade(value, SPEC) for value in (0, 0.1, 4.99, 5, 15, 100)]
    assert grades == ["healthy", "mild", "mild", "moderate", "severe", "severe"]


@pytest.mark.parametrize("limits", [(5, 1, 10), (0, 1, 2), (1, 2, 101), (1, 2, float("nan"))])
def test_grade_limits_must_rise(limits):
    with pytest.raises(InputError, match="grade_limits"):
        SPEC.updated(grade_limits=limits)


@given(st.integers(0, 999))
def test_scores_and_counts_match_scipy(seed):
    rng = np.random.default_rng(seed)
    truth, predicted = rng.integers(0, 3, (2, 3, 17, 23), np.uint8)
    truth[:, 0] = segmentation.IGNORE
    overlaps = np.stack(
        [segmentation.overlap(t, p, 3) for t, p in zip(truth, predicted, strict=True)]
    )
    score = segmentation.class_score(overlaps[:, 2])
    a, b = ((mask[:, 1:] == 2).reshape(3, -1) for mask in (truth, predicted))
    assert score.iou == pytest.approx(100 - 100 * distance.jaccard(a.ravel(), b.ravel()))
    assert score.dice == pytest.approx(100 - 100 * distance.dice(a.ravel(), b.ravel()))
    assert score.iou_per_image == pytest.approx(
        100 - 100 * np.mean(list(map(distance.jaccard, a, b)))
    )
    spots = ndimage.label(predicted[0] == 2, np.ones((3, 3)))[1]
    assert severity.lesion_count(predicted[0], SPEC) == spots


def test_an_absent_class_has_no_score_and_a_missed_leaf_counts():
    assert segmentation.class_score(np.zeros((2, 2))).iou is None
    assert segmentation.severity_error([(10, None), (4, 6), (None, None)]) == 6


@given(st.integers(0, 999))
def test_leaves_are_scipys_connected_pieces(seed):
    mask = np.random.default_rng(seed).choice(3, (40, 50), p=[0.6, 0.3, 0.1]).astype(np.uint8)
    pieces = ndimage.label(mask > 0, np.ones((3, 3)))[0]
    expected = set()
    for label, (rows, columns) in enumerate(ndimage.find_objects(pieces), 1):
        area, lesion = np.sum(pieces == label), (pieces == label) & (mask == 2)
        box = columns.start, rows.start, columns.stop, rows.stop
        if area >= 10:
            spots = ndimage.label(lesion, np.ones((3, 3)))[1]
            expected.add((box, area, 100 * lesion.sum() / area, spots))
    found = severity.leaves(mask, SPEC, (50, 40))
    assert {(f.box, f.area_px, f.severity_pct, f.lesion_count) for f in found} == expected


@pytest.mark.parametrize(("fill", "leaves", "lesions"), [(0, 0, 0), (1, 1, 0), (2, 1, 1)])
def test_a_frame_of_one_class_is_one_piece(fill, leaves, lesions):
    mask = np.full((30, 40), fill, np.uint8)
    found = severity.leaves(mask, SPEC, (40, 30))
    assert [(leaf.box, leaf.lesion_count) for leaf in found] == [((0, 0, 40, 30), lesions)] * leaves
    assert severity.lesion_count(mask, SPEC) == lesions
