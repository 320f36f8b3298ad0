import numpy as np
import pytest
import torch
from monai.metrics import compute_hausdorff_distance
from scipy import ndimage

from kanedge.metrics.lesionwise import region_scores, rules_for
from kanedge.metrics.surfaces import surface_hd95
from tests.volumes import BRATS_2024

BRATS_2023, MM = ("background", "NCR", "edema", "enhancing tumour"), np.eye(3)
NETC, SNFH, ET, RC = 1, 2, 3, 4


def cubes(*each):
    """Each is its place along the first axis, its side and its class."""
    mask = np.zeros((70, 14, 14), np.uint8)
    for at, side, index in each:
        mask[at : at + side, 2 : 2 + side, 2 : 2 + side] = index
    return mask


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(5))
def test_hd95_is_monais(seed):
    rng = np.random.default_rng(seed)
    sides = rng.uniform(0.5, 3, 3)
    pair = ndimage.gaussian_filter(rng.normal(size=(2, 18, 22, 15)), (0, 2, 2, 2)) > 0.03
    tensors = torch.from_numpy(pair[:, None, None])
    expected = compute_hausdorff_distance(*tensors, True, percentile=95, spacing=sides.tolist())
    assert surface_hd95(*pair, np.diag(sides)) == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize(("classes", "penalty"), [(BRATS_2023, 374), (BRATS_2024, 337)])
def test_each_lesion_counts_alike_and_misses_and_inventions_are_penalised(classes, penalty):
    truth, found = cubes((2, 8, ET), (25, 4, ET)), cubes((4, 8, ET), (50, 4, ET))
    score = region_scores(truth, found, classes, np.diag([1.5, 1, 1]))["ET"]
    assert (score.found, score.missed, score.spurious) == (1, 1, 1)
    assert score.lesion_dice == pytest.approx(75 / 3)
    assert score.lesion_hd95_mm == pytest.approx((3 + 2 * penalty) / 3)
    assert score.dice == pytest.approx(100 * 384 / 576)


def test_regions_are_unions_of_tissues_without_the_cavity():
    truth = cubes((2, 6, NETC), (8, 6, SNFH), (14, 6, RC))
    scores = region_scores(truth, cubes((2, 6, ET), (8, 6, SNFH)), BRATS_2024, MM)
    dice = {name: score.lesion_dice for name, score in scores.items()}
    assert dice == {"ET": 0, "NETC": 0, "RC": 0, "SNFH": 100, "TC": 100, "WT": 100}


def test_an_absent_region_that_is_not_predicted_is_perfect():
    score = region_scores(cubes(), cubes(), BRATS_2024, MM)["RC"]
    assert (score.lesion_dice, score.lesion_hd95_mm, score.dice, score.hd95_mm) == (100, 0, 100, 0)


@pytest.mark.parametrize(("tissue", "name", "gap"), [(ET, "ET", 6), (RC, "RC", 10)])
def test_pieces_within_the_dilation_are_one_lesion(tissue, name, gap):
    for apart, lesions in ((gap, 1), (gap + 1, 2)):
        mask = cubes((2, 4, tissue), (6 + apart, 4, tissue))
        assert region_scores(mask, mask, BRATS_2024, MM)[name].found == lesions


def test_in_2024_pieces_that_touch_one_cavity_are_one_lesion():
    mask = cubes((2, 4, ET), (6, 10, RC), (16, 4, ET))
    assert region_scores(mask, mask, BRATS_2024, MM)["ET"].found == 1


def test_small_lesions_are_not_scored():
    small = cubes((2, 3, ET))  # 27 voxels
    assert region_scores(small, cubes(), BRATS_2023, MM)["ET"].missed == 0
    assert region_scores(small, cubes(), BRATS_2023, 2 * MM)["ET"].missed == 1
    assert region_scores(small, cubes(), BRATS_2024, MM)["ET"].missed == 1
    speck = cubes((2, 2, ET))
    assert region_scores(cubes(), speck, BRATS_2023, MM)["ET"].spurious == 1
    assert region_scores(cubes(), speck, BRATS_2024, MM)["ET"].spurious == 0


def test_rules_follow_from_names_and_never_from_values():
    decathlon = ("background", "edema", "non-enhancing tumor", "enhancing tumour")
    assert rules_for(decathlon).name == "BraTS 2023"
    assert rules_for(("background", "class1", "class2", "class3")) is None
    assert rules_for(("background", "et", "net", "cc", "ed")) is None  # The paediatric challenge.
