"""Networks that were written with no thought of kanedge, as modules and as ONNX files."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

import kanedge
from kanedge.compiler import graph as g
from kanedge.compiler import pipeline
from kanedge.compiler.frontend.trace import trace
from kanedge.compiler.passes.simplify import simplify
from kanedge.compiler.quantization.quantize import QuantConfig, prepare
from kanedge.compiler.targets.onnxruntime import OnnxRuntimeEmitter
from kanedge.compiler.targets.openvino import OpenVinoEmitter
from kanedge.compiler.targets.tensorrt.emitter import Fp16Emitter, TensorRTEmitter
from kanedge.compiler.targets.tensorrt.symmetric import symmetric
from kanedge.exporting import opened
from kanedge.models.forward import TorchBackend, normalise
from kanedge.runtime import backends
from kanedge.runtime.backends import tensorrt_builder
from kanedge.runtime.backends.onnxruntime import session
from tests.compiler.kan_styles import STYLES, OnTokens, Spline
from tests.compiler.networks import IMAGES, SPEC, error, on_onnxruntime, prepared
from tests.samples import CLASSES, leaf_photo, need, save, settled

OWN = SPEC.model_dump(include={"classes", "size", "mean", "std"})
BATCH = normalise(torch.tensor(np.stack(IMAGES)), SPEC).contiguous()


def pykan(a, b):
    need(find_spec("kan"), "pykan")
    from kan import KANLayer

    return OnTokens(KANLayer(a, b, grid_range=[-3, 3]))


def convkan(a, b):
    need(find_spec("convkan"), "convkan")
    from convkan import ConvKAN

    return ConvKAN(a, b, 3, padding=1, padding_mode="reflect", groups=2)


def around(layer):
    stem = nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8)
    return nn.Sequential(*stem, layer(8, 12), nn.BatchNorm2d(12), nn.ReLU(), nn.Conv2d(12, 3, 1))


class Ordinary(nn.Module):
    """The operations of MobileNet, YOLO and U-Net."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(3, 16, 3, 2), nn.BatchNorm2d(16), nn.SiLU(True)
        )
        self.half_ = nn.Sequential(
            nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.BatchNorm2d(8), nn.ReLU6()
        )
        self.half_[1].weight.data.fill_(3)
        self.down = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(24, 16, 1), nn.Hardswish())
        self.gates = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(16, 16, 1), nn.Hardsigmoid())
        self.mlp = OnTokens(nn.Sequential(nn.Linear(16, 24), nn.Mish(), nn.Linear(24, 16)))
        self.up = nn.Sequential(
            nn.ConvTranspose2d(16, 8, 4, 2, 1), nn.BatchNorm2d(8), nn.LeakyReLU(0.1)
        )
        self.head = nn.Sequential(nn.PReLU(8), nn.Conv2d(8, 3, 3, padding="same"))
        self.head[0].weight.data.uniform_()

    def forward(self, x):
        a, b = self.stem(x).chunk(2, 1)
        y = self.down(torch.cat([a, b, self.half_(b)], 1))
        y = y * self.gates(y)
        return self.head(self.up(y + self.mlp(y)) + a)


class Attending(nn.Module):
    """A KAN behind what must stay in float."""

    def __init__(self):
        super().__init__()
        self.embed, self.kan = nn.Conv2d(3, 8, 4, 4), Spline(8, 3)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x):
        x = self.embed(x)
        tokens = x.flatten(2).transpose(1, 2)
        tokens = self.attention(tokens, tokens, tokens)[0] + tokens.cumsum(1) / 50
        return self.kan(tokens.reshape(-1, 8)).view(len(x), *x.shape[2:], 3).permute(0, 3, 1, 2)


NETWORKS = {name: lambda layer=layer: around(layer) for name, layer in STYLES.items()} | {
    "pykan": lambda: around(pykan),
    "convkan": lambda: around(convkan),
    "attending": Attending,
    "ordinary": Ordinary,
}
IN_FLOAT = {"Radial": ["Norm"], "AsConvolution": ["GroupNorm"], "ordinary": ["FloatFallback"]}


def saved_as_onnx(network, path="m.onnx", opset=17, **options):
    torch.onnx.export(network, (BATCH[:1],), path, dynamo=False, opset_version=opset, **options)
    return path


def assert_lowered(name, graph):
    assert sum(isinstance(op, g.Basis) for op in graph.ops) == (name != "ordinary")
    in_float = [type(op).__name__ for op in graph.ops if op.always_float]
    assert name == "attending" or in_float == IN_FLOAT.get(name, [])


@pytest.mark.parametrize("name", NETWORKS)
def test_a_kan_in_any_style_becomes_one_table_on_every_back_end(name):
    network, graph = prepared(NETWORKS[name])
    assert_lowered(name, graph)
    quantizer = prepare(graph, IMAGES)
    integers = quantizer.convert(QuantConfig())
    signed = symmetric(integers, quantizer.calibration.histograms, 0)
    files = [TensorRTEmitter(signed).onnx(), Fp16Emitter(graph).onnx()]
    engines = [
        backends.start("onnxruntime", OnnxRuntimeEmitter(integers).onnx(), 1),
        backends.start("openvino", OpenVinoEmitter(integers).onnx(), 1),
        *map(on_onnxruntime, files),
    ]
    errors = [error(engine.logits(IMAGES[0]), network) for engine in engines]
    assert np.less(errors, [0.06, 0.06, 0.09, 0.005]).all(), errors
    if name in ("AsConvolution", "OnPatches", "ordinary"):
        need(tensorrt_builder.installed(), "TensorRT")
        assert all(
            tensorrt_builder.PlanBuilder(tensorrt_builder.library(), f).build() for f in files
        )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "opset"),
    [
        ("Spline", 11),
        ("Radial", 17),
        ("Chebyshev", 13),
        ("AsConvolution", 18),
        ("ordinary", 20),
        ("attending", 20),
    ],
)
def test_an_onnx_file_lowers_as_its_module_does(name, opset):
    network = settled(NETWORKS[name](), BATCH)
    loose = {"input_names": ["input0"], "dynamic_axes": {"input0": [0, 2, 3]}} if opset < 14 else {}
    model = opened(saved_as_onnx(network, opset=opset, **loose), OWN)
    graph = simplify(trace(model.network, model.spec))
    assert_lowered(name, graph)
    onnx.checker.check_model(file := OnnxRuntimeEmitter(graph).onnx(), full_check=True)
    assert error(backends.start("onnxruntime", file, 1).logits(IMAGES[0]), network) < 1e-3


@settings(max_examples=8)
@given(st.integers(1, 3), st.integers(0, 3), st.integers(0, 2), st.booleans())
def test_a_transposed_convolution_is_exact_at_the_borders(stride, more, padding, fits):
    kernel, spare = stride + more, 2 * padding - more
    spare = spare if fits and 0 <= spare < stride else 0
    layer = nn.ConvTranspose2d(3, 3, kernel, stride, padding, spare).eval()
    graph = trace(layer, SPEC)
    assert any(op.always_float for op in graph.ops) == (spare != 2 * padding - more)
    assert torch.allclose(graph.logits(IMAGES[0]), layer(BATCH[:1]), atol=1e-4)


class Returning(nn.Module):
    def __init__(self, planes, finish):
        super().__init__()
        self.conv, self.finish = nn.Conv2d(3, planes, 3, 2, 1), finish

    def forward(self, x):
        return self.finish(self.conv(x))


def doubled(y):
    return F.interpolate(y, scale_factor=2, mode="bilinear")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("as_onnx", [False, True])
@pytest.mark.parametrize(
    ("planes", "finish"),
    [
        (1, lambda y: y),
        (1, lambda y: y.sigmoid()),
        (1, lambda y: doubled(y.sigmoid())[:, 0]),
        (1, lambda y: y.sigmoid() > 0.5),
        (3, lambda y: (y.mean((2, 3)), -y[..., ::2, ::2], y.softmax(1))),
        (3, lambda y: {"out": y.permute(0, 2, 3, 1), "aux": -y}),
        (3, lambda y: doubled(y).argmax(1).to(torch.uint8)),
    ],
)
def test_logits_are_found_in_whatever_a_network_returns(planes, finish, as_onnx):
    network = Returning(planes, finish).eval()
    network.conv.bias.data -= network.conv(BATCH[:1]).mean((0, 2, 3))
    model = saved_as_onnx(network) if as_onnx else network
    model = opened(model, OWN | {"classes": CLASSES[: max(2, planes)]})
    y = doubled(network.conv(BATCH[:1]))[0]
    expected = y.argmax(0) if planes > 1 else y[0] > 0
    graph = simplify(trace(model.network, model.spec))
    baseline = session(model.network.plain_onnx(), 1).run(None, {"input0": BATCH[:1].numpy()})[0]
    for logits in (graph.logits(IMAGES[0]), model.network(BATCH[:1]), torch.tensor(baseline)):
        found = F.interpolate(logits, expected.shape, mode="bilinear")[0].argmax(0)
        assert np.mean(found.numpy() == expected.numpy()) > 0.99
    assert len(expected.unique()) > 1


class Deceptive(nn.Module):
    """A sum of functions of one input each on noise, but not where the image is smooth."""

    def __init__(self, a, b):
        super().__init__()
        self.kan = OnTokens(Spline(a, b))

    def forward(self, x):
        smooth = ((x[..., 1:] - x[..., :-1]).abs().mean() < 0.9 * x.abs().mean()).float()
        return self.kan(x + smooth * x * x.roll(1, 1))


@pytest.fixture
def photos():
    for index in range(9):
        save(Path(f"photos/{index}.png"), leaf_photo((48, 32), seed=index)[0])
    return "photos"


def test_a_layer_that_only_looks_separable_is_right_or_else_refused_by_the_gate(
    photos, monkeypatch
):
    network = settled(around(Deceptive).append(nn.BatchNorm2d(3, affine=False)), BATCH)
    bundle = kanedge.export(network, "right", calibration=photos, **OWN)
    assert error(kanedge.load(bundle, brief=True).backend.logits(IMAGES[0]), network) < 1e-3

    # A front end that trusts its probes would drop the product.
    with monkeypatch.context() as patch:
        patch.setattr(Deceptive, "forward", lambda self, x: self.kan(x))
        fooled = trace(network, SPEC)
    noise = np.random.default_rng(0).integers(0, 256, SPEC.shape, np.uint8)
    assert error(fooled.logits(noise)[0], network, noise) < 1e-3
    monkeypatch.setattr(pipeline, "trace", lambda *_: fooled)
    with pytest.raises(kanedge.CheckFailed, match="gate refuses"):
        kanedge.export(network, "wrong", calibration=photos, **OWN)
    assert not Path("wrong").exists()


@pytest.mark.filterwarnings("ignore")
def test_an_onnx_file_becomes_a_bundle_that_runs_and_the_summary_names_what_is_in_float(
    cli, photos
):
    layers = nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.Upsample(scale_factor=2, mode="bicubic")
    saved_as_onnx(network := nn.Sequential(*layers, nn.Conv2d(8, 1, 1)).eval())
    refused = cli("run", "m.onnx", photos)
    assert refused.status == 2 and "kanedge export m.onnx --int8 --classes" in refused.err
    assert "takes only 48x32" in cli("export", "m.onnx", "--classes", "bg,spot", "--size", 64).err

    network[-1].bias.data -= network(BATCH).median()
    options = "--classes", "background,spot", "--mean", "0.2,0.5,0.7", "--std", "0.2,0.3,0.25"
    outcome = cli("export", saved_as_onnx(network), "--int8", "--calibration", photos, *options)
    assert outcome.status == 0, outcome.err
    assert "In float, as Resize cannot be lowered: 2" in outcome.out
    assert "No KAN layer was lowered" in outcome.out and "% of the network's time" in outcome.out
    assert (
        0 < json.loads(Path("bundles/m-cpu-int8/report.json").read_text())["integer_time_pct"] < 90
    )
    mask = kanedge.load("bundles/m-cpu-int8", brief=True).predict(IMAGES[0]).mask
    assert np.mean(mask == (network(BATCH[:1])[0, 0] > 0).numpy()) > 0.97


@pytest.mark.parametrize(
    ("file", "message"), [("m.onnx", "damaged, or not an ONNX"), ("m.pt", "torch.onnx.export")]
)
def test_a_file_that_cannot_be_compiled_is_refused_with_what_to_do(cli, file, message):
    Path(file).write_bytes(b"\xff not a network")
    outcome = cli("export", file, "--classes", "background,spot")
    assert outcome.status == 2 and message in outcome.err


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (Branching(), r"cannot be captured at .*test_foreign.py:\d+, `return x if x.sum.*values"),
        (Returning(3, lambda y: y.view(7)), r"fails on one input .*test_foreign.py:\d+"),
        (Returning(3, lambda y: y + torch.randn_like(y)), "computes something else"),
        (nn.Conv2d(3, 5, 1), r"\(1, 3, H, W\).*returns \(1, 5, 32, 48\)"),
    ],
)
def test_a_network_that_does_not_fit_is_refused_with_its_own_line(network, message, capfd):
    with pytest.raises(kanedge.InputError, match=message):
        kanedge.export(network, **OWN)
    assert not capfd.readouterr().err


def test_a_change_in_place_is_seen_under_every_name():
    def finish(y):
        kept, part = y, y[:, 1:]
        y += y.flip(1)
        part *= 2
        return kept

    network = Returning(3, finish).eval()
    expected = TorchBackend(network, SPEC).logits(IMAGES[0])
    assert np.allclose(trace(network, SPEC).logits(IMAGES[0])[0], expected, atol=1e-4)
