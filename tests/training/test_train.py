import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import kanedge
from kanedge.models.checkpoint import load_checkpoint
from kanedge.training import job, loop
from kanedge.training.loss import SegmentationLoss, Segmenting
from kanedge.training.optimizer import Optimizer, rate_at
from kanedge.training.sources import Source, allowed_classes
from kanedge.training.task import ModelConfig
from tests.samples import CLASSES, leaf_photo, save, write_set


@pytest.fixture
def train(cli, monkeypatch):
    """Without the compiler's check at the end, which `trained` covers."""
    monkeypatch.setattr(job, "with_checked_choices", lambda model, _: model)
    return lambda *arguments: cli("train", "--size", 64, *arguments)


def weights(path):
    return load_checkpoint(Path(path)).network.state_dict()


def test_a_trained_model_has_learned_and_leaves_only_its_curves(cli, trained, drawn):
    scores = json.loads(cli("eval", trained, drawn, "--json").out)
    assert scores["images"] == 8 and scores["classes"]["leaf"]["iou"] > 75
    assert scores["classes"]["lesion"]["iou"] > 45
    assert {path.name for path in trained.parent.iterdir()} == {trained.name, "small.curves.png"}


def test_a_killed_run_resumes_to_the_very_same_weights(train, drawn, monkeypatch):
    train(drawn, "--epochs", 2, "--out", "whole.safetensors")
    train(drawn, "--epochs", 2, "--out", "other.safetensors", "--seed", 1)
    step, steps = loop.Trainer._step, []

    def dying(*given):
        steps.append(None)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return step(*given)

    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(loop.Trainer, "_step", dying)
    assert train(drawn, "--epochs", 2, "--out", "cut.safetensors").status
    assert not Path("cut.safetensors").exists()
    assert "other data or settings" in train(drawn, "--epochs", 3, "--out", "cut.safetensors").err
    assert "Resuming at 50%" in train(drawn, "--epochs", 2, "--out", "cut.safetensors").err
    whole, cut, other = (weights(f"{name}.safetensors") for name in ("whole", "cut", "other"))
    torch.testing.assert_close(cut, whole, atol=0, rtol=0)
    assert not torch.equal(other["head.0.weight"], whole["head.0.weight"])


def test_sets_are_joined_by_class_name(train, cli, tmp_path):
    spots = write_set(tmp_path / "spots", 8, 2, classes=("background", "Lesion"), relabel=(0, 0, 1))
    order = ("background", "lesion", "leaf")
    swapped = write_set(tmp_path / "swapped", 8, 2, classes=order, relabel=(0, 2, 1))
    assert train(spots, swapped, "--minutes", 0.01, "--out", "m.safetensors").status == 0
    assert kanedge.load("m.safetensors").classes == list(order)
    partial, full = (json.loads(cli("eval", "leaf", s, "--json").out) for s in (spots, swapped))
    assert partial["classes"]["lesion"] == full["classes"]["lesion"]
    assert partial["severity_error"] is None and full["severity_error"] < 10


def test_a_lesion_only_set_leaves_leaf_and_background_open():
    source = Source(1, None, allowed_classes([0, 2], 3), 1)
    loss, codes = SegmentationLoss([source], torch.ones(3)), torch.tensor([[[0, 1, 255]]])
    allowed = loss.allowed(codes, torch.tensor([0]))

    def cost(*classes):
        logits = 30 * F.one_hot(torch.tensor([[classes]]), 3).movedim(3, 1).float()
        return float(loss(logits, allowed, torch.tensor([0])))

    assert max(cost(0, 2, 0), cost(1, 2, 2)) < 1e-3 and min(cost(2, 2, 0), cost(0, 1, 0)) > 1


@pytest.mark.parametrize(("last_code", "error"), [(0, 2 / 4 - 1 / 4), (255, 0)])
def test_severity_s_error_counts_only_where_every_pixel_is_labelled(last_code, error):
    codes = np.uint8([[1, 1, 1, 2, last_code]])
    source = Source(1, lambda *_: (None, codes), allowed_classes([0, 1, 2], 3), 1)
    network = torch.nn.PReLU(init=1)
    logits = 16 * F.one_hot(torch.tensor([[[1, 1, 2, 2, 0]]]), 3).movedim(3, 1).float()
    batch = network, logits, torch.tensor(codes[None]), torch.tensor([0])
    plain, graded = (Segmenting([source], lesion=[2], host=host)(*batch) for host in ([], [1]))
    assert (graded - plain).item() == pytest.approx(error, abs=1e-3)


def test_fine_tuning_on_lesions_alone_keeps_the_leaf(train, trained, tmp_path):
    spots = write_set(
        tmp_path / "spots", 16, 2, classes=("background", "lesion"), relabel=(0, 0, 1)
    )
    assert train(spots, "--from", trained, "--epochs", 8, "--out", "m.safetensors").status == 0
    model, (rgb, truth) = kanedge.load("m.safetensors"), leaf_photo((128, 128), (20.0,))
    assert model.classes == list(CLASSES)
    assert np.mean((model.predict(rgb).mask > 0) == (truth > 0)) > 0.9


def test_fine_tuning_to_new_classes_keeps_the_rows_of_known_ones(train, trained, tmp_path):
    rust = write_set(
        tmp_path / "rust", 8, 2, classes=("background", "rust", "leaf"), relabel=(0, 2, 1)
    )
    train(rust, "--from", trained, "--epochs", 1, "--learning-rate", 1e-9, "--out", "m.safetensors")
    old, new = (weights(path)["head.0.weight"] for path in (trained, "m.safetensors"))
    torch.testing.assert_close(new[8:12], old[4:8])
    assert load_checkpoint(Path("m.safetensors")).spec.lesion == ("rust",)


def test_no_input_or_strange_file_is_overwritten(train, trained, drawn):
    shutil.copy(trained, "m.safetensors")
    Path("notes.safetensors").write_text("mine")
    assert "is an input" in train(drawn, "--from", "m.safetensors", "--out", "m.safetensors").err
    assert "not a checkpoint" in train(drawn, "--out", "notes.safetensors").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "unet"], "Choose from: upkan"),
        (["--minutes", 1, "--epochs", 1], "not both"),
        (["--minutes", 0], "above 0"),
        (["--lesion", "rust"], "among leaf, lesion"),
        (["--option", "kan_layers"], "NAME=VALUE"),
    ],
)
def test_wrong_usage_is_explained(train, drawn, arguments, message):
    outcome = train(drawn, "--out", "m.safetensors", *arguments)
    assert outcome.status == 2 and message in outcome.err


def test_broken_files_are_named_and_the_others_go_on(train, cli, tmp_path):
    folder = write_set(tmp_path / "set", 8, 3, side=16)
    (folder / "train/images/1.png").write_bytes(b"")
    (folder / "val/masks/2.png").write_text("not a mask")
    outcome = train(folder, "--epochs", 1, "--out", "m.safetensors")
    assert outcome.status == 1 and "1.png: the file is empty" in outcome.err
    outcome = cli("eval", "m.safetensors", folder, "--json")
    assert outcome.status == 1 and "2.png" in outcome.err and outcome.lines[0]["images"] == 2


def test_an_earlier_checkpoint_is_kept(train, trained, drawn):
    shutil.copy(trained, "m.safetensors")
    train(drawn, "--epochs", 1, "--out", "m.safetensors")
    assert Path("m.earlier1.safetensors").read_bytes() == trained.read_bytes()


def test_sets_that_would_mislead_are_refused(train, tmp_path):
    empty = write_set(tmp_path / "empty", 4, 1, side=16, relabel=(0, 0, 0))
    assert "nothing to learn" in train(empty, "--out", "m.safetensors").err
    (empty / "classes.txt").unlink()
    assert "needs a classes.txt" in train(empty, "--from", "leaf", "--out", "m.safetensors").err


def test_eval_takes_test_where_there_is_no_val_and_never_our_own_masks(cli, tmp_path):
    folder = write_set(tmp_path / "set", 4, 2, side=16)
    (folder / "val").rename(folder / "test")
    assert cli("eval", "leaf", folder, "--json").lines[0]["images"] == 2
    cli("run", "leaf", save(Path("own/a.jpg"), leaf_photo()[0]), "--out", "own", "--no-overlay")
    assert cli("eval", "leaf", "own").status == 2


def test_the_published_schedule_of_ukan_se_has_its_papers_rates():
    optimizer_config = ModelConfig("ukan-se-3d").optimizer_config(True, None, None)
    rates = [rate_at(optimizer_config, epoch / 100) for epoch in (0, 10, 55, 100)]
    assert rates == pytest.approx([0.005, 0.01, 0.0075, 0.005])


def test_as_published_takes_steps_of_plain_adam(train, drawn):
    """Muon would even out the update, where Adam's first moves each weight by the whole rate."""
    network, optimizer_config = (
        torch.nn.Linear(32, 32),
        ModelConfig("ukabs").optimizer_config(True, None, None),
    )
    before, optimizer = network.weight.clone(), Optimizer(network, optimizer_config)
    network(torch.randn(4, 32)).square().sum().backward()
    optimizer.advance(0)
    assert (network.weight - before).abs().detach() == pytest.approx(1e-4, rel=0.01)
    assert "no published schedule" in train(drawn, "--as-published", "--out", "m.safetensors").err
