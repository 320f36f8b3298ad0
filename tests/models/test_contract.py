"""What every registered architecture must do."""

import numpy as np
import onnx
import pytest
import torch

import kanedge
from kanedge import tasks
from kanedge.compiler.targets.onnxruntime import OnnxRuntimeEmitter
from kanedge.compiler.targets.openvino import OpenVinoEmitter
from kanedge.compiler.validation.data import calibration_data_for, synthetic_for
from kanedge.data.synthetic.scans import draw_scan
from kanedge.layers import SplineKAN
from kanedge.models import registry
from kanedge.models.checkpoint import load_checkpoint, save_checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.runtime import backends
from kanedge.runtime.backends import tensorrt_builder
from kanedge.runtime.bundle import logit_gap
from kanedge.runtime.spec import Spec
from kanedge.tasks import predictor_for
from kanedge.tools.bench.layers import built_layers
from kanedge.training.job import training_task_for
from kanedge.training.loop import Schedule, Trainer
from kanedge.training.task import ModelConfig
from tests.compiler.networks import lower_for_all, on_onnxruntime
from tests.samples import need, save
from tests.signals import write_signals
from tests.volumes import write_volumes

SMALL = {"conv_widths": (8, 16), "kan_widths": (16, 24), "widths": (32, 40, 48)}
SMALL_BY_NAME = {
    "ukabs": {"conv_widths": (8, 16, 16)},
    "ukabs-large": {"conv_widths": (8, 16, 16)},
    "ukan-3d": {"widths": (8, 16, 16)},
    "ukan-se-3d": {"widths": (8, 16, 16)},
    "ukan-3d-large": {"widths": (16, 16, 16)},
    "ukan-se-3d-large": {"widths": (16, 16, 16)},
}
WITHOUT_SPLINES = ("nospline", "ae", "cae")


@pytest.fixture(scope="module")
def sets(drawn, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("sets"), np.random.default_rng(0)
    for index in range(20):
        rgb, mask = draw_scan((128, 128), rng)
        split = folder / "scans" / ("val" if index < 4 else "train")
        save(split / "images" / f"{index}.png", rgb)
        save(split / "masks" / f"{index}.png", mask.astype(np.uint8))
    return {
        "images": drawn,
        "scans": folder / "scans",
        "volumes": write_volumes(folder / "volumes", 4, 2, (32, 32, 32), modalities=2),
        "signals": write_signals(folder / "beats"),
    }


@pytest.fixture(scope="module", params=registry.ARCHITECTURES)
def model(request, sets, tmp_path_factory):
    name, entry = request.param, registry.find(request.param)
    takes = entry.kind.model_fields["takes"].default
    options = {k: v for k, v in SMALL.items() if k in registry.with_defaults(name, {})}
    settings = {"size": (128, 64), "mean": (0.4, 0.5, 0.3)} if takes == "images" else {}
    options |= SMALL_BY_NAME.get(name, {})
    config = ModelConfig(name, options, settings, tile_scale=0 if takes == "images" else None)
    training_task = training_task_for(config, [sets["scans" if entry.kind.needs_box else takes]], 0)
    network, spec = training_task.model.network, training_task.model.spec
    schedule = Schedule(epochs=8, optimizer_config=entry.optimizer_config)
    trainer = Trainer(network, spec, training_task.sources, schedule, dict, training_task.objective)
    history = trainer.fit(tmp_path_factory.mktemp("contract") / "state", "contract")
    assert history[-1]["loss"] < history[0]["loss"]
    return training_task.finished() if takes == "signals" else training_task.model


@pytest.fixture(scope="module")
def lowered(model):
    return lower_for_all(model, synthetic_for(model.spec).images)


def noise(model, count):
    return torch.randn(count, *model.spec.shape).movedim(-1, 1)


def error(backend, model):
    pixels, planes = synthetic_for(model.spec).images[0], len(model.spec.classes) or None
    exact = TorchBackend(model.network, model.spec).logits(pixels)[:planes]
    return logit_gap(backend.logits(pixels)[:planes], exact) / logit_gap(exact, 0)


def test_a_frames_result_does_not_depend_on_its_batch(model):
    batch = torch.cat([strength * noise(model, 1) for strength in (0.01, 1, 3)])
    alone = torch.cat([model.network(image[None]) for image in batch])
    torch.testing.assert_close(model.network(batch), alone, atol=2e-3, rtol=1e-3)


def test_every_parameter_learns(model):
    loss = model.network(noise(model, 4)).square().sum()
    named = model.network.named_parameters()
    # A variational autoencoder's spread plays a part only in training.
    learning = [p for name, p in named if p.requires_grad and "variance" not in name]
    assert all(g.abs().sum() > 0 for g in torch.autograd.grad(loss, learning))


def test_only_the_controls_lack_splines(model):
    has_splines = any(isinstance(layer, SplineKAN) for layer in model.network.modules())
    assert has_splines == set(model.architecture.split("-")).isdisjoint(WITHOUT_SPLINES)


def test_checkpoint_gives_back_the_same_model(model, tmp_path):
    save_checkpoint(model, tmp_path / "m.safetensors")
    again, x = load_checkpoint(tmp_path / "m.safetensors", Spec), noise(model, 1)
    assert again.spec == model.spec and torch.equal(again.network(x), model.network(x))


def test_fp32_bundle_gives_the_checkpoints_result_at_an_odd_size(model, tmp_path):
    save_checkpoint(model, tmp_path / "m.safetensors")
    spec, bundle = model.spec, kanedge.export(tmp_path / "m.safetensors")
    pixels = synthetic_for(spec).images[1]
    if spec.takes == "volumes":
        pixels = np.concatenate([pixels, pixels])[:41, :27]
    given = (
        tasks.of(spec)
        .module("benchmark")
        .arguments(spec, pixels, (199, 97) if spec.takes == "images" else None)
    )
    theirs = kanedge.load("m.safetensors").predict(*given)
    for backend in backends.NAMES:
        ours = kanedge.load(bundle, backend=backend).predict(*given)
        if spec.takes == "signals":
            assert ours.score == pytest.approx(theirs.score, rel=1e-3)
        else:
            assert ours.mask.shape == given[0].shape[:-1]
            assert np.mean(ours.mask == theirs.mask) > 0.999


def test_bench_can_compare_and_score_it(model, sets):
    folder = sets["scans" if model.spec.needs_box else model.spec.takes]
    predictor = predictor_for(model.spec, TorchBackend(model.network, model.spec))
    pixels = calibration_data_for(model.spec, [folder], None).sets[0].images[-1]
    task = tasks.of(model.spec).module("benchmark")
    assert task.decisions(predictor, pixels).shape in ((), model.spec.shape[:-1])
    headline = task.accuracy(predictor, task.open_data(model.spec, folder))[1]
    assert headline and all(0 <= figure <= 100 for figure in headline.values())


def test_integer_graph_follows_the_float_network(model, lowered):
    assert (
        error(backends.start("onnxruntime", OnnxRuntimeEmitter(lowered[0]).onnx(), 1), model) < 0.06
    )
    assert error(backends.start("openvino", OpenVinoEmitter(lowered[0]).onnx(), 1), model) < 0.06


@pytest.mark.parametrize(("precision", "most"), [("int8", 0.08), ("fp16", 0.005)])
def test_gpu_graph_follows_the_float_network(model, lowered, precision, most):
    assert error(on_onnxruntime(lowered[1][precision]), model) < most


@pytest.mark.parametrize(("precision", "kind"), [("int8", "Int8"), ("fp16", "Half")])
def test_nvidias_builder_takes_the_gpu_graph_and_keeps_its_precision(lowered, precision, kind):
    need(tensorrt_builder.installed(), "TensorRT")
    read = built_layers(lowered[1][precision]).input_types
    nodes = onnx.load_from_string(lowered[1][precision]).graph.node
    # Those inside a float island are torch's own, and the report names them.
    convs = [n.name for n in nodes if n.op_type == "Conv" and "/torch_" not in n.name]
    assert len(convs) > 5 and {name: read.get(name) for name in convs} == dict.fromkeys(convs, kind)
