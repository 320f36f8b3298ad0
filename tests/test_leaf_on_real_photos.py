"""The shipped bundle on the validation splits."""

import json

import numpy as np
import pytest
import torch

from kanedge import shipped
from kanedge.models.architecture import OptimizerConfig
from kanedge.models.checkpoint import load_checkpoint
from kanedge.tasks.images import training
from kanedge.tasks.images.dataset import open_dataset
from kanedge.training import job
from kanedge.training.loop import Schedule
from kanedge.training.recipes.leaf import train_leaf
from tests.samples import real_data


@pytest.mark.parametrize(
    ("name", "least_iou", "most_error"),
    [("coffee", 80, 0.5), ("potato", 68, 4.5), ("plantdoc", 45, None)],
)
def test_accuracy(cli, name, least_iou, most_error):
    scores = json.loads(cli("eval", "leaf", real_data(name), "--json").out)
    assert scores["classes"]["lesion"]["iou"] >= least_iou and scores["severity_missed"] == 0
    assert most_error is None or scores["severity_error"] <= most_error


def test_no_leaf_is_found_on_machine_parts(cli):
    lines = cli("run", "leaf", real_data("pitting") / "val", "--json").lines
    assert len(lines) == 71 and all(line["severity_pct"] is None for line in lines)


def test_healthy_leaves_are_found_healthy(leaf):
    coffee = open_dataset(real_data("coffee"))
    pairs = (coffee.read(example, leaf.spec.size) for example in coffee.val)
    found = [leaf.predict_photo(photo).severity_pct for photo, mask in pairs if mask.max() == 1]
    assert len(found) >= 5 and np.max(found) < leaf.spec.grade_limits[0]


def test_calibration_on_another_domain_is_refused(cli):
    outcome = cli("export", "--int8", "--calibration", real_data("pitting") / "val")
    assert outcome.status == 1 and "finds no leaf" in outcome.err


def test_the_recipe_builds_the_shipped_design_from_pretrained_weights(leaf, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "with_checked_choices", lambda model, _: model)
    monkeypatch.setattr(training, "_MOST_VALIDATED", 2)
    schedule = Schedule(minutes=0.05, optimizer_config=OptimizerConfig(12), early_size=(256, 256))
    train_leaf(real_data(""), tmp_path / "leaf.safetensors", schedule)
    model = load_checkpoint(tmp_path / "leaf.safetensors")
    assert model.spec.model_dump(exclude={"familiar"}) == leaf.spec.model_dump(exclude={"familiar"})
    ours = load_checkpoint(shipped.locate("leaf", want_checkpoint=True)).network
    first = "down.0.0.0.weight"
    assert torch.equal(model.network.get_parameter(first), ours.get_parameter(first))
