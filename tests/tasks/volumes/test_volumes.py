"""The commands, from a drawn set to a model's masks."""

import csv
import io
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from monai.metrics import compute_dice
from PIL import Image

import kanedge
from kanedge.io.volumes.modalities import SEQUENCES
from kanedge.io.volumes.scan import scan_of
from kanedge.models.architecture import OptimizerConfig
from kanedge.models.checkpoint import load_checkpoint, save_checkpoint
from kanedge.tasks.volumes import calibration
from kanedge.tasks.volumes.dataset import open_volumes
from kanedge.tasks.volumes.run import segmented
from kanedge.tasks.volumes.slices import slices
from kanedge.tasks.volumes.spec import VolumeSpec
from kanedge.tasks.volumes.study import study_volumes
from kanedge.training.job import train, training_task_for
from kanedge.training.loop import Schedule
from kanedge.training.task import ModelConfig
from tests.volumes import BRATS_2024, banded, heads, save, turned, write_brats, write_volumes

HEAD, LABELS = next(heads(1))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_volumes(tmp_path_factory.mktemp("volumes") / "heads", 8, 2)


@pytest.fixture(scope="module")
def training_task(data):
    return training_task_for(
        ModelConfig("ukan-se-3d", {"widths": (32, 8, 8), "kan_layers": 1}), [data], 0
    )


@pytest.fixture(scope="module")
def model(training_task, data):
    out = data.parent / "heads.safetensors"
    save_checkpoint(
        train(training_task, Schedule(epochs=35, optimizer_config=OptimizerConfig(2, 0.012)), out),
        out,
    )
    return out


def test_eval_scores_what_run_writes(cli, model, data):
    scores = cli("eval", model, data, "--json", "--out", "page.html").lines[0]
    lines = cli("run", model, data / "val", "--out", "out", "--json").lines
    assert [Path(line["mask"]).name for line in lines] == ["head_8.nii.gz", "head_9.nii.gz"]
    found, true = (
        np.stack([nibabel.load(folder / f"head_{i}.nii.gz").dataobj for i in (8, 9)])
        for folder in (Path("out"), data / "val/labels")
    )
    hot = (torch.from_numpy(np.eye(3)[masks]).movedim(-1, 1) for masks in (found, true))
    expected = 100 * compute_dice(*hot, include_background=False).mean().item()
    assert scores["mean_dice"] == pytest.approx(expected, abs=1e-3) and expected > 50
    assert lines[0]["volumes_ml"]["core"] == (found[0] == 2).sum() / 1000
    bias = ((found == 1).sum() - (true == 1).sum()) / 2000
    assert scores["boundaries"]["rim"]["volume_bias_ml"] == pytest.approx(bias)
    assert Path("page.html").read_text().count("<img") == 4


def test_run_goes_on_past_bad_files_and_overwrites_nothing(cli, model):
    inputs = [save(Path(name), HEAD) for name in ("in/=a.nii.gz", "in/b/=a.nii")]
    before = [path.read_bytes() for path in inputs]
    Path("in/cut.nii.gz").write_bytes(before[0][:900])
    Path("in/._a.nii.gz").touch()
    first = cli("run", model, "in", "--out", "in", "--json")
    assert first.status == 1 and "cut.nii.gz: truncated" in first.lines[1]["error"]
    rows = list(csv.DictReader(io.StringIO(cli("run", model, "in", "--out", "in", "--csv").out)))
    assert len(rows) == 3 and float(rows[0]["rim_ml"]) == first.lines[0]["volumes_ml"]["rim"]
    assert len({line.get("mask") or None for line in first.lines + rows} - {None}) == 4
    assert [path.read_bytes() for path in inputs] == before
    assert Image.open(first.lines[0]["overlay"]).width > 1000
    bare = cli("run", model, inputs[0], "--out", "bare", "--no-overlay", "--json").lines[0]
    assert bare["overlay"] is None and len(list(Path("bare").iterdir())) == 1
    Path("in/=a.nii.gz").rename("=a.nii.gz")
    assert '"\'=a.nii.gz"' in cli("run", model, "=a.nii.gz", "--csv").out


@pytest.mark.parametrize(
    "names",
    [
        {"ann/mr/scan": "ann_scan", "bob/mr/scan": "bob_scan", "bob/mr/x": "x"},
        {"a_0000": "a", "b_0000": "b_0000", "b_0001": "b_0001"},
        {"ann/t1": "ann_t1", "bob/t1": "bob_t1"},
    ],
)
def test_a_masks_name_says_whose_it_is(names):
    for name in names:
        save(Path(f"in/{name}.nii"), HEAD)
    found = {r.source: r.mask for r in segmented(banded(), ["in"], Path("out"), False)}
    assert found == {f"in/{scan}.nii": f"out/{mask}.nii.gz" for scan, mask in names.items()}


def test_a_patients_scan_never_goes_to_mqtt(cli, model, data, mosquitto):
    done = cli("run", model, data / "val", "--mqtt", mosquitto.url, "--out", "out")
    assert done.status == 2 and "patient" in done.err and not Path("out").exists()


def test_check_reports_a_set_and_fails_a_faulty_one(cli, data):
    report = cli("check", data, "--json", "--out", "check.html").lines[0]
    assert Path("check.html").read_text().count("<img") == 10
    assert report["passed"] and report["splits"] == {"train": 8, "val": 2}
    (write_volumes(Path("set"), 2, 1) / "val/labels/head_2.nii.gz").write_text("text")
    done = cli("check", "set")
    assert done.status == 1 and "head_2.nii.gz: not a NIfTI file" in done.out


def test_fine_tuning_keeps_the_grid_and_takes_new_classes(model):
    (write_volumes(Path("set"), 3, 1) / "classes.txt").write_text("background\ncore\ncyst")
    start = load_checkpoint(model, VolumeSpec)
    spec = training_task_for(
        ModelConfig(start=start, settings={"size": (32,)}), [Path("set")], 0
    ).model.spec
    assert (spec.classes, spec.size) == (("background", "core", "cyst"), (32, 32, 32))
    assert (spec.voxel_mm, spec.modalities) == (start.spec.voxel_mm, start.spec.modalities)


def test_a_fine_tuned_model_writes_the_values_of_its_new_set(model):
    for path in write_volumes(Path("set"), 3, 1).glob("*/labels/*"):
        save(path, np.array([0, 4, 1], np.uint8)[nibabel.load(path).dataobj])
    Path("set/classes.txt").write_text("0 background\n1 core\n4 rim")
    spec = training_task_for(
        ModelConfig(start=load_checkpoint(model, VolumeSpec)), [Path("set")], 0
    ).model.spec
    assert list(spec.labels.items()) == [("background", 0), ("rim", 4), ("core", 1)]


def test_evidence_is_windows_whose_truths_lie_on_them(training_task, data):
    spec = training_task.model.spec
    judged = training_task.calibration_data().sets[0]
    assert len(judged.images) == 2 and judged.images[0].shape == spec.shape
    assert judged.images[0][judged.truths[0] == 2].min() > 170
    unlabelled = calibration.gather(spec, [], data / "train")
    assert (len(unlabelled.calibration), len(unlabelled.sets[0].images)) == (5, 3)
    with pytest.raises(kanedge.InputError, match="at least 4 different volumes"):
        calibration.gather(spec, [], data / "val")
    assert {window.shape for window in calibration.synthetic(spec).images} == {spec.shape}


def test_a_brats_set_gets_regions_and_no_millimetres_without_a_scale():
    model = banded(modalities=SEQUENCES, classes=BRATS_2024, edges=(150, 190, 230, 250))
    study = study_volumes(model, open_volumes(write_brats(Path("set"), 2)))
    assert study.rules == "BraTS 2024" and study.regions["WT"].found == 2
    assert study.regions["WT"].lesion_dice > 60 and study.regions["WT"].lesion_hd95_mm < 5
    for path in Path("set").glob("*/*.nii.gz"):
        save(path, np.asarray(nibabel.load(path).dataobj), units="unknown")
    bare = study_volumes(model, open_volumes(Path("set")))
    assert bare.regions["WT"].lesion_dice == study.regions["WT"].lesion_dice
    assert bare.regions["WT"].hd95_mm is bare.boundaries["et"].true_ml is None


def test_the_picture_has_the_patients_right_on_its_left_however_the_file_is_stored():
    mask = np.zeros_like(LABELS)
    mask[12:15, 18:22, 11:14] = 1  # To the right, front and head.
    voxels, affine = turned(HEAD, np.eye(4), "PIL")
    stored = turned(mask, np.eye(4), "PIL")[0]
    picture = slices(scan_of("", voxels, affine), stored, ("background", "a"), ("image",))
    for pane in np.split(np.ptp(picture, axis=2) > 50, 3, 1):
        assert (np.argwhere(pane).max(0) < len(pane) / 2).all()


def test_voxels_that_nobody_labelled_count_in_no_score():
    model, folder = banded(), Path("set")
    labels = model.predict(HEAD, np.eye(4)).mask.copy()
    labels[:8] = 3
    save(folder / "imagesTr/a_0000.nii.gz", HEAD)
    save(folder / "labelsTr/a.nii.gz", labels)
    (folder / "dataset.json").write_text('{"labels": {"rim": 1, "core": 2, "ignore": 3}}')
    study = study_volumes(model, open_volumes(folder))
    gap = study.boundaries["rim"]
    assert (study.overall.mean_dice, gap.hd95_mm, gap.volume_error_ml) == (100, 0, 0)
