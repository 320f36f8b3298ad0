"""Training on photos that have no masks, with and without a teacher, and fine-tuning on them."""

import copy
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import kanedge
from kanedge.data.folders import PhotoFolders
from kanedge.data.synthetic.leaves import LESION, draw_leaves
from kanedge.data.synthetic.lesions import paint_lesions, paint_mottling
from kanedge.data.synthetic.texture import noise
from kanedge.io.photos import read_photo
from kanedge.metrics.segmentation import IGNORE
from kanedge.models.checkpoint import load_checkpoint
from kanedge.tasks.images.comparison import Figure, no_worse
from kanedge.tasks.images.dataset import open_dataset
from kanedge.tasks.images.folders import folder_frames
from kanedge.tasks.images.rehearsal import with_lesions
from kanedge.tasks.images.sources import frames_of
from kanedge.tasks.images.spec import spec_for
from kanedge.training import job, teacher
from kanedge.training.sources import Source
from kanedge.training.task import TeacherConfig
from tests.samples import CLASSES, save, write_set


@pytest.fixture(autouse=True)
def _without_the_compiler(monkeypatch):
    monkeypatch.setattr(job, "with_checked_choices", lambda model, _: model)


def write_photos(folder, severity, count=6, seed=7, variegated=False, side=96):
    """Gives their masks, which are not written."""
    rng, masks = np.random.default_rng(seed), []
    for index in range(count):
        rgb, mask = draw_leaves((side, side), [severity], rng)
        if variegated:
            patches = noise((side, side), side / 10, rng) > 1
            rgb = np.where((patches & (mask > 0))[..., None], rgb[..., [1, 2, 1]], rgb)
        save(Path(folder, f"{index}.png"), rgb)
        masks.append(mask)
    return masks


def lesion_iou(cli, model, data):
    return cli("eval", model, data, "--json").lines[0]["classes"]["lesion"]["iou"]


def test_healthy_photos_of_a_new_crop_end_its_false_alarms_and_disease_is_still_found(cli):
    for folder, seed in (("new", 7), ("later", 8)):
        write_photos(folder, 0, 10, seed, variegated=True, side=192)
    ill = write_set(Path("ill"), 1, 6, side=128)

    def false_severity(path):
        model, photos = kanedge.load(path, brief=True), sorted(Path("later").iterdir())
        return np.mean([model.predict(read_photo(photo).rgb).severity_pct or 0 for photo in photos])

    outcome = cli(
        "train", "--from", "leaf", "--healthy", "new", "--epochs", 8, "--out", "m.safetensors"
    )
    assert outcome.status == 0 and "marks on healthy photos" in outcome.err
    before, after = false_severity("leaf"), false_severity("m.safetensors")
    assert before > 1 and after < before / 3
    assert lesion_iou(cli, "m.safetensors", ill) > lesion_iou(cli, "leaf", ill) - 10


def test_what_the_user_calls_healthy_is_not_rehearsed_as_a_lesion(leaf):
    rng = np.random.default_rng(0)
    rgb, mask = draw_leaves((256, 256), [20.0], rng)
    alarms, rehearsed = leaf.predict(rgb).mask == LESION, 0
    healthy = Source(1, lambda *_: (rgb, mask.clip(0, 1)), np.ones((256, 3), bool), 1)
    painted = with_lesions(healthy, leaf)
    for _ in range(20):
        picture, codes = painted.read(0, rng)
        bare = np.abs(picture.astype(int) - rgb).max(2) < 10
        assert not (alarms & bare & (codes == IGNORE)).any()
        rehearsed += (codes == IGNORE).sum()
    assert alarms.sum() > 500 and rehearsed > 10_000


def test_of_a_change_that_makes_a_model_worse_only_the_harmless_part_is_kept(trained):
    start = load_checkpoint(trained)
    moved = replace(start, network=copy.deepcopy(start.network))

    def bias(model):
        return model.network.get_parameter("head.0.bias")

    def figures(model):
        return [Figure("IoU", 50 - float((bias(model) - bias(start)).detach().max()))]

    bias(moved).data += 6
    kept, lost = no_worse(moved, start, figures)
    assert lost is None and figures(kept)[0].value == pytest.approx(50 - 0.45 * 6)
    bias(moved).data += 30
    assert no_worse(moved, start, figures) == (moved, "IoU: 50.0 before, 14.0 after")


def test_a_model_that_training_has_ruined_is_not_handed_over(cli, trained, drawn):
    ruinous = "--learning-rate", 3, "--epochs", 1
    outcome = cli("train", drawn, "--from", trained, *ruinous, "--out", "m.safetensors")
    assert outcome.status == 1 and "worse than the one it started from" in outcome.err
    assert not Path("m.safetensors").exists() and Path("m.rejected.safetensors").exists()


def test_the_teacher_outlines_lesions_that_only_a_folder_names(drawn, monkeypatch, capfd):
    import transformers

    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 16}
    transformers.Dinov2Model(transformers.Dinov2Config(**small)).save_pretrained("weights")
    monkeypatch.setattr(teacher, "_SIZE", (128, 128))
    truths, _ = write_photos("ill", 20), write_photos("well", 0, seed=8)
    spec = spec_for(CLASSES, size=(96, 96))
    folders = PhotoFolders([Path("well")], [Path("ill")]).listed("train")
    sources = [frames_of(open_dataset(drawn), spec), *(folder_frames(f, spec) for f in folders)]

    def labels():
        config = TeacherConfig(Path("labels"), "weights")
        masked, *taught = teacher.model_labelled(sources, [LESION], config, 0)
        assert masked is sources[0]
        return [np.stack([s.read(index, None)[1] for index in range(6)]) for s in taught]

    well, ill = labels()
    found, true = ill == LESION, np.stack(truths) == LESION
    assert (found & true).sum() / (found | true).sum() > 0.5 and not (well == LESION).any()
    assert "downloaded" not in capfd.readouterr().err
    monkeypatch.setattr(teacher, "Teacher", None)  # A resumed run does without it.
    assert np.array_equal(labels()[1], ill)


def test_every_kind_of_folder_trains_a_new_model(cli, drawn):
    for seed, name in enumerate(("healthy", "diseased", "unlabelled")):
        write_photos(name, 20 * seed, 2, seed)
    save(Path("background/a.png"), np.full((64, 64, 3), (90, 60, 200), np.uint8))
    folders = [word for kind in Path().iterdir() if kind.is_dir() for word in (f"--{kind}", kind)]
    assert len(folders) == 8
    outcome = cli("train", drawn, *folders, "--size", 64, "--epochs", 1, "--out", "m.safetensors")
    assert outcome.status == 0 and "disease found" in outcome.err
    assert torch.isfinite(load_checkpoint(Path("m.safetensors")).network.head[0].weight).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--healthy a", "give a labelled set, or --from"),
        ("--from leaf --healthy a --diseased a", "both as --healthy and as --diseased"),
        ("--from leaf --healthy empty", "no images found"),
        ("--from surface --diseased a", "which tile holds a lesion"),
        ("--from leaf --healthy a --teacher-weights empty", "cannot be loaded"),
    ],
)
def test_folders_that_cannot_be_learned_from_are_explained(cli, arguments, message):
    write_photos("a", 0, 1)
    Path("empty").mkdir()
    outcome = cli("train", *arguments.split(), "--out", "m.safetensors")
    assert outcome.status == 2 and message in outcome.err


@pytest.mark.parametrize("paint", [paint_lesions, paint_mottling])
def test_synthetic_disease_shows_on_the_leaf_and_nowhere_else(paint):
    rng, shown = np.random.default_rng(0), 0
    rgb, mask = draw_leaves((128, 96), [0.0], rng)
    for _ in range(20):
        picture, diseased = paint(rgb, mask > 0, rng)
        changed = np.abs(picture.astype(int) - rgb).max(2) > 10
        near_leaf = cv2.dilate(mask, np.ones((3, 3), np.uint8)) > 0
        assert not changed[~near_leaf].any() and not diseased[mask == 0].any()
        shown += changed[diseased].any()
    assert shown >= 15
