"""What every registered architecture must do."""

import numpy as np
import pytest
import torch

import kanedge
from kanedge.compiler.evidence import drawn_set
from kanedge.compiler.quantize import Plan, Quantizer
from kanedge.compiler.search import deployed
from kanedge.compiler.simplify import simplify
from kanedge.compiler.trace import trace
from kanedge.data.dataset import open_dataset
from kanedge.layers import SplineKAN
from kanedge.models import registry
from kanedge.models.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.runtime.bundle import logit_gap
from kanedge.runtime.spec import spec_for
from kanedge.training.loop import Schedule, Trainer
from kanedge.training.sources import dataset_source
from tests.samples import CLASSES, leaf_photo

SPEC = spec_for(CLASSES, size=(128, 64), mean=(0.4, 0.5, 0.3))
SMALL = {"conv_widths": (8, 16), "kan_widths": (16, 24), "widths": (32, 40, 48)}


@pytest.fixture(scope="module")
def images():
    return drawn_set(SPEC.size).images


@pytest.fixture(scope="module", params=registry.ARCHITECTURES)
def model(request, drawn, tmp_path_factory):
    torch.manual_seed(0)
    options = {k: v for k, v in SMALL.items() if k in registry.with_defaults(request.param, {})}
    network = registry.build(request.param, SPEC, options)
    trainer = Trainer(
        network, SPEC, [dataset_source(open_dataset(drawn), SPEC)], Schedule(epochs=8), dict
    )
    history = trainer.fit(tmp_path_factory.mktemp("contract") / "state", "contract")
    assert history[-1]["loss"] < history[0]["loss"]
    return Checkpoint(network, SPEC, request.param, options)


def test_a_frames_result_does_not_depend_on_its_batch(model):
    batch = torch.randn(3, 3, 64, 128) * torch.tensor([0.01, 1, 3]).view(3, 1, 1, 1)
    alone = torch.cat([model.network(image[None]) for image in batch])
    torch.testing.assert_close(model.network(batch), alone, atol=2e-3, rtol=1e-3)


def test_every_parameter_learns(model):
    loss = model.network(torch.randn(2, 3, 64, 128)).square().sum()
    assert all(g.abs().sum() > 0 for g in torch.autograd.grad(loss, model.network.parameters()))


def test_only_the_control_lacks_splines(model):
    has_splines = any(isinstance(layer, SplineKAN) for layer in model.network.modules())
    assert has_splines != model.architecture.endswith("nospline")


def test_checkpoint_gives_back_the_same_model(model, tmp_path):
    save_checkpoint(model, tmp_path / "m.safetensors")
    again, x = load_checkpoint(tmp_path / "m.safetensors"), torch.randn(1, 3, 64, 128)
    assert again.spec == SPEC and torch.equal(again.network(x), model.network(x))


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_fp32_bundle_gives_the_checkpoints_mask_at_an_odd_size(model, tmp_path, backend):
    save_checkpoint(model, tmp_path / "m.safetensors")
    bundle = kanedge.load(kanedge.export(tmp_path / "m.safetensors"), backend=backend)
    rgb = leaf_photo((199, 97))[0]
    ours, theirs = bundle.predict(rgb).mask, kanedge.load("m.safetensors").predict(rgb).mask
    assert ours.shape == (97, 199) and np.mean(ours == theirs) > 0.999


def test_integer_graph_follows_the_float_network(model, images):
    quantizer = Quantizer(simplify(trace(model.network, SPEC), 3), images)
    graph = quantizer.quantized(Plan({layer.name: 99 for layer in quantizer.kan_layers}))
    exact = TorchBackend(model.network, SPEC).logits(images[0])
    assert logit_gap(deployed(graph).logits(images[0]), exact) < 0.06 * logit_gap(exact, 0)
