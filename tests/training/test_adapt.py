import json
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import SamConfig, SamModel

import kanedge
from kanedge import shipped
from kanedge.compiler.validation.gate import Limits
from kanedge.data.synthetic.scans import draw_scan
from kanedge.models.checkpoint import load_checkpoint, save_checkpoint
from kanedge.models.forward import TorchBackend, normalise
from kanedge.tasks.images.dataset import open_dataset
from kanedge.tasks.images.training import TrainingData
from kanedge.tasks.prompted.boxes import box_around
from kanedge.tasks.prompted.intervals import fit_interval
from kanedge.tasks.prompted.moments import sigmoid_moments
from kanedge.tasks.prompted.prompts import prompts, view
from kanedge.tasks.prompted.training import training_task_on, untrained
from kanedge.training import job as training
from kanedge.training.adaptation import channels, job, so_kan
from kanedge.training.adaptation.bases import is_published, load_base
from kanedge.training.adaptation.features import trunk_features
from kanedge.training.adaptation.scans import BoxedScan, boxed_scans
from kanedge.training.loop import Schedule
from kanedge.training.task import ModelConfig
from tests.samples import save, write_scans

SCAN, LESION = draw_scan((64, 64), np.random.default_rng(0))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_scans(tmp_path_factory.mktemp("scans"), 24)


@pytest.fixture(scope="module")
def base(folder, tmp_path_factory):
    """All 32 channels, trained through the command line."""
    out = tmp_path_factory.mktemp("sam") / "sam.safetensors"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:  # noqa: PT012
        patch.setattr(training, "with_checked_choices", lambda model, _: model)
        arguments = f"train {folder} --model bayes-sam --size 48 --epochs 20 --out {out}"
        kanedge.cli.main(arguments.split())
    assert not stop.value.code
    return out


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(channels, "_STEPS", 300)
    monkeypatch.setattr(so_kan, "_STEPS", 30)


@pytest.fixture(scope="module")
def tiny_sam(tmp_path_factory):
    torch.manual_seed(0)
    config = SamConfig(
        vision_config={
            "hidden_size": 32,
            "output_channels": 64,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "image_size": 64,
            "num_pos_feats": 32,
            "global_attn_indexes": [0],
            "mlp_dim": 32,
        },
        prompt_encoder_config={"hidden_size": 64, "image_size": 64},
        mask_decoder_config={"hidden_size": 64, "mlp_dim": 32, "num_attention_heads": 2},
    )
    sam, folder = SamModel(config).eval(), tmp_path_factory.mktemp("published")
    with torch.no_grad():
        for parameter in sam.parameters():
            parameter.normal_(0, 0.3)
    sam.save_pretrained(folder)
    processing = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
    (folder / "preprocessor_config.json").write_text(json.dumps(processing))
    return sam, folder


@pytest.mark.parametrize("clicks", [[], [(20, 18, True), (40, 30, False)]])
def test_a_published_sam_gives_its_own_logits_under_our_head(tiny_sam, clicks):
    (sam, folder), box = tiny_sam, (10, 12, 50, 44)
    save_checkpoint(load_base(str(folder), [BoxedScan(SCAN, box)]), Path("s.safetensors"))
    model = kanedge.load("s.safetensors")
    ours = model.predict(SCAN, box, clicks).findings[0].outputs[1]

    pixels = torch.tensor((SCAN / 255 - [0.4, 0.5, 0.6]) / [0.2, 0.3, 0.4]).float()
    given = {"input_boxes": torch.tensor([[[10.0, 12, 49, 43]]])}
    if clicks:
        given["input_points"] = torch.tensor([[[click[:2] for click in clicks]]]).float()
        given["input_labels"] = torch.tensor([[[int(click[2]) for click in clicks]]])
    masks = [
        sam(pixels.permute(2, 0, 1)[None], multimask_output=several, **given).pred_masks[0, 0]
        for several in (False, True)
    ]
    theirs = torch.cat(masks).detach()[load_checkpoint(Path("s.safetensors")).options["token"]]
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * float(theirs.abs().max()))
    with pytest.raises(kanedge.InputError, match="runs only as a checkpoint"):
        kanedge.export("s.safetensors")


def test_a_mistyped_path_is_never_sent_to_the_hub():
    Path("runs").mkdir()
    assert is_published("facebook/sam-vit-base")
    assert not any(map(is_published, ["runs/mine", "gone/mine.safetensors", "/a/b", "ultrasound"]))


@torch.no_grad()
def test_direct_uncertainty_is_what_sampling_the_token_gives():
    model = load_checkpoint(shipped.locate("ultrasound", want_checkpoint=True))
    network, pixels = (
        model.network,
        view(SCAN, prompts((64, 64), box_around(LESION, 2))[0], model.spec),
    )
    network.head.sigma *= 10  # So that the sigmoid's curvature matters.
    tokens, features = network.trunk(normalise(torch.tensor(pixels[None]), model.spec))
    noise = torch.special.ndtri(torch.quasirandom.SobolEngine(4, True, 0).draw(4096))
    drawn = network.head.hypernetwork(tokens[:, 0]) + network.head.sigma * noise
    chances = torch.tensordot(drawn, network.maps(features)[0], 1).sigmoid()
    outputs = TorchBackend(network, model.spec).logits(pixels)
    mean, spread = sigmoid_moments(outputs[1], np.linalg.norm(outputs[2:-1], axis=0))
    assert spread.max() > 0.1
    np.testing.assert_allclose(mean, chances.mean(0), atol=0.01)
    np.testing.assert_allclose(spread, chances.std(0), atol=0.01)


def test_the_splines_start_at_zero_and_learn_while_the_mlp_stays(base, folder):
    model = load_checkpoint(base)
    hypernetwork = model.network.requires_grad_(False).head.hypernetwork
    token = torch.randn(5, 96)
    before = hypernetwork(token)
    assert torch.equal(before, hypernetwork.frozen_part(token))
    scans = boxed_scans(open_dataset(folder), 6)
    so_kan.fit_splines(model.network, trunk_features(model.network, model.spec, scans, 1))
    assert torch.equal(before, hypernetwork.frozen_part(token))
    assert not torch.allclose(before, hypernetwork(token))


def test_certain_pixels_weigh_more_within_a_bound():
    weights = so_kan.pixel_weights(torch.tensor([[[0.0, 0.1, 0.2]]])).flatten().tolist()
    assert weights == pytest.approx([10, 1, 0], abs=1e-4)


def test_adapt_prunes_without_labels_and_the_result_exports(cli, base):
    images = write_scans(Path("unlabelled"), masks=False)
    (images / "broken.png").write_bytes(b"")
    outcome = cli("adapt", base, images, "--out", "a.safetensors", "--json")
    report = json.loads(Path("a.adaptation.json").read_text())
    assert outcome.status == 1 and "broken.png" in outcome.err and json.loads(outcome.out) == report
    assert [s["name"] for s in report["stages"] if s["kept"]] == [
        "base",
        "T-VBI",
        "SO-KAN",
        "pruned",
    ]
    assert sum(c["contribution_pct"] for c in report["channels"]) == pytest.approx(100)
    network = load_checkpoint(Path("a.safetensors")).network
    assert (network.last.out_channels, network.head.hypernetwork.out.out_features) == (16, 4)

    rgb, lesion = draw_scan((128, 96), np.random.default_rng(9))
    bundle = kanedge.load(kanedge.export("a.safetensors", int8=True), brief=True)
    before, after = (m.predict(rgb, box_around(lesion, 2)) for m in (kanedge.load(base), bundle))
    assert np.mean(before.mask != after.mask) < 0.005 and np.mean(after.mask != lesion) < 0.02
    assert after.uncertainty.max() > 0


def test_a_stage_that_harms_the_model_is_undone(base, folder, monkeypatch):
    def spoil(network, *_):
        network.head.hypernetwork.out.bias += 3

    monkeypatch.setattr(job, "fit_splines", spoil)
    monkeypatch.setattr(job, "refit", spoil)
    adapted = job.adapt(
        load_checkpoint(base), boxed_scans(open_dataset(folder), 12), 4, 1, Limits()
    )
    assert list(adapted.stages) == ["base", "T-VBI"] and len(adapted.report.kept_channels) == 32
    x = torch.randn(1, 3, 48, 48)
    assert torch.equal(adapted.model.network(x)[:, 1], load_checkpoint(base).network(x)[:, 1])


@pytest.mark.parametrize(
    ("model", "count", "cause"), [("leaf", 9, "only a SAM"), ("ultrasound", 3, "at least 8")]
)
def test_what_cannot_be_adapted_is_refused(cli, model, count, cause):
    outcome = cli("adapt", model, write_scans(Path("s"), count), "--out", "a.safetensors")
    assert outcome.status == 2 and cause in outcome.err and not Path("a.safetensors").exists()


def test_an_interval_covers_nine_in_ten_of_other_cases_and_uses_the_doubt_that_matters():
    rng = np.random.default_rng(0)
    doubts = rng.lognormal(0, 0.8, (6000, 2))
    errors = 0.1 * doubts[:, 0] * rng.standard_normal(6000)
    fit = fit_interval(doubts[:1000], errors[:1000], 1000)
    held = np.abs(errors[1000:]) <= [fit.reach(*pair) for pair in doubts[1000:]]
    assert held.mean() == pytest.approx(0.9, abs=0.025) and fit.logit_weight < fit.token_weight / 2


def test_fine_tuning_takes_tinted_scans_with_any_class_names():
    for index in range(6):
        rgb, mask = draw_scan((96, 96), np.random.default_rng(index))
        save(Path(f"tinted/{index}.png"), (rgb * (1, 0.8, 0.5)).astype(np.uint8))
        save(Path(f"tinted/{index}_mask.png"), mask * np.uint8(1 + index % 2))
    Path("tinted/classes.txt").write_text("background\nbenign\nmalignant")
    sets, start = [open_dataset(Path("tinted"))], load_base("ultrasound", [])
    model = untrained(ModelConfig(start=start), 0)
    model = training.train(
        training_task_on(model, TrainingData(sets)), Schedule(epochs=1), Path("t.safetensors")
    )
    assert model.spec.classes == ("background", "lesion") and not model.spec.needs_colour
    assert model.spec.prompting.interval is None  # The old one is not this model's.
