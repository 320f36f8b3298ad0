import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

from kanedge import InputError
from kanedge.io.volumes.modalities import SEQUENCES
from kanedge.tasks.volumes.audit import audit_volumes, holds_volumes
from kanedge.tasks.volumes.augment import VolumeAugmentation, safe_flips
from kanedge.tasks.volumes.dataset import open_scored_volumes, open_volumes
from kanedge.tasks.volumes.planning import fixed_levels, usual_voxel, window_for
from kanedge.tasks.volumes.run import segmented
from tests.samples import real_data
from tests.volumes import (
    BRATS_2024,
    banded,
    heads,
    save,
    turned,
    write_brats,
    write_decathlon,
    write_volumes,
)

EYE, SET = np.eye(4), Path("set")
HEAD, LABELS = next(heads(1))


@pytest.mark.parametrize("nnunet", [False, True])
def test_a_decathlon_set_is_read_without_its_unlabelled_test_scans(nnunet):
    dataset = open_volumes(write_decathlon(SET, nnunet=nnunet))
    assert (dataset.layout, dataset.modalities) == ("Decathlon", ("flair", "t1"))
    assert dataset.scheme.classes == ("background", "rim", "core")
    assert (len(dataset.train), len(dataset.val), dataset.faults) == (2, 1, ())
    voxels, labels = next(heads(1, modalities=2))
    scan, read = dataset.read(dataset.volumes[0], ("t1", "flair"))
    assert np.array_equal(scan.channels[0], voxels[..., 1]) and np.array_equal(read, labels)


def test_a_patients_visits_stay_on_one_side():
    dataset = open_volumes(write_brats(SET, patients=5, visits=2))
    assert (dataset.layout, dataset.modalities) == ("BraTS", SEQUENCES)
    train, val = ({v.case.name[:15] for v in side} for side in (dataset.train, dataset.val))
    assert len(val) == 1 and len(train) == 4 and not train & val
    assert len(open_scored_volumes(SET, held_out=True).volumes) == 2


@pytest.mark.parametrize("ending", ["", ".nii.gz"])
def test_groups_csv_keeps_scans_together(ending):
    write_volumes(SET, 12, 0)
    (SET / "groups.csv").write_text("\n".join(f"head_{i}{ending},p{i % 6}" for i in range(12)))
    first, second = (int(v.case.name[5:]) for v in open_volumes(SET).val)
    assert abs(first - second) == 6


@pytest.mark.parametrize("ending", ["", ".nii.gz"])
def test_lists_give_the_splits(ending):
    write_volumes(SET, 4, 0)
    for split, number in (("val", 1), ("test", 2)):
        (SET / f"{split}.txt").write_text(f"head_{number}{ending}")
    dataset = open_volumes(SET)
    sides = [[v.case.name for v in side] for side in (dataset.train, dataset.val)]
    assert sides == [["head_0", "head_3"], ["head_1"]]
    (SET / "test.txt").write_text(f"head_2{ending}\nhaed_3{ending}")
    with pytest.raises(InputError, match="matches no image"):
        open_volumes(SET)


def test_a_list_may_name_scans_that_have_no_labels():
    write_decathlon(SET, nnunet=True)
    (SET / "test.txt").write_text("case_003")
    assert len(open_volumes(SET).volumes) == 3


@pytest.mark.parametrize(
    ("scan", "label", "case"),
    [
        ("case_{}/imaging", "case_{}/segmentation", "case_{}"),
        ("p{}/ct", "p{}/masks/label", "p{}"),
        ("volume-{}", "segmentation-{}", "{}"),
        ("img/img000{}", "label/label000{}", "000{}"),
        ("images/p{}_image", "labels/p{}_label", "p{}"),
        ("scans/p{}", "segmentations/p{}", "p{}"),
        ("train_images/p{}", "train_masks/p{}", "p{}"),
        ("imagesTr/p{}_0000", "labelsTr/p{}", "p{}"),
    ],
)
def test_scans_meet_their_labels_and_patients_as_public_sets_name_them(scan, label, case):
    drawn = list(heads(3))
    for index, (voxels, labels) in enumerate(drawn):
        save(SET / f"{scan.format(index)}.nii", voxels)
        save(SET / f"{label.format(index)}.nii", labels)
    (SET / "groups.csv").write_text("\n".join(f"{case.format(i)},n{i}" for i in range(3)))
    dataset = open_volumes(SET)
    assert [v.case.patient for v in dataset.volumes] == ["n0", "n1", "n2"] and not dataset.faults
    for volume, (voxels, labels) in zip(dataset.volumes, drawn, strict=True):
        read, found = dataset.read(volume, ("image",))
        assert np.array_equal(read.channels[0], voxels) and np.array_equal(found, labels)
    assert len(list(segmented(banded(), [str(SET)], None))) == 3


def test_a_nameless_label_is_not_given_to_one_of_two_scans():
    for name, voxels in (("before", HEAD), ("after", HEAD), ("label", LABELS)):
        save(SET / f"p/{name}.nii", voxels)
    assert not audit_volumes(SET).dataset.volumes


def test_two_scans_for_one_label_are_not_taken_for_modalities():
    for name, voxels in (("p.nii", HEAD), ("p.nii.gz", HEAD), ("p_seg.nii", LABELS)):
        save(SET / name, voxels)
    with pytest.raises(InputError, match=r"p\.nii, p\.nii\.gz"):
        open_volumes(SET)


def test_the_number_of_a_4d_file_is_its_case():
    for path in list(write_decathlon(SET).glob("*/*.gz")):
        path.rename(path.with_name(path.name.replace("_", "_0")))
    assert len(open_volumes(SET).volumes) == 3
    readings = segmented(banded(modalities=("t1", "flair")), [str(SET / "imagesTr")], Path("out"))
    assert [Path(r.mask).name for r in readings] == [f"case_000{i}.nii.gz" for i in range(3)]


def test_a_mask_written_into_a_cases_folder_is_no_modality():
    case = next(write_brats(SET, 1).glob("BraTS*"))
    assert next(segmented(banded(modalities=SEQUENCES), [str(case)], case)).mask
    assert open_volumes(SET).modalities == SEQUENCES


def test_labels_that_nibabel_scaled_to_fit_bytes_are_the_same_labels():
    path = write_volumes(SET, 2, 1) / "train/labels/head_0.nii.gz"
    nibabel.save(nibabel.Nifti1Image(LABELS * 1.0, EYE, dtype=np.uint8), path)
    assert np.abs(nibabel.load(path).get_fdata() - LABELS).max() > 0.003
    dataset = open_volumes(SET)
    assert np.array_equal(dataset.read(dataset.train[0], ("image",))[1], LABELS)


def test_the_label_scheme_of_brats_is_never_guessed():
    dataset = open_volumes(write_brats(SET, old=True, classes=None))
    assert dataset.scheme.classes == ("background", "class1", "class2", "class4")
    named = banded(classes=BRATS_2024[:4], label_values=(0, 1, 2, 4)).spec
    with pytest.raises(InputError, match="does not say what its label values mean"):
        dataset.named_like(named)
    (SET / "classes.txt").write_text("\n".join(BRATS_2024[:4]))
    with pytest.raises(InputError, match=r"holds 4, but .* 3 et"):
        open_volumes(SET)
    (SET / "classes.txt").write_text("0 background\n1 netc\n2 snfh\n4 et")
    dataset = open_volumes(SET)
    expected = next(heads(1, (24, 24, 24), 4, 4))[1]
    assert np.array_equal(dataset.read(dataset.volumes[0], SEQUENCES)[1], expected)
    (SET / "dataset.json").write_text(json.dumps({"labels": named.labels | {"et": 3}}))
    with pytest.raises(InputError, match="disagree"):
        open_volumes(SET)


def test_splits_follow_folders_and_a_challenges_unlabelled_cases_are_passed_over():
    for part in ("heads_train", "heads_test", "BraTS2024-BraTS-GLI-ValidationData"):
        write_brats(SET / part, 1, classes=None)
    next(SET.glob("*ValidationData/*/*seg.nii.gz")).unlink()
    dataset = open_volumes(SET)
    assert [v.case.label.parts[1] for v in dataset.volumes] == ["heads_train"]
    assert not dataset.faults


def test_whole_float_labels_in_another_orientation_are_the_same_labels():
    save(write_volumes(SET) / "train/labels/head_0.nii.gz", *turned(LABELS * 1.0, EYE, "ILP"))
    dataset = open_volumes(SET)
    assert np.array_equal(dataset.read(dataset.train[0], ("image",))[1], LABELS)


@pytest.mark.parametrize(
    ("folder", "voxels", "cause"),
    [
        ("labels", LABELS * 0.5, "whole numbers"),
        ("labels", -LABELS.astype(np.int16), "from 0 to"),
        ("labels", LABELS * 3, "holds 3"),
        ("labels", LABELS[1:], "not on the grid"),
        ("labels", None, "no label for"),
        ("images", None, "no scan for"),
        ("images", np.stack([HEAD] * 2, 3), "the other scans have image"),
    ],
)
def test_a_faulty_case_is_named_and_left_out(folder, voxels, cause):
    path = write_volumes(SET, 3, 1) / "train" / folder / "head_0.nii.gz"
    path.unlink() if voxels is None else save(path, voxels)
    audit = audit_volumes(SET)
    assert not audit.passed and len(audit.dataset.volumes) == 3
    assert cause in audit.findings[0].message and "head_0.nii.gz" in audit.findings[0].message


@pytest.mark.parametrize(
    ("write", "lost", "cause"),
    [
        (write_brats, "*/*00001-100-t2f.nii.gz", "missing modality flair"),
        (lambda f: write_decathlon(f, nnunet=True), "*/case_001_0000*", "modality _0000"),
    ],
)
def test_a_missing_modality_is_named(write, lost, cause):
    next(write(SET).glob(lost)).unlink()
    assert cause in open_volumes(SET).faults[0].message


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"labels": {"whole": [1, 2]}}', '{"labels": {"a": 1, "b": 1}}']
)
def test_a_dataset_json_that_cannot_be_used_is_named(text):
    (write_decathlon(SET) / "dataset.json").write_text(text)
    with pytest.raises(InputError, match=r"dataset\.json"):
        open_volumes(SET)


def test_a_scan_or_a_patient_in_two_splits_fails_the_audit():
    assert audit_volumes(write_volumes(SET, 3, 1)).passed
    for part, voxels in (("images", HEAD.astype(np.float32)), ("labels", LABELS)):
        save(SET / "val" / part / "copy.nii", *turned(voxels, EYE, "LPS"))
    assert "one scan is in two splits" in audit_volumes(SET).findings[0].message
    write_brats(Path("b/train"), 2, 2)
    shutil.move("b/train/BraTS-GLI-00001-101", "b/val/BraTS-GLI-00001-101")
    assert "patient brats-gli-00001" in audit_volumes(Path("b")).findings[0].message


def test_a_stray_scan_does_not_make_photos_a_set_of_volumes():
    save(SET / "stray.nii", HEAD)
    assert holds_volumes(SET)
    (SET / "a.png").touch()
    assert not holds_volumes(SET)


def test_large_volumes_get_a_window_that_suits_a_cpu():
    volumes = open_volumes(write_volumes(SET, 2, 0, (32, 32, 16))).volumes
    assert window_for(volumes, (1, 1, 1), 8) == (32, 32, 16)
    assert window_for(volumes, (0.1, 0.1, 0.1), 32) == (64, 64, 64)


def test_ct_keeps_its_absolute_values():
    (write_volumes(SET, 3, 1) / "dataset.json").write_text('{"modality": {"0": "CT"}}')
    model = banded(fixed_levels=fixed_levels(open_volumes(SET)))
    assert model.predict(HEAD * 4.0, EYE).mask.sum() > 2 * model.predict(HEAD / 4, EYE).mask.sum()


def test_hippocampus_fits_one_window_and_is_not_mirrored():
    dataset = open_scored_volumes(real_data("hippocampus"))
    assert (len(dataset.volumes), dataset.faults) == (39, ())
    size = window_for(dataset.volumes, usual_voxel(dataset.volumes), 8)
    shapes = np.array([nibabel.load(v.case.label).shape for v in dataset.volumes])
    assert (shapes <= size).all(1).mean() > 0.7 and np.prod(size) < 2 * shapes.prod(1).mean()
    labels = (v.grid.upright(dataset.read(v, ("image",))[1]) for v in dataset.volumes)
    assert safe_flips(labels, dataset.scheme.classes) == (2,)


def test_only_axes_that_mean_nothing_are_mirrored():
    labels = np.zeros((40, 20, 20, 20), np.uint8)
    for mask, (z, x, other) in zip(
        labels, np.random.default_rng(0).integers(0, 20, (40, 3)), strict=True
    ):
        mask[z, 5, x], mask[other, 15, 19 - x] = 1, 2
    assert safe_flips(labels, ("background", "a", "b")) == (0, 2)
    assert safe_flips(labels, ("background", "left lung", "right lung")) == (0,)
    pair = np.zeros((4, 20, 20, 20), np.uint8)
    pair[:, 12, 12, 3] = 1
    assert safe_flips(pair, ("background", "a")) == (2,)
    pair[:, 13, 12, 16] = 2
    assert safe_flips(pair, ("background", "a", "b")) == ()


@pytest.mark.parametrize("shape", [(14, 20, 13), (40, 50, 45), (2, 30, 3)])
def test_augmented_labels_stay_on_their_voxels(shape):
    labels = (np.indices(shape) // 7).sum(0).astype(np.uint8) % 2
    levels = np.stack([128 + 100 * labels, 128 - 100 * labels], 3)
    changes = VolumeAugmentation(banded(voxel_mm=(1, 1, 2)).spec, (0, 1, 2))
    drawn = [changes(levels, labels, (16, 24, 16), np.random.default_rng(s)) for s in range(30)]
    windows, masks = map(np.stack, zip(*drawn, strict=True))
    assert windows.shape == (30, 16, 24, 16, 2) and len({w.tobytes() for w in windows}) == 30
    for seen in (windows[..., 0] > 178, windows[..., 1] < 78):
        assert (seen != masks).sum() < 0.1 * masks.sum()
