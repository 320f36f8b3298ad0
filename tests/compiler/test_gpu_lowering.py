import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import kanedge
from kanedge import shipped
from kanedge.compiler import graph as g
from kanedge.compiler.frontend.trace import trace
from kanedge.compiler.passes.simplify import simplify
from kanedge.compiler.quantization.quantize import QuantConfig, prepare
from kanedge.compiler.targets.tensorrt.emitter import Fp16Emitter, TensorRTEmitter, beyond_fp16
from kanedge.compiler.targets.tensorrt.symmetric import symmetric
from kanedge.layers import ChannelNorm, CoarseToFineKAN, conv_norm
from kanedge.models.checkpoint import load_checkpoint, save_checkpoint
from kanedge.runtime.backends import GPU_NAMES, tensorrt_builder
from kanedge.runtime.bundle import open_bundle
from kanedge.runtime.masks import class_mask
from kanedge.tools.bench.layers import built_layers
from tests.compiler.networks import IMAGES, NETWORKS, SPEC, error, on_onnxruntime, prepared
from tests.samples import need


def recast(graph, loss=0.0, images=IMAGES):
    quantizer = prepare(graph, images)
    integers = quantizer.convert(QuantConfig())
    return symmetric(integers, quantizer.calibration.histograms, loss)


@pytest.mark.parametrize("name", NETWORKS)
def test_gpu_files_are_standard_onnx_that_nvidias_builder_takes(name):
    need(tensorrt_builder.installed(), "TensorRT")
    network, graph = prepared(NETWORKS[name])
    most = 0.18 if name == "kan first" else 0.07
    for emitter, limit in ((TensorRTEmitter(recast(graph)), most), (Fp16Emitter(graph), 0.01)):
        onnx.checker.check_model(file := emitter.onnx(), full_check=True)
        assert error(on_onnxruntime(file).logits(IMAGES[0]), network) < limit
        assert tensorrt_builder.PlanBuilder(tensorrt_builder.library(), file).build()


@pytest.mark.parametrize("name", shipped.NAMES)
def test_nvidias_builder_keeps_every_shipped_convolution_in_integers(name):
    need(tensorrt_builder.installed(), "TensorRT")
    bundle = open_bundle(shipped.locate(name))
    int8, fp16 = (bundle.manifest.graphs[backend] for backend in GPU_NAMES)
    excused = {
        op["name"] for op in json.loads(bundle.read("report.json"))["others"][int8]["in_float"]
    }
    nodes = onnx.load_from_string(bundle.read(int8)).graph.node
    convs = [n.name for n in nodes if n.op_type == "Conv" and n.name.split("/")[0] not in excused]
    read = built_layers(bundle.read(int8)).input_types
    assert {read.get(conv) for conv in convs} == {"Int8"} and built_layers(bundle.read(fp16)).built


def test_a_centred_range_keeps_all_eight_bits_and_does_relus_work():
    graph = prepared(
        lambda: nn.Sequential(conv_norm(3, 16), conv_norm(16, 16, 1), nn.Conv2d(16, 3, 1))
    )[1]
    quantizer = prepare(graph, IMAGES)
    integers = quantizer.convert(QuantConfig())
    signed = symmetric(integers, {}, 0)
    assert not any(op.relu for op in signed.ops)
    assert np.allclose(
        signed.logits(IMAGES[0]),
        integers.logits(IMAGES[0]),
        atol=integers.ops[-1].quant.scale,
        rtol=0.02,
    )


def test_fewer_ramps_cost_accuracy():
    network, graph = prepared(NETWORKS["kan first"])
    few, many = recast(graph, 0.2), recast(graph)
    counts = [sum(len(op.slope) for op in x.ops if isinstance(op, g.Ramps)) for x in (few, many)]
    errors = [error(x.logits(IMAGES[0])[0], network) for x in (few, many)]
    assert 2 * counts[0] < counts[1] and errors[0] > 1.5 * errors[1]


@pytest.mark.parametrize("int8", [False, True])
def test_the_grid_switch_survives_with_no_branch(int8):
    layer = CoarseToFineKAN(3, 3, coarse_size=2, grid_size=12, span=(-3, 3))
    layer.weight.data.normal_()
    network = nn.Sequential(layer).eval()
    images = [*IMAGES, (IMAGES[0] // 6 + np.array([35, 110, 165])).astype(np.uint8)]
    graph = simplify(trace(network, SPEC))
    file = (TensorRTEmitter(recast(graph, 0, images)) if int8 else Fp16Emitter(graph)).onnx()
    assert "If" not in {node.op_type for node in onnx.load_from_string(file).graph.node}
    engine = on_onnxruntime(file)
    assert max(error(engine.logits(pixels), network, pixels) for pixels in images[-2:]) < 0.12
    layer.threshold = 0
    assert error(engine.logits(images[-1]), network, images[-1]) > 0.2


@given(st.integers(2, 9), st.integers(0, 2), st.sampled_from([1, 2, 4]), st.integers(0, 7))
def test_the_graphs_mask_is_the_runtimes(classes, spare, stride, image):
    weight = torch.randn(classes + spare, 4, 1, 1) / 50
    weight[1] = weight[0]  # A tie goes to the lower class.
    conv = g.Conv(
        name="c",
        inputs=(g.PIXELS,),
        weight=weight,
        bias=torch.zeros(len(weight)),
        stride=(stride,) * 2,
    )
    logits, mask = on_onnxruntime(
        Fp16Emitter(g.Graph(SPEC.shape, (conv,), classes)).onnx()
    ).segment(IMAGES[image])
    assert np.mean(mask == class_mask(logits[:classes], SPEC.size)) > 0.998 and 1 not in mask


def test_layer_norm_and_what_would_overflow_stay_in_fp32():
    def make():
        loud = nn.Conv2d(8, 8, 1)
        loud.weight.data *= 1e5
        return nn.Sequential(
            conv_norm(3, 8),
            loud,
            ChannelNorm(8),
            conv_norm(8, 8),
            ChannelNorm(8),
            nn.Conv2d(8, 3, 1),
        )

    network, graph = prepared(make)
    file = Fp16Emitter(graph, beyond_fp16(graph, IMAGES)).onnx()
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(file)).graph
    types = {value.name: value.type.tensor_type.elem_type for value in model.value_info}
    half = [
        types[n.output[0]] == onnx.TensorProto.FLOAT16
        for n in model.node
        if n.op_type in ("Conv", "LayerNormalization")
    ]
    assert half == [True, False, False, True, False, True]
    assert error(on_onnxruntime(file).logits(IMAGES[0]), network) < 0.01


def test_a_fresh_checkpoint_exports_for_a_jetson_with_no_data(cli, trained):
    report = json.loads(cli("export", trained, "--int8", "--target", "jetson-orin", "--json").out)
    assert report["bundle"] == "bundles/small-jetson-orin-int8"
    assert report["judged_by"] == "stored choices" and report["stored_scores"][0]["images"] == 8
    assert open_bundle(Path(report["bundle"])).gpu_backends == ["tensorrt-int8", "tensorrt-fp16"]
    model = onnx.load(f"{report['bundle']}/model.onnx").graph
    values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.initializer}
    zeros = [values[n.input[2]] for n in model.node if "Linear" in n.op_type and n.input[2:]]
    assert len(zeros) > 50 and all(zero.dtype == np.int8 and zero == 0 for zero in zeros)


def test_images_gate_every_graph_of_a_gpu_bundle(trained, drawn):
    report = kanedge.export(trained, fp16=True, target="rtx", data=drawn).report
    assert report.precision == "fp16" and list(report.others) == ["model.cpu-fp32.onnx"]
    assert report.judged_by == "labelled images" and report.scores[0].agreement["lesion"] > 99


@pytest.fixture
def released():
    """leaf as it was stored before checkpoints held a graph for GPUs."""
    model = load_checkpoint(shipped.locate("leaf", want_checkpoint=True))
    choices = {k: v for k, v in json.loads(model.choices).items() if k not in ("gpu", "version")}
    save_checkpoint(replace(model, choices=json.dumps(choices)), path := Path("old.safetensors"))
    return path


def test_an_older_checkpoint_is_recast_and_the_report_says_so(released):
    report = kanedge.export(released, int8=True, target="rtx", max_severity_drift=0.5).report
    assert report.judged_by == "stored ranges" and not report.stored_scores
    assert "no real image has checked" in report.note


def test_a_recast_is_refused_where_the_stored_figures_leave_little_room(released):
    on_cpu = kanedge.export(released, int8=True).report.stored_scores
    barely = 1.05 * max(score.severity_drift or 0 for score in on_cpu)
    with pytest.raises(kanedge.CheckFailed, match="too little room"):
        kanedge.export(released, int8=True, target="rtx", max_severity_drift=barely)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fp16"], "--target"),
        (["--fp16", "--int8", "--target", "rtx"], "--int8 or --fp16"),
        (["--target", "nano"], "jetson-orin-nano"),
    ],
)
def test_precisions_and_targets_that_do_not_exist_are_refused(cli, arguments, message):
    outcome = cli("export", *arguments)
    assert outcome.status == 2 and message in outcome.err
