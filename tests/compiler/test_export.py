import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from torch import nn

import kanedge
from kanedge import shipped
from kanedge.compiler.passes import finetune
from kanedge.compiler.pipeline import with_checked_choices
from kanedge.compiler.quantization import quantize
from kanedge.compiler.quantization.search import QuantizationSearch
from kanedge.compiler.validation.data import ValidationSet, calibration_data_for
from kanedge.compiler.validation.gate import Limits, tolerance_ratio
from kanedge.data.synthetic.scenery import sky
from kanedge.data.synthetic.texture import developed
from kanedge.layers import SplineKAN, conv_norm
from kanedge.models.checkpoint import load_checkpoint, save_checkpoint
from kanedge.runtime.backends.base import Backend
from kanedge.tasks.images.dataset import open_dataset
from kanedge.tasks.images.gate import ImageGate
from kanedge.tasks.images.sources import dataset_source
from kanedge.tasks.images.spec import spec_for
from kanedge.training.loop import Schedule, Trainer
from tests.samples import CLASSES, leaf_photo, save

OWN = {"classes": CLASSES, "size": (64, 64)}


class Smoothed(nn.Module):
    def forward(self, x):
        return nn.functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False)


@pytest.fixture(scope="module")
def own(drawn):
    """A user's network, with one operation that has no integer form."""
    layers = [conv_norm(3, 32), conv_norm(32, 32, stride=2), conv_norm(32, 16, 1, relu=False)]
    network = nn.Sequential(*layers, SplineKAN(16, 16), Smoothed(), nn.Conv2d(16, 3, 1))
    spec = spec_for(**OWN)
    trainer = Trainer(
        network, spec, [dataset_source(open_dataset(drawn), spec)], Schedule(epochs=40), dict
    )
    trainer.fit(drawn.parent / "own.resume", "own")
    return network


def spoil_ranges(monkeypatch, spoiled):
    """Make calibration report a fiftieth of the true range for some tensors."""
    calibrate = quantize.calibrate

    def broken(graph, images, known=None):
        found = calibrate(graph, images, known)
        for name, h in found.histograms.items():
            if spoiled(name) and not known:
                found.histograms[name] = replace(h, low=h.low / 50, high=h.high / 50)
        return found

    monkeypatch.setattr(quantize, "calibrate", broken)
    monkeypatch.setattr(finetune, "TUNING_STEPS", 10)


def test_export_with_no_arguments_gives_the_shipped_bundle_again(cli, leaf):
    for _ in range(2):
        outcome = cli("export", "--int8")
    assert outcome.status == 0 and "stored choices" in outcome.out
    assert [path.name for path in Path("bundles").iterdir()] == ["leaf-cpu-int8"]
    again = kanedge.load("bundles/leaf-cpu-int8", backend="onnxruntime")
    rgb = leaf_photo()[0]
    assert np.array_equal(again.predict(rgb).logits, leaf.predict(rgb).logits)


def test_every_convolution_of_leaf_runs_in_integers():
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = "ran.onnx"
    onnxruntime.InferenceSession(shipped.locate("leaf") / "model.onnx", options)
    nodes = onnx.load("ran.onnx").graph.node
    kinds = [node.op_type for node in nodes]
    assert not {"Conv", "FusedConv", "MatMul", "QuantizeLinear"} & set(kinds)
    floats = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    readers = {node.op_type for node in nodes if floats & set(node.input)}
    assert readers <= {"ReduceMean", "Mul"}  # The variance that chooses a KAN layer's grid.
    assert kinds.count("QLinearConv") > 30


def test_a_fresh_checkpoint_exports_with_no_data_and_keeps_its_accuracy(cli, trained, drawn):
    report = json.loads(cli("export", trained, "--int8", "--json").out)
    assert report["judged_by"] == "stored choices" and report["stored_scores"][0]["images"] == 8
    was, now = (
        json.loads(cli("eval", m, drawn, "--json").out) for m in (trained, report["bundle"])
    )
    assert all(was["classes"][c]["dice"] - now["classes"][c]["dice"] <= 0.5 for c in CLASSES)
    stored = report["stored_scores"][0]["dice_bundle"]
    assert stored["lesion"] == pytest.approx(now["classes"]["lesion"]["dice"], abs=0.05)


def test_training_s_search_is_not_repeated_on_the_same_data(cli, trained, drawn):
    outcome = cli("export", trained, "--int8", "--data", drawn)
    assert outcome.status == 0 and "labels" in outcome.out
    assert "training found" in outcome.err and "Calibrating" not in outcome.err


def test_training_ends_with_a_verdict_that_export_repeats(trained, drawn, monkeypatch, cli, capfd):
    def refuse(*_):
        raise kanedge.CheckFailed("the gate refuses it.")

    model = load_checkpoint(trained)
    with monkeypatch.context() as patch:
        patch.setattr(QuantizationSearch, "run", refuse)
        model = with_checked_choices(model, lambda: calibration_data_for(model.spec, [drawn], None))
    assert "INT8 verdict: failed: the gate refuses it" in capfd.readouterr().err
    save_checkpoint(model, Path("m.safetensors"))
    again, without = (cli("export", "m.safetensors", "--int8", *x) for x in (["--data", drawn], []))
    assert again.status == 1 and "Training found this already" in again.err
    assert without.status == 2 and "the gate refuses it" in without.err


def test_stored_choices_are_held_to_stricter_limits(cli):
    outcome = cli("export", "--int8", "--max-severity-drift", 0.001)
    assert outcome.status == 1 and "severity drifts" in outcome.err and not Path("bundles").exists()


def test_choices_made_for_other_weights_are_not_replayed(cli, trained):
    model = load_checkpoint(trained)
    model.network.head[0].bias.data += 1
    save_checkpoint(model, Path("m.safetensors"))
    outcome = cli("export", "m.safetensors", "--int8")
    assert outcome.status == 2 and "--data" in outcome.err and "--calibration" in outcome.err


def test_an_own_network_compiles_and_its_float_operation_is_reported(own, drawn):
    exported = kanedge.export(own, int8=True, data=drawn, **OWN)
    assert [op.reason for op in exported.report.in_float] == ["avg_pool2d cannot be lowered"]
    assert len(exported.report.columns) == 1
    rgb, truth = leaf_photo((128, 128))
    assert np.mean(kanedge.load(exported, brief=True).predict(rgb).mask == truth) > 0.85


def test_without_labels_the_gate_measures_agreement(own, drawn):
    report = kanedge.export(own, int8=True, calibration=drawn / "train", **OWN).report
    (score,) = report.scores
    assert report.judged_by == "unlabelled images" and score.images == 8
    assert 95 < score.agreement["lesion"] < 100 and score.dice_bundle is None


@pytest.mark.parametrize("labelled", [True, False])
def test_the_gate_refuses_a_broken_calibration(own, drawn, monkeypatch, labelled):
    spoil_ranges(monkeypatch, lambda name: True)
    images = {"data": drawn} if labelled else {"calibration": drawn}
    with pytest.raises(kanedge.CheckFailed, match=r"gate refuses.*layers that suffer most are \d"):
        kanedge.export(own, "out", int8=True, **images, **OWN)
    assert not list(Path().iterdir())


def test_one_bad_layer_is_repaired_by_keeping_it_in_float(own, drawn, monkeypatch):
    spoil_ranges(monkeypatch, lambda name: name == "5")
    report = kanedge.export(own, int8=True, data=drawn, **OWN).report
    assert report.repairs[-1] == "1 in float"
    assert [op.name for op in report.in_float if "gate" in op.reason] == ["5"]


def test_pruning_removes_work_within_the_gate(own, drawn):
    whole = kanedge.export(own, data=drawn, **OWN).report
    limits = {"max_dice_drop": 3, "max_severity_drift": 2}
    smaller = kanedge.export(own, data=drawn, prune=True, **limits, **OWN).report
    assert (
        smaller.repairs[0].startswith("pruned")
        and smaller.multiply_adds < 0.8 * whole.multiply_adds
    )


@pytest.mark.parametrize(
    ("make", "status", "message"),
    [
        (lambda rng: leaf_photo()[0] + np.uint8(rng.integers(2)), 2, "11 repeat another"),
        (lambda rng: np.full((64, 64, 3), rng.integers(0, 256, 3), np.uint8), 2, "12 are blank"),
        (lambda rng: developed(sky((64, 64), rng)), 1, "finds no leaf"),
    ],
)
def test_useless_calibration_images_are_refused(cli, make, status, message):
    rng = np.random.default_rng(0)
    for index in range(12):
        save(Path(f"photos/{index}.png"), make(rng))
    outcome = cli("export", "--int8", "--calibration", "photos")
    assert outcome.status == status and message in outcome.err and not Path("bundles").exists()


def test_export_replaces_a_bundle_and_nothing_else(cli):
    assert cli("export", "--int8", "--out", "out").status == 0
    Path("out/notes.txt").write_text("mine")
    for out in ("out", "out/notes.txt", "."):
        assert cli("export", "--int8", "--out", out).status == 2
    assert Path("out/notes.txt").read_text() == "mine"


def test_labels_that_lack_a_class_do_not_excuse_losing_it(leaf):
    spec, pixels = leaf.spec.updated(host=(), lesion=()), leaf_photo(leaf.spec.size)[0]
    gate = ImageGate(spec, leaf.backend, [ValidationSet("empty", [pixels], [0 * pixels[..., 0]])])
    blind = Backend()
    blind.logits = lambda _: np.eye(3, dtype="f")[0, :, None, None].repeat(128, 1).repeat(160, 2)
    assert tolerance_ratio(gate.evaluate(leaf.backend), Limits())[0] == 0
    assert tolerance_ratio(gate.evaluate(blind), Limits())[0] > 10


def test_a_misspelled_setting_is_refused(own):
    with pytest.raises(kanedge.InputError, match="no setting maen"):
        kanedge.export(own, maen=(0, 0, 0), **OWN)
