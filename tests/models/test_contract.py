"""What every registered architecture must do."""

import numpy as np
import onnx
import pytest
import torch

import kanedge
from kanedge.bench.layers import built_layers
from kanedge.compiler.emit_gpu import GpuEmitter, HalfEmitter
from kanedge.compiler.kinds import drawn_for
from kanedge.compiler.quantize import Plan, Quantizer
from kanedge.compiler.search import RAMP_LOSSES, deployed, on_onnxruntime
from kanedge.compiler.simplify import simplify
from kanedge.compiler.symmetric import symmetric
from kanedge.compiler.trace import trace
from kanedge.data.dataset import open_dataset
from kanedge.drawing.scans import draw_scan
from kanedge.layers import SplineKAN
from kanedge.models import registry
from kanedge.models.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.runtime.backends import tensorrt_builder
from kanedge.runtime.bundle import logit_gap
from kanedge.runtime.spec import spec_for
from kanedge.training.loop import Schedule, Trainer
from kanedge.training.sources import dataset_source
from tests.samples import leaf_photo, need, save

SMALL = {"conv_widths": (8, 16), "kan_widths": (16, 24), "widths": (32, 40, 48)}


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("scans"), np.random.default_rng(0)
    for index in range(20):
        rgb, mask = draw_scan((128, 128), rng)
        split = folder / ("val" if index < 4 else "train")
        save(split / "images" / f"{index}.png", rgb)
        save(split / "masks" / f"{index}.png", mask.astype(np.uint8))
    (folder / "classes.txt").write_text("background\nlesion")
    return folder


@pytest.fixture(scope="module", params=registry.ARCHITECTURES)
def model(request, drawn, scans, tmp_path_factory):
    torch.manual_seed(0)
    settings = registry.find(request.param).settings | {
        "size": (128, 64),
        "mean": (0.4, 0.5, 0.3),
    }
    data = open_dataset(scans if "prompting" in settings else drawn)
    spec = spec_for(data.classes, **settings)
    options = {k: v for k, v in SMALL.items() if k in registry.with_defaults(request.param, {})}
    network = registry.build(request.param, spec, options)
    trainer = Trainer(network, spec, [dataset_source(data, spec)], Schedule(epochs=8), dict)
    history = trainer.fit(tmp_path_factory.mktemp("contract") / "state", "contract")
    assert history[-1]["loss"] < history[0]["loss"]
    return Checkpoint(network, spec, request.param, options)


@pytest.fixture(scope="module")
def lowered(model):
    """The CPU's integer graph, and the ONNX files for a GPU."""
    classes = len(model.spec.classes)
    graph = simplify(trace(model.network, model.spec), classes)
    quantizer = Quantizer(graph, drawn_for(model.spec).images)
    integers = quantizer.quantized(Plan({layer.name: 99 for layer in quantizer.kan_layers}))
    recast = symmetric(integers, quantizer.calibration.histograms, RAMP_LOSSES[0])
    files = {"int8": GpuEmitter(recast, classes).onnx(), "fp16": HalfEmitter(graph, classes).onnx()}
    return integers, files


def error(backend, model):
    pixels, classes = drawn_for(model.spec).images[0], len(model.spec.classes)
    exact = TorchBackend(model.network, model.spec).logits(pixels)[:classes]
    return logit_gap(backend.logits(pixels)[:classes], exact) / logit_gap(exact, 0)


def test_a_frames_result_does_not_depend_on_its_batch(model):
    batch = torch.randn(3, 3, 64, 128) * torch.tensor([0.01, 1, 3]).view(3, 1, 1, 1)
    alone = torch.cat([model.network(image[None]) for image in batch])
    torch.testing.assert_close(model.network(batch), alone, atol=2e-3, rtol=1e-3)


def test_every_parameter_learns(model):
    loss = model.network(torch.randn(2, 3, 64, 128)).square().sum()
    learning = [parameter for parameter in model.network.parameters() if parameter.requires_grad]
    assert all(g.abs().sum() > 0 for g in torch.autograd.grad(loss, learning))


def test_only_the_control_lacks_splines(model):
    has_splines = any(isinstance(layer, SplineKAN) for layer in model.network.modules())
    assert has_splines != model.architecture.endswith("nospline")


def test_checkpoint_gives_back_the_same_model(model, tmp_path):
    save_checkpoint(model, tmp_path / "m.safetensors")
    again, x = load_checkpoint(tmp_path / "m.safetensors"), torch.randn(1, 3, 64, 128)
    assert again.spec == model.spec and torch.equal(again.network(x), model.network(x))


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_fp32_bundle_gives_the_checkpoints_mask_at_an_odd_size(model, tmp_path, backend):
    save_checkpoint(model, tmp_path / "m.safetensors")
    bundle = kanedge.load(kanedge.export(tmp_path / "m.safetensors"), backend=backend)
    rgb, box = leaf_photo((199, 97))[0], (40, 20, 150, 80) if model.spec.prompted else None
    ours, theirs = (m.predict(rgb, box).mask for m in (bundle, kanedge.load("m.safetensors")))
    assert ours.shape == (97, 199) and np.mean(ours == theirs) > 0.999


def test_integer_graph_follows_the_float_network(model, lowered):
    assert error(deployed(lowered[0]), model) < 0.06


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
    assert len(convs) > 10 and {read.get(name) for name in convs} == {kind}
