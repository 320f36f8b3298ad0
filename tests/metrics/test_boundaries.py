import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.metrics import compute_dice, compute_hausdorff_distance, compute_iou
from scipy import ndimage
from scipy.spatial import KDTree

from kanedge.metrics import segmentation
from kanedge.metrics.boundaries import boundary_score, keypoints, outline_gap

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def blobs(seed):
    """Two masks of three classes, with holes, specks and pieces at the edge."""
    coarse = np.random.default_rng(seed).random((2, 6, 7, 3), np.float32)
    coarse[1] += coarse[0]
    return [cv2.resize(planes, (53, 41)).argmax(2).astype(np.uint8) for planes in coarse]


@given(st.integers(0, 999))
def test_dice_iou_and_hd95_match_monai(seed):
    truth, predicted = blobs(seed)
    hot = [torch.tensor(np.eye(3)[mask]).permute(2, 0, 1)[None] for mask in (predicted, truth)]
    scores = [
        segmentation.class_score(row[None]) for row in segmentation.overlap(truth, predicted, 3)
    ]
    assert [s.dice / 100 for s in scores] == pytest.approx(compute_dice(*hot)[0].tolist())
    assert [s.iou / 100 for s in scores] == pytest.approx(compute_iou(*hot)[0].tolist())
    theirs = compute_hausdorff_distance(*hot, include_background=True, percentile=95)[0]
    ours = [outline_gap(truth == i, predicted == i, 5).hd95 for i in range(3)]
    assert ours == pytest.approx(theirs.tolist(), abs=1e-4)


@given(st.integers(0, 999))
def test_keypoint_scores_follow_the_papers_equations(seed):
    truth, predicted = (mask == 1 for mask in blobs(seed))
    points = keypoints(truth.view(np.uint8), 3)
    outline = np.argwhere(predicted & ~ndimage.binary_erosion(predicted))[:, ::-1]
    gaps = KDTree(outline).query(points)[0]
    score = boundary_score([outline_gap(truth, predicted, 3)], 0, 0)
    assert (score.keypoint_error_px, score.keypoint_mse, score.keypoint_r2) == pytest.approx(
        (gaps.mean(), np.mean(gaps**2), 1 - np.mean(gaps**2) / points.var(0).sum()), abs=1e-4
    )


def test_keypoints_are_spaced_along_the_outline_and_take_its_corners():
    region = np.zeros((40, 60), np.uint8)
    region[5:28, 10:48] = 1
    points = {tuple(point) for point in keypoints(region, 5).tolist()}
    assert {(10, 5), (47, 5), (10, 27), (47, 27)} <= points and 24 <= len(points) <= 28
    assert all(x in (10, 47) or y in (5, 27) for x, y in points)
