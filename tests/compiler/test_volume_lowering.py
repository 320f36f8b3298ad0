import numpy as np
import onnx
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from kanedge.compiler.frontend.trace import trace
from kanedge.compiler.passes.simplify import simplify
from kanedge.compiler.quantization.quantize import QuantConfig, prepare
from kanedge.compiler.targets.onnxruntime import OnnxRuntimeEmitter
from kanedge.layers import Shuffle
from kanedge.models.forward import TorchBackend
from kanedge.runtime import backends
from kanedge.runtime.bundle import logit_gap
from kanedge.tasks.volumes.spec import VolumeSpec


def each_axis(low, high):
    return st.tuples(*[st.integers(low, high)] * 3)


@settings(max_examples=12)
@given(st.integers(1, 5), *(each_axis(*ends) for ends in ((1, 4), (1, 2), (0, 2), (1, 2), (1, 3))))
def test_a_3d_convolution_run_slice_by_slice_gives_the_same_numbers(
    modalities, kernel, stride, padding, dilation, factors
):
    torch.manual_seed(0)
    names = tuple("abcde"[:modalities])
    spec = VolumeSpec(classes=("background", "core"), size=(8, 16, 24), modalities=names)
    network = nn.Sequential(
        nn.Conv3d(modalities, 8, 3, padding=1),  # With no ReLU, its zero is not level 0.
        nn.Conv3d(8, 2 * int(np.prod(factors)), kernel, stride, padding, dilation),
        Shuffle(*factors),
    ).eval()
    windows = list(np.random.default_rng(0).integers(0, 256, (2, *spec.shape), np.uint8))
    integers = prepare(simplify(trace(network, spec)), windows).convert(QuantConfig())
    file = OnnxRuntimeEmitter(integers).onnx()
    onnx.checker.check_model(file, full_check=True)
    got = backends.start("onnxruntime", file, 1).logits(windows[0])
    exact = TorchBackend(network, spec).logits(windows[0])
    assert got.shape == exact.shape and logit_gap(got, exact) < 0.05 * logit_gap(exact, 0)
