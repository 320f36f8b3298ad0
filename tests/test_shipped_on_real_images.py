"""`ultrasound`, its finder and `surface`, as shipped, on the validation splits."""

import json

import cv2
import numpy as np
import pytest

import kanedge
from kanedge import shipped
from kanedge.cart.detector import Detector
from kanedge.io.photos import read_photo
from kanedge.models.checkpoint import load_checkpoint
from kanedge.tasks.images.dataset import open_scored
from kanedge.tasks.prompted.evaluation import mask_dice
from kanedge.tasks.prompted.training import untrained
from kanedge.training.recipes import surface, ultrasound
from kanedge.training.task import ModelConfig
from tests.samples import real_data


def pairs(name):
    dataset = open_scored(real_data(name))
    return [(photo.rgb, mask > 0) for photo, mask in map(dataset.read, dataset.examples)]


def test_ultrasound_on_busi(cli):
    outcome = cli("eval", "ultrasound", real_data("busi"), "--margin", 7, "--json")
    even, loose = (json.loads(outcome.out)["prompted"][boxes] for boxes in ("even", "loose"))
    assert even["dice"] >= 91 and loose["dice"] >= 89 and loose["uncertainty_auroc"] >= 0.8
    assert 85 <= even["interval_coverage_pct"] <= 95 and 85 <= loose["interval_coverage_pct"] <= 95
    assert loose["flagged_dice"] < loose["unflagged_dice"] - 4


def test_ultrasound_is_small_and_has_four_channels():
    files = (shipped.FOLDER / "ultrasound").rglob("*.*")
    assert sum(path.stat().st_size for path in files) < 25e6
    assert len(load_checkpoint(shipped.locate("ultrasound", True)).network.head.sigma) == 4


def test_the_finder_outlines_lesions_and_passes_over_most_normal_scans_and_all_photos():
    finder, model = Detector(1, backend="onnxruntime"), kanedge.load("ultrasound", 1, "onnxruntime")
    found = [(rgb, truth, finder.propose(rgb)) for rgb, truth in pairs("busi")]
    dice = [mask_dice(t, model.predict(rgb, box).mask > 0) if box else 0 for rgb, t, box in found]
    false = np.mean([finder.propose(rgb) is not None for rgb, _ in pairs("busi-normal")])
    print(f"Dice {np.mean(dice):.1f} on busi, and false findings in {false:.0%} of busi-normal")
    assert np.mean(dice) >= 74 and false < 0.3
    assert not any(finder.propose(rgb) for rgb, _ in pairs("plantdoc")[:20])


def test_surface_on_pitting(cli):
    scores = json.loads(cli("eval", "surface", real_data("pitting"), "--json").out)
    assert scores["classes"]["pitting"]["iou"] >= 75


def test_surface_takes_its_cameras_soft_frames_as_sharp_and_marks_blurred_ones():
    model = kanedge.load("surface", threads=1, brief=True)
    frames = [read_photo(p).rgb for p in sorted(real_data("pitting").glob("val/*.jpg"))[::6]]
    assert not any(model.predict(rgb).quality for rgb in frames)
    assert all(model.predict(cv2.GaussianBlur(rgb, (0, 0), 8)).quality for rgb in frames)


@pytest.mark.parametrize("name", ["surface", "ultrasound"])
def test_the_recipes_start_from_the_shipped_designs(name):
    if name == "surface":
        fresh = surface.surface_task(real_data(""), None, 0).model
    else:
        (small,) = ultrasound.lesion_sets(real_data(""), ("bus-uclm",))
        assert small.val and all("train" in e.image.parts for e in small.examples)
        fresh = untrained(ModelConfig("bayes-sam"), 0)
    learned = {"familiar": True, "prompting": {"interval"}}
    ours = load_checkpoint(shipped.locate(name, want_checkpoint=True)).spec
    assert fresh.spec.model_dump(exclude=learned) == ours.model_dump(exclude=learned)
