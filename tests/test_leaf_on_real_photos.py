"""The shipped bundle on the validation splits."""

import json

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from kanedge import shipped
from kanedge.models.checkpoint import load_checkpoint
from kanedge.tasks.images.dataset import open_dataset
from kanedge.training.recipes.leaf import DESIGN
from kanedge.training.recipes.pretrained import PRETRAINED, starting_model
from tests.samples import real_data


@pytest.mark.parametrize(
    ("name", "least_iou", "most_error"),
    [("coffee", 80, 0.45), ("potato", 69, 4.0), ("plantdoc", 64, None), ("rice", 64, None)],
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


@pytest.mark.parametrize("crop", ["bean", "blackgram"])
def test_healthy_plants_in_the_field_are_told_from_diseased_ones(cli, crop):
    kinds = sorted((real_data(crop) / "val").iterdir())
    folders = [f"--{'healthy' if k.name == 'healthy' else 'diseased'}={k}" for k in kinds]
    scores = cli("eval", "leaf", *folders, "--json").lines[0]["folders"]
    assert scores["labels"]["healthy"]["over_1_pct"] <= 5 and scores["disease_found_pct"] >= 93
    assert scores["auroc"] >= 0.97
    assert all(label["unmeasured_pct"] <= 5 for label in scores["labels"].values())


def test_no_disease_is_found_in_streets_and_rooms(cli):
    scores = cli("eval", "leaf", "--background", real_data("scenes"), "--json").lines[0]["folders"]
    assert scores["labels"]["background"]["images"] == 80
    assert scores["labels"]["background"]["over_1_pct"] <= 2


def test_the_recipe_starts_the_shipped_design_from_pretrained_weights(leaf):
    model = starting_model(DESIGN, None, [open_dataset(real_data("coffee"))], 0)
    learned = {"unfamiliar_above"}
    assert model.spec.model_dump(exclude=learned) == leaf.spec.model_dump(exclude=learned)
    weights = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
    strongest = weights["bn1.weight"].abs().argsort()[-16:].sort().values
    second = weights["blocks.0.0.conv.weight"][:, strongest]
    assert torch.equal(model.network.get_parameter("down.0.1.0.weight"), second)
    ours = load_checkpoint(shipped.locate("leaf", want_checkpoint=True))
    assert ours.options.items() >= DESIGN.options.items()
