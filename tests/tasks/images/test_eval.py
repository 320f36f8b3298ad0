import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from kanedge.data.folders import PhotoFolders
from kanedge.runtime.backends.base import Backend
from kanedge.tasks.images import folder_report
from kanedge.tasks.images.dataset import open_dataset, open_scored
from kanedge.tasks.images.evaluation.robustness import disturbed
from kanedge.tasks.images.evaluation.study import study
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.provenance import trained_on
from kanedge.tasks.images.report import scored_set, summarize
from kanedge.tasks.images.spec import spec_for
from kanedge.tasks.interface import EvalRequest
from kanedge.tasks.prompted.evaluation import evaluate_prompted, read_boxed
from kanedge.tasks.prompted.predictor import PromptedPredictor
from kanedge.tasks.prompted.spec import PromptedSpec
from tests.labels import labelme, shape, texture, write
from tests.samples import CLASSES, leaf_photo, save

HERE = Path("set")


class Threshold(Backend):
    """Finds whatever is brighter than `level` in the first plane."""

    name = "threshold"

    def __init__(self, level=128):
        self.level = level

    def logits(self, pixels):
        bright = pixels[..., 0].astype(np.float32) - self.level
        return np.stack([0 * bright, bright, 0 * bright])


def squares(**cases):
    """Each case is where its bright square starts and where its label does, or None."""
    for name, (seen, labelled) in cases.items():
        rgb = np.full((64, 64, 3), 60, np.uint8)
        if seen is not None:
            rgb[20:40, seen : seen + 20] = 200
        save(HERE / f"{name}.png", rgb)
        shapes = [] if labelled is None else [shape("pit", [[labelled, 20], [labelled + 19, 39]])]
        labelme(HERE / f"{name}.json", shapes)
    return open_scored(HERE)


def model(level=128):
    spec = spec_for(("background", "pit"), lesion=("pit",), size=(64, 64), needs_colour=False)
    return ImagePredictor(spec, Threshold(level))


def test_images_with_one_empty_mask_are_counted_and_ranked_worst():
    dataset = squares(
        right=(5, 5), off=(9, 5), missed=(None, 5), spurious=(5, None), clean=(None, None)
    )
    found = study(model(), dataset)
    pit = found.boundaries["pit"]
    assert (pit.hd95_px, pit.images, pit.missed, pit.spurious) == (2, 2, 1, 1)
    assert [(i.example.image.stem, i.dice) for i in found.worst] == [
        ("missed", 0),
        ("spurious", 0),
        ("off", 80),
    ]


def test_the_repeated_test_tells_a_fragile_model_from_a_steady_one():
    dataset = squares(a=(5, 5))
    steady, fragile = (study(model(level), dataset, repeats=10) for level in (128, 198))
    assert steady.overall.classes["pit"].iou == fragile.overall.classes["pit"].iou == 100
    assert steady.robustness.iou["pit"].band == 0 and fragile.robustness.iou["pit"].band > 30
    assert study(model(198), dataset, repeats=10).robustness == fragile.robustness


def test_disturbances_are_the_papers():
    rng, grey = np.random.default_rng(0), np.full((64, 64, 3), 200, np.uint8)
    frames = np.stack([disturbed(grey, rng) for _ in range(100)]).reshape(100, -1)
    assert (frames.mean(1).min(), frames.mean(1).max()) == pytest.approx((190, 210), abs=0.7)
    assert frames.std(1).mean() == pytest.approx(0.02 * 255, rel=0.01)


def test_a_prompted_model_is_scored_on_boxed_lesions_beside_the_ellipse():
    dataset = squares(a=(20, 20), edge=(0, 0), clean=(None, None))
    spec = PromptedSpec(classes=("background", "mass"), size=(64, 64))
    prompted = PromptedPredictor(spec, Threshold())
    boxed, found = (
        evaluate_prompted(prompted, dataset, dataset.examples, 5),
        study(prompted, dataset, 0, partial(read_boxed, margin=5)),
    )
    assert boxed.images == found.overall.images == 2 and boxed.even.dice > 98
    assert found.overall.classes["mass"].dice_per_image == pytest.approx(boxed.even.dice)
    assert boxed.even.ellipse_dice == pytest.approx(200 * np.pi / (4 + np.pi), abs=0.5)


def test_the_page_puts_a_wrong_label_first_and_plots_every_severity(cli):
    write(HERE / "classes.txt", "\n".join(CLASSES))
    write(HERE / "train/broken.jpg", "")
    for seed, name in enumerate(["a", "b", "<i>wrong"]):
        rgb, mask = leaf_photo(seed=seed)
        save(HERE / f"val/{name}.png", rgb)
        save(HERE / f"val/{name}_mask.png", np.minimum(mask, 1 if "wrong" in name else 2))
    outcome = cli("eval", "leaf", HERE, "--json", "--repeats", 2, "--out", "scores.html")
    (scores,), page = outcome.lines, Path("scores.html").read_text()
    assert (
        outcome.status == 0
        and scores["data"] == "set/val"
        and "wrong" in scores["worst"][0]["source"]
    )
    assert scores["boundaries"]["lesion"]["spurious"] == 1 and scores["robustness"]["repeats"] == 2
    points = np.array(re.findall(r'<circle cx="([\d.]+)" cy="([\d.]+)"', page), float)
    off_the_diagonal = abs(points.sum(1) - 462)
    assert (off_the_diagonal > 100).tolist() == [True, False, False]
    assert page.count("data:image/jpeg") == 6 and "<i>wrong" not in page


def test_held_out_scores_no_image_that_training_used(cli):
    for seed in range(7):
        rgb, mask = leaf_photo((96, 96), seed=seed)
        save(HERE / f"{seed}.png", rgb)
        save(HERE / f"{seed}_mask.png", mask)
    assert "use --held-out" in cli("eval", "leaf", HERE).err
    (scores,) = cli("eval", "leaf", HERE, "--held-out", "--json").lines
    assert [i["source"] for i in scores["worst"]] == [str(e.image) for e in open_dataset(HERE).val]
    assert scores["images"] == 1


def test_a_model_is_not_scored_on_its_training_files_though_the_folder_has_grown():
    def add(seed):
        labelme(HERE / f"{seed}.json", [shape("pit", [[5, 5], [20, 20]])], texture(seed))

    for seed in range(14):
        add(seed)
    earlier, trained = open_dataset(HERE), model()
    trained.spec = trained.spec.updated(trained_on=trained_on([earlier]))
    add(14)
    request = EvalRequest(HERE, False, 0, 10)
    scored = [example.image.stem for example in scored_set(trained, request).examples]
    summary = summarize(trained, request)
    assert scored == [e.image.stem for e in earlier.val] + ["14"] and not summary.cautions
    assert summary.facts["images"] == len(scored)
    for stem in scored:
        (HERE / f"{stem}.json").unlink()
    assert "flatter" in summarize(trained, request).facts["caution"]


def test_a_small_lesion_that_is_wholly_missed_leads_the_worst_images():
    squares(**{f"off{index}": (25, 8) for index in range(14)}, tiny=(None, None))
    labelme(HERE / "tiny.json", [shape("pit", [[3, 3], [5, 5]])])
    worst = study(model(), open_scored(HERE)).worst
    assert worst[0].example.image.stem == "tiny" and len(worst) == 13


def test_folders_give_false_alarms_disease_found_and_auroc():
    sides = {"healthy": (0, 0, 0, 10), "diseased": (0, 5, 20, 30), "background": (0, 12)}
    for label, some in sides.items():
        for index, side in enumerate(some):
            rgb = np.random.default_rng(0).integers(40, 100, (64, 64, 3), np.uint8)
            rgb[:side, :side] = 200
            save(Path(label, f"{index}.png"), rgb)
    Path("diseased/broken.png").write_bytes(b"")
    summary = folder_report.summarize(model(), PhotoFolders(*([Path(label)] for label in sides)))
    scores = summary.facts["folders"]
    assert (scores["false_alarms_pct"], scores["disease_found_pct"]) == (25, 75)
    assert scores["auroc"] == pytest.approx((1.5 + 3 + 4 + 4) / 16)
    assert [label["over_1_pct"] for label in scores["labels"].values()] == [25, 50, 50]
    assert scores["left_out"] == 1 and summary.failed
    assert "Worst diseased photos" in summary.write_page(Path("page.html")).read_text()
