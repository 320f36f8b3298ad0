"""The baselines: a plain export of the recursion, and each vendor's own INT8 tool on it."""

import logging
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from sys import stderr

import nncf
import openvino
import torch
from onnxruntime import quantization
from onnxruntime.quantization.shape_inference import quant_pre_process

from kanedge.arrays import Array, Rgb
from kanedge.compiler.frontend.outputs import Logits
from kanedge.compiler.targets.onnx_writer import torch_to_onnx
from kanedge.layers.kan import with_recursion
from kanedge.models.checkpoint import Checkpoint
from kanedge.runtime.spec import Spec
from kanedge.tools.bench.routes import Route, baseline_input


class _Feed(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: list[Array]) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> dict[str, Array] | None:
        return next(({"input0": value} for value in self._inputs), None)


def _onnxruntime_int8(plain: Path, inputs: list[Array]) -> list[Path]:
    """Which operations are best quantized depends on the network, so there is a file each way."""
    prepared = plain.with_name("prepared.onnx")
    files: list[Path] = []
    quant_pre_process(plain, prepared, skip_symbolic_shape=True)
    for kinds in (None, ["Conv", "MatMul", "Gemm", "Relu", "MaxPool"]):
        files.append(plain.with_name(f"onnxruntime-int8-{len(files)}.onnx"))
        quantization.quantize_static(
            prepared,
            files[-1],
            _Feed(inputs),
            op_types_to_quantize=kinds,
            per_channel=True,
            reduce_range=True,  # Without it, products saturate on x86 that lacks VNNI.
            activation_type=quantization.QuantType.QUInt8,
        )
    return files


def _openvino_int8(plain: Path, inputs: list[Array]) -> list[Path]:
    nncf.set_log_level(logging.ERROR)
    files: list[Path] = []
    for ignored in ([], ["Multiply", "Subtract", "Divide", "Add"]):
        model = nncf.quantize(
            openvino.Core().read_model(plain),
            nncf.Dataset(inputs),
            subset_size=len(inputs),
            ignored_scope=nncf.IgnoredScope(types=ignored, validate=False),
        )
        files.append(plain.with_name(f"openvino-int8-{len(files)}.xml"))
        openvino.save_model(model, files[-1], compress_to_fp16=False)
    return files


def plain_onnx(model: Checkpoint[Spec]) -> bytes:
    if isinstance(model.network, Logits):
        return model.network.plain_onnx()
    example = torch.zeros(1, *model.spec.shape).movedim(-1, 1).contiguous()
    return bytes(torch_to_onnx(with_recursion(model.network), (example,)).SerializeToString())


def baseline_half(model: Checkpoint[Spec]) -> bytes:
    """As FP16 is exported for TensorRT 11, which has no switch for it."""
    example = torch.zeros(1, *model.spec.shape).movedim(-1, 1).half()
    return bytes(
        torch_to_onnx(with_recursion(model.network).half(), (example,)).SerializeToString()
    )


def baseline_routes(
    model: Checkpoint[Spec], path: Path | None, images: list[Rgb], folder: Path, tensorrt: bool
) -> Iterator[Route]:
    """Routes that share a name are settings of one route, of which the fastest counts.

    Those that need torch need a checkpoint's `path`.
    """
    inputs = [baseline_input(pixels, model.spec) for pixels in images]
    plain = folder / "plain.onnx"
    plain.write_bytes(plain_onnx(model))
    if path:
        yield Route("PyTorch", "pytorch", path, model.spec)
    yield Route("onnxruntime FP32", "onnxruntime", plain, model.spec)
    if path and torch.cuda.is_available():
        yield Route("PyTorch on the GPU", "pytorch_cuda", path, model.spec, gpu=True)
    if path and tensorrt:
        (half := folder / "half.onnx").write_bytes(baseline_half(model))
        yield Route("TensorRT FP16", "tensorrt", half, model.spec, gpu=True)
    logging.disable(logging.WARNING)
    try:
        with redirect_stdout(stderr):
            quantized = _onnxruntime_int8(plain, inputs)
            compressed = _openvino_int8(plain, inputs)
    finally:
        logging.disable(logging.NOTSET)
    yield from (Route("onnxruntime INT8", "onnxruntime", file, model.spec) for file in quantized)
    yield Route("OpenVINO default", "openvino", plain, model.spec)
    yield from (Route("OpenVINO INT8 (NNCF)", "openvino", file, model.spec) for file in compressed)
