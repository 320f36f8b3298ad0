from itertools import permutations, product

import nibabel
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from kanedge import InputError
from kanedge.io.volumes.scan import scan_of
from kanedge.tasks.volumes.view import view_of
from kanedge.tasks.volumes.windows import blended_slabs
from tests.volumes import banded, heads, turned

EYE = np.eye(4)
HEAD, _ = next(heads(1, (30, 37, 22)))


def levels_of(voxels, affine=EYE, **settings):
    return view_of(scan_of("it", voxels, affine), banded(**settings).spec).levels[..., 0]


def test_each_of_the_48_orientations_gives_the_same_mask_on_its_own_grid():
    model, affine = banded(), np.diag([0.8, 1, 2.5, 1])
    expected = model.predict(HEAD, affine)
    assert min(expected.voxels.values()) > 20
    for axes in (a for ends in product("LR", "AP", "SI") for a in permutations(ends)):
        result = model.predict(*turned(HEAD, affine, axes))
        assert np.array_equal(result.mask, turned(expected.mask, affine, axes)[0]), axes
        assert result.volumes_ml == pytest.approx(expected.volumes_ml)


def test_the_network_sees_right_front_and_head_along_its_last_axes_first():
    voxels = np.random.default_rng(0).uniform(1, 2, (10, 12, 14))
    voxels[7, 2, 11] = 50
    levels = levels_of(*turned(voxels, EYE, "PIL"))
    assert np.unravel_index(levels.argmax(), levels.shape) == (11, 2, 7)


@pytest.mark.parametrize("seed", range(12))
def test_windows_cover_any_shape_with_weights_that_sum_to_one(seed):
    rng = np.random.default_rng(seed)
    model = banded(tuple(8 * rng.integers(1, 4, 3)))
    levels = rng.integers(0, 256, (*rng.integers(2, 50, 3), 1), np.uint8)
    slabs = list(blended_slabs(model.backend.logits, levels, model.spec))
    assert max(slab.shape[1] for slab in slabs) <= model.spec.size[2]
    assert np.allclose(np.concatenate(slabs, 1)[1], levels[..., 0] - 170.5, atol=1e-3)


def test_blending_hides_the_seams_between_windows_that_disagree():
    spec, opinions = banded((32, 8, 8)).spec, iter((0, 1))
    levels = np.random.default_rng(0).integers(0, 256, (8, 8, 48, 1), np.uint8)
    (slab,) = blended_slabs(lambda _: np.full((3, 8, 8, 32), next(opinions), "f4"), levels, spec)
    assert slab[0, 0, 0, [0, -1]].tolist() == [0, 1] and np.diff(slab[0, 0, 0]).max() < 0.15


def test_empty_windows_are_not_run():
    voxels, model = np.zeros((96, 96, 96), np.int16), banded((16, 16, 16))
    voxels[:30, :37, :22] = voxels[-30:, -37:, -22:] = HEAD
    mask = model.predict(voxels, EYE).mask
    assert mask[:30].any() and mask[-30:].any() and not mask[voxels == 0].any()
    assert model.backend.calls < 100  # of 512


@pytest.mark.parametrize("sides", [(0.5, 0.5, 0.5), (0.7, 0.7, 2.5), (2, 1, 1.3)])
def test_a_ball_keeps_its_place_and_millilitres_at_any_voxel_size(sides):
    shape = np.round(np.divide(48, sides)).astype(int)
    places = np.moveaxis(np.indices(shape), 0, 3) * sides
    radius = np.linalg.norm(places - (20, 26, 23), axis=3)
    model = banded(edges=(128, 999), fixed_levels=((0, 3),))
    result = model.predict(12 - radius, np.diag([*sides, 1]))
    assert result.mask.shape == radius.shape
    assert result.volumes_ml["rim"] == pytest.approx(4 / 3 * np.pi * 1.2**3, rel=0.03)
    assert places[result.mask > 0].mean(0) == pytest.approx((20, 26, 23), abs=0.1)


def test_resampling_agrees_with_scipy():
    voxels = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(12, 14, 9)), 1.5)
    coarse, fine = levels_of(voxels), levels_of(voxels, np.diag([2, 1.5, 3, 1]))
    expected = ndimage.zoom(coarse * 1.0, (3, 1.5, 2), order=1, mode="nearest", grid_mode=True)
    assert np.abs(fine - expected).max() < 2.5


def test_an_oblique_scan_has_the_millilitres_of_a_straight_one():
    oblique = EYE.copy()
    oblique[:3, :3] = Rotation.from_euler("xz", (20, 15), degrees=True).as_matrix()
    straight = banded().predict(HEAD, EYE).volumes_ml
    assert banded().predict(HEAD, oblique).volumes_ml == pytest.approx(straight)


def test_levels_ignore_the_scanners_range_its_background_and_hot_voxels():
    expected = levels_of(HEAD).astype(int)
    tissue = expected[expected > expected.min()]
    assert tissue.mean() == pytest.approx(128, abs=3) and tissue.std() == pytest.approx(32, abs=3)
    hot = HEAD.astype(np.float32)
    hot[14, 18, 10] = 1e30
    for same in (HEAD * 1e-4, HEAD * 5e3, HEAD - 1024, HEAD.astype(">f8")):
        assert np.abs(levels_of(same) - expected).max() <= 1
    assert (np.abs(levels_of(hot) - expected) > 2).sum() == 1
    assert levels_of(np.pad(HEAD, 14)).mean() == pytest.approx(expected.mean(), abs=3)


def test_a_scan_far_wider_than_any_trained_on_is_called_unfamiliar():
    assert not banded(extent_mm=(30, 30, 30)).predict(HEAD, EYE).notes
    assert "unfamiliar" in banded(extent_mm=(30, 12, 30)).predict(HEAD, EYE).notes[0]


def test_an_image_in_memory_gives_what_its_array_gives():
    image = nibabel.Nifti1Image(*turned(HEAD, np.diag([1, 2, 1, 1]), "LPS"))
    result = banded().predict(np.asarray(image.dataobj), image.affine)
    assert np.array_equal(banded().predict(image).mask, result.mask)
    assert np.allclose(result.to_nifti().affine, image.affine)


@pytest.mark.parametrize(
    ("voxels", "affine", "cause"),
    [
        (HEAD, None, "needs its affine"),
        (HEAD, np.eye(3), "4x4"),
        (HEAD, "text", "the array"),
        (HEAD, np.diag([1, 0, 1, 1]), "no volume"),
        (HEAD, EYE * np.nan, "finite"),
        (HEAD, np.diag([1000, 1000, 1000, 1]), "unit"),
        (HEAD[0], EYE, "not a 3D volume"),
        (np.stack([HEAD] * 2, 3), EYE, "takes 1 modalit"),
        (HEAD * 0, EYE, "blank"),
        (HEAD * 1j, EYE, "real numbers"),
        (3, None, "not int"),
    ],
)
def test_an_unusable_array_is_refused(voxels, affine, cause):
    with pytest.raises(InputError, match=cause):
        banded().predict(voxels, affine)
