"""`ultrasound`, its detector and `surface`, as shipped, on the validation splits."""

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
from kanedge.tasks.images.resize import as_grey
from kanedge.tasks.prompted.evaluation import evaluate_prompted, mask_dice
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
    assert loose["flagged_dice"] < loose["unflagged_dice"] - 4


def test_the_interval_holds_at_a_third_hospital_and_needs_its_allowance_for_that():
    model = kanedge.load("ultrasound", 1, "onnxruntime")

    def coverage(name):
        dataset = open_scored(real_data(name))
        return evaluate_prompted(model, dataset, dataset.examples, 7).loose.interval_coverage_pct

    assert 85 <= coverage("bus-bra") <= 97
    within = model.spec.prompting.interval.model_copy(update={"between_sites": 0})
    model.spec = model.spec.with_interval(within)
    assert 85 <= coverage("busi") <= 95 and coverage("bus-bra") < 85


def test_ultrasound_is_small_and_has_four_channels():
    files = (shipped.FOLDER / "ultrasound").rglob("*.*")
    assert sum(path.stat().st_size for path in files) < 25e6
    assert len(load_checkpoint(shipped.locate("ultrasound", True)).network.head.sigma) == 4


@pytest.fixture(scope="module")
def detector():
    return Detector(1, backend="onnxruntime")


@pytest.mark.parametrize(("name", "least"), [("busi", 74), ("bus-uclm", 78), ("bus-bra", 68)])
def test_the_detector_outlines_lesions_in_scans_with_a_blue_tint(detector, name, least):
    model = kanedge.load("ultrasound", 1, "onnxruntime")
    scans = [((rgb * (0.94, 0.98, 1)).astype(np.uint8), truth) for rgb, truth in pairs(name)]
    found = [(rgb, truth, detector.propose(rgb)) for rgb, truth in scans]
    outlines = [(truth, model.predict(rgb, box)) for rgb, truth, box in found if box]
    dice = sum(mask_dice(truth, result.mask > 0) for truth, result in outlines) / len(scans)
    print(f"{name}: Dice {dice:.1f}, and no proposal in {len(scans) - len(outlines)}")
    assert dice >= least and np.mean([bool(result.quality) for _, result in outlines]) <= 0.03


def test_the_detector_passes_over_most_normal_scans_and_over_grey_photos(detector):
    false = np.mean([detector.propose(rgb) is not None for rgb, _ in pairs("busi-normal")])
    paths = [p for name in ("scenes", "blackgram") for p in real_data(name).glob("val/**/*.jpg")]
    photos = [read_photo(path).rgb for path in paths] + [rgb for rgb, _ in pairs("rice")]
    proposed = np.mean([detector.propose(as_grey(rgb)) is not None for rgb in photos])
    print(f"Proposals in {false:.0%} of normal scans, and {proposed:.1%} of {len(photos)} photos")
    assert false < 0.3 and proposed <= 0.03 and len(photos) == 260


def test_surface_on_pitting(cli):
    scores = json.loads(cli("eval", "surface", real_data("pitting"), "--json").out)
    assert scores["classes"]["pitting"]["iou"] >= 75


def test_surface_finds_most_pits_under_12_pixels():
    model = kanedge.load("surface", threads=1, brief=True)
    small = [(model.predict(rgb), pits) for rgb, pits in pairs("pitting") if pits.sum() < 12**2]
    found = [result.grade != "healthy" and result.mask[pits].any() for result, pits in small]
    print(f"Found {sum(found)} of {len(found)}")
    assert len(found) >= 9 and len(found) - sum(found) <= 4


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
    learned = {
        "unfamiliar_above": True,
        "least_sharpness": True,
        "trained_on": True,
        "prompting": {"interval"},
    }
    ours = load_checkpoint(shipped.locate(name, want_checkpoint=True)).spec
    assert fresh.spec.model_dump(exclude=learned) == ours.model_dump(exclude=learned)
