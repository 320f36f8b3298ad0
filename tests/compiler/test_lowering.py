import numpy as np
import onnx
import pytest
import torch
from torch import nn

from kanedge import shipped
from kanedge.compiler import graph as g
from kanedge.compiler.frontend.trace import trace
from kanedge.compiler.passes.equalize import equalize
from kanedge.compiler.passes.lowrank import ConvFactors, with_splits
from kanedge.compiler.passes.prune import prune
from kanedge.compiler.passes.simplify import simplify
from kanedge.compiler.quantization.quantize import QuantConfig, prepare
from kanedge.compiler.targets.folded_sam import folded
from kanedge.compiler.targets.onnxruntime import OnnxRuntimeEmitter
from kanedge.compiler.targets.openvino import OpenVinoEmitter
from kanedge.layers import CoarseToFineKAN, conv_norm
from kanedge.models.forward import normalise
from kanedge.models.sam.compact import CompactSAM
from kanedge.runtime import backends
from kanedge.tasks.prompted.spec import PromptedSpec
from tests.compiler.networks import IMAGES, NETWORKS, SPEC, error, prepared


def integers(graph, columns=99, images=IMAGES):
    quantizer = prepare(graph, images)
    return quantizer.convert(QuantConfig({layer.name: columns for layer in quantizer.kan_layers}))


@pytest.mark.parametrize("name", NETWORKS)
def test_float_rewrites_change_nothing_even_at_the_borders(name):
    network, graph = prepared(NETWORKS[name])
    file = OnnxRuntimeEmitter(equalize(graph, IMAGES)).onnx()
    assert error(backends.start("onnxruntime", file, 1).logits(IMAGES[0]), network) < 1e-4


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(
    ("backend", "emitter"), [("onnxruntime", OnnxRuntimeEmitter), ("openvino", OpenVinoEmitter)]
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
    graph = simplify(trace(network, SPEC))
    engine = backends.start(
        "onnxruntime", OnnxRuntimeEmitter(integers(graph, 9, images) if int8 else graph).onnx(), 1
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
    quantizer = prepare(graph, IMAGES)
    wide = quantizer.graph.ops[0]
    factors = ConvFactors(wide, quantizer.calibration.output_moments[wide.name])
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


@pytest.mark.parametrize("scores_familiarity", [False, True])
def test_a_sams_folded_decoder_and_head_give_what_it_gives(scores_familiarity):
    spec = PromptedSpec(size=(48, 32), unfamiliar_above=0.0 if scores_familiarity else None)
    network = CompactSAM(*spec.dimensions, channels=3, bottlenecks=1).eval()
    network.head.sigma.uniform_()
    network.head.hypernetwork.residual.weight.data.normal_(0, 0.1 * scores_familiarity)
    image, prompt, maps = torch.randn(3, 1, 96, 2, 3)
    tokens = network.decoder(image, prompt)
    assert torch.allclose(folded(network.decoder, image.shape)(image, prompt), tokens, atol=1e-4)
    given = tokens, maps[:, :3]
    assert torch.allclose(
        folded(network.head, tokens.shape)(*given), network.head(*given), atol=1e-5
    )
