import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import kanedge
from kanedge import shipped
from kanedge.compiler import graph as g
from kanedge.compiler.emit import Emitter
from kanedge.compiler.emit_openvino import OpenVinoEmitter
from kanedge.compiler.equalize import equalize
from kanedge.compiler.evidence import drawn_set
from kanedge.compiler.lowrank import ConvFactors, with_splits
from kanedge.compiler.prune import prune
from kanedge.compiler.quantize import Plan, Quantizer
from kanedge.compiler.simplify import simplify
from kanedge.compiler.trace import trace
from kanedge.layers import ChannelNorm, CoarseToFineKAN, SplineKAN, conv_norm
from kanedge.models.forward import TorchBackend, normalise
from kanedge.runtime import backends
from kanedge.runtime.bundle import logit_gap
from kanedge.runtime.result import resize_logits
from kanedge.runtime.spec import spec_for
from tests.samples import CLASSES, settled

SPEC = spec_for(CLASSES, size=(48, 32), mean=(0.2, 0.5, 0.7), std=(0.2, 0.3, 0.25))
IMAGES = drawn_set(SPEC.size).images


class Functional(nn.Module):
    """As users write them: functional calls, shapes read at run time, and odd operations."""

    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Conv2d(3, 16, 3, padding="same"), nn.BatchNorm2d(16)
        self.kan, self.squeeze = SplineKAN(16, 16, 8), nn.Linear(16, 16)
        self.grouped = nn.Conv2d(16, 16, (3, 1), padding=(2, 0), dilation=2, groups=4)
        self.scale, self.head = nn.Parameter(torch.rand(1, 8, 1, 1)), nn.Conv2d(32, 3, 1)

    def forward(self, x):
        skip = F.relu(self.norm(self.first(x)), inplace=True)
        y = self.grouped(self.kan(F.max_pool2d(skip, 2)))
        y = y * torch.sigmoid(self.squeeze(y.mean((2, 3)))).view(y.size(0), -1, 1, 1)
        a, b = y.chunk(2, dim=1)
        y = torch.cat([F.gelu(a) - b, b * self.scale], dim=1)
        y = F.interpolate(y, size=skip.shape[2:], mode="bilinear", align_corners=True)
        return self.head(torch.cat([y + skip, skip], 1))


class InPlace(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1)
        self.relu, self.head = nn.ReLU(inplace=True), nn.Conv2d(8, 3, 1)

    def forward(self, x):
        x = self.first(x)
        y = self.second(self.relu(x))
        y += x
        return self.head(y)


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.kan = nn.Conv2d(3, 8, 2, 2), SplineKAN(8, 3)

    def forward(self, x):
        x = self.embed(x)
        n, _, h, w = x.shape
        tokens = x.flatten(2).transpose(1, 2).reshape(n * h * w, -1)
        return self.kan(tokens).view(n, h, w, -1).permute(0, 3, 1, 2)


NETWORKS = {
    "functional": Functional,
    "in place": InPlace,
    "tokens": Tokens,
    "kan first": lambda: nn.Sequential(
        SplineKAN(3, 8, span=(-4, 4)), nn.BatchNorm2d(8), SplineKAN(8, 3, 4, 2, (-4, 4))
    ),
    "head last": lambda: nn.Sequential(
        nn.MaxPool2d(2),
        conv_norm(3, 16, stride=2, relu=False),
        nn.MaxPool2d(3, 1, 1),
        nn.ReLU(),
        ChannelNorm(16),
        nn.Upsample(scale_factor=2),
        nn.Dropout2d(),
        conv_norm(16, 16, groups=16),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.Conv2d(16, 3, 1),
    ),
}


def prepared(make):
    network = settled(make(), normalise(torch.tensor(np.stack(IMAGES)), SPEC))
    return network, simplify(trace(network, SPEC), 3)


def error(logits, network, pixels=IMAGES[0]):
    exact = TorchBackend(network, SPEC).logits(pixels)
    return logit_gap(resize_logits(np.asarray(logits), exact.shape[:0:-1]), exact) / logit_gap(
        exact, 0
    )


def integers(graph, columns=99, images=IMAGES):
    quantizer = Quantizer(graph, images)
    return quantizer.quantized(Plan({layer.name: columns for layer in quantizer.kan_layers}))


@pytest.mark.parametrize("name", NETWORKS)
def test_float_rewrites_change_nothing_even_at_the_borders(name):
    network, graph = prepared(NETWORKS[name])
    file = Emitter(equalize(graph, IMAGES)).onnx()
    assert error(backends.start("onnxruntime", file, 1).logits(IMAGES[0]), network) < 1e-4


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(
    ("backend", "emitter"), [("onnxruntime", Emitter), ("openvino", OpenVinoEmitter)]
)
def test_integer_files_are_standard_onnx_and_follow_the_network(name, backend, emitter):
    network, graph = prepared(NETWORKS[name])
    file = emitter(integers(graph)).onnx()
    onnx.checker.check_model(file, full_check=True)
    # Random splines in series give heavy tails, which 256 levels hold less well.
    most = 0.15 if name == "kan first" else 0.06
    assert error(backends.start(backend, file, 1).logits(IMAGES[0]), network) < most


def test_batch_norm_relu_and_the_last_upsampling_leave_no_operation():
    graph = prepared(NETWORKS["head last"])[1]
    kinds = [type(op).__name__ for op in graph.ops]
    assert kinds == ["Conv", "MaxPool", "Conv", "MaxPool", "Norm", "Resize", "Conv", "Conv"]


def test_each_further_column_brings_the_table_closer():
    network, graph = prepared(NETWORKS["kan first"])
    errors = [error(integers(graph, k).logits(IMAGES[0])[0], network) for k in (1, 2, 8)]
    assert errors[0] > 1.3 * errors[1] > 1.7 * errors[2]


@pytest.mark.parametrize("int8", [False, True])
def test_the_grid_switch_survives_export(int8):
    layer = CoarseToFineKAN(3, 3, coarse_size=2, grid_size=12, span=(-3, 3))
    layer.weight.data.normal_()
    network = nn.Sequential(layer).eval()
    images = [*IMAGES, (IMAGES[0] // 6 + np.array([35, 110, 165])).astype(np.uint8)]
    assert layer.is_coarse(normalise(torch.tensor(np.stack(images[-2:])), SPEC)).tolist() == [
        False,
        True,
    ]
    graph = simplify(trace(network, SPEC), 3)
    engine = backends.start(
        "onnxruntime", Emitter(integers(graph, 9, images) if int8 else graph).onnx(), 1
    )
    assert max(error(engine.logits(pixels), network, pixels) for pixels in images[-2:]) < 0.1
    layer.threshold = 0
    assert error(engine.logits(images[-1]), network, images[-1]) > 0.2


def test_no_pair_of_products_can_saturate_16_bits():
    model = onnx.load(shipped.locate("leaf") / "model.onnx")
    weights = [onnx.numpy_helper.to_array(t) for t in model.graph.initializer if len(t.dims) == 4]
    dense = [np.abs(w.astype(int)).max() for w in weights if w.shape[1] > 1]
    assert {w.dtype for w in weights} == {np.dtype(np.int8)} and 2 * 255 * max(dense) < 2**15


def test_a_convolution_of_low_rank_splits_without_loss():
    def make():
        wide = conv_norm(3, 64)
        wide[0].weight.data = (torch.randn(64, 5) @ torch.randn(5, 27)).view(64, 3, 3, 3)
        return nn.Sequential(wide, nn.Conv2d(64, 3, 1))

    network, graph = prepared(make)
    quantizer = Quantizer(graph, IMAGES)
    wide = quantizer.graph.ops[0]
    factors = ConvFactors(wide, quantizer.calibration.moments[wide.name])
    errors = [
        error(
            with_splits(quantizer.graph, {wide.name: factors.split(rank)}).logits(IMAGES[0])[0],
            network,
        )
        for rank in (2, 5)
    ]
    assert errors[1] < 1e-3 < errors[0] and factors.residual[4] < 1e-5


def test_pruning_takes_the_channels_that_do_nothing():
    def make():
        head = nn.Conv2d(32, 3, 1)
        head.weight.data[:, ::2] = 0
        return nn.Sequential(conv_norm(3, 32), conv_norm(32, 32, groups=32), head)

    network, graph = prepared(make)
    smaller = prune(graph, IMAGES, 0.5)
    assert [len(op.weight) for op in smaller.ops if isinstance(op, g.Conv)] == [16, 16, 3]
    assert error(smaller.logits(IMAGES[0])[0], network) < 1e-4


class Aliasing(nn.Module):
    def forward(self, x):
        y = kept = 2 * x
        y += x.flip(1)
        return kept


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (Branching(), "cannot be traced"),
        (Aliasing(), "computes something else"),
        (nn.Conv2d(3, 5, 1), r"\(1, 3, H, W\)"),
    ],
)
def test_a_network_that_does_not_fit_is_refused(network, message):
    with pytest.raises(kanedge.InputError, match=message):
        kanedge.export(network, classes=CLASSES)
