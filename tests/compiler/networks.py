"""Small networks with every kind of operation, and how far logits stray from theirs."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from kanedge.compiler.frontend.trace import trace
from kanedge.compiler.passes.simplify import simplify
from kanedge.compiler.quantization.quantize import QuantConfig, prepare
from kanedge.compiler.quantization.search import LEGALIZE_LOSSES
from kanedge.compiler.targets.tensorrt import TensorRTTarget
from kanedge.compiler.targets.tensorrt.emitter import Fp16Emitter
from kanedge.layers import (
    BernsteinKAN,
    ChannelNorm,
    Channels,
    Shuffle,
    SplineKAN,
    SqueezeExcite,
    conv_norm,
)
from kanedge.models.forward import TorchBackend, normalise
from kanedge.runtime.bundle import logit_gap
from kanedge.runtime.masks import resize_logits
from kanedge.tasks.images.calibration import synthetic_set
from kanedge.tasks.images.spec import spec_for
from tests.samples import CLASSES, settled

SPEC = spec_for(CLASSES, size=(48, 32), mean=(0.2, 0.5, 0.7), std=(0.2, 0.3, 0.25))
IMAGES = synthetic_set(SPEC.size).images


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
    "gated": lambda: nn.Sequential(
        Channels(1, 3),
        conv_norm(2, 16, stride=2),
        SqueezeExcite(16),
        BernsteinKAN(16, 24),
        Shuffle(1, 3),
        nn.Upsample(scale_factor=(3, 1)),
        nn.Conv2d(8, 3, 1),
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
    return network, simplify(trace(network, SPEC))


def error(logits, network, pixels=IMAGES[0]):
    exact = TorchBackend(network, SPEC).logits(pixels)
    return logit_gap(resize_logits(np.asarray(logits), exact.shape[:0:-1]), exact) / logit_gap(
        exact, 0
    )


def on_onnxruntime(gpu_file):
    return TensorRTTarget("int8").load(gpu_file, 1)


@torch.no_grad()
def lower_for_all(model, images):
    """With no search and no gate: the CPU's integer graph, and the ONNX files for a GPU."""
    graph, gpu = simplify(trace(model.network, model.spec)), TensorRTTarget("int8")
    quantizer = prepare(graph, images)
    integers = quantizer.convert(QuantConfig())
    recast = gpu.legalize(integers, quantizer.calibration.histograms, LEGALIZE_LOSSES[0])
    return integers, {"int8": gpu.emit(recast)[0], "fp16": Fp16Emitter(graph).onnx()}
