"""A graph as TensorRT wants it: standard ONNX that states every precision, and makes the mask."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from onnx import TensorProto, ValueInfoProto, helper
from torch import Tensor

from kanedge.arrays import Rgb
from kanedge.compiler import graph as g
from kanedge.compiler.targets.emitter import NATIVE_ACTIVATIONS, Emitter

_FLOAT, _HALF = TensorProto.FLOAT, TensorProto.FLOAT16
_HALF_REACH = 65504 / 32  # Other images, and sums on their way, go further than what was seen.
_HALF_FLOOR = 1e-3  # Below this, most of a tensor would fall among FP16's denormal numbers.


class TensorRTEmitter(Emitter):
    """For a symmetric graph. What is not quantized, LayerNorm included, is FP32."""

    def parameters(self, quant: g.QuantParams, share: float = 1.0) -> tuple[str | np.generic, ...]:
        assert quant.zero == 128
        return self.out.shared(np.float32(quant.scale)), self.out.shared(np.int8(0))

    def dequantized(self, name: str, share: float = 1.0) -> str:
        # TensorRT pairs Q with DQ by their scale, so a share cannot ride on it.
        value = super().dequantized(name)
        return value if share == 1 else self.out.node("Mul", value, np.float32(share))

    def centred_pixels(self) -> str:
        # TensorRT takes uint8 only as an input or output that is cast at once.
        value = self.out.node("Cast", g.PIXELS, to=_FLOAT)
        value = self.out.node("Sub", value, np.float32(g.PIXEL_QUANT.zero))
        return self.to_first(value)

    def pixels(self) -> str:
        value = self.centred_pixels()
        return self.out.node("QuantizeLinear", value, *self.parameters(g.PIXEL_QUANT))

    def filters(self, op: g.Conv) -> tuple[str | Tensor, str | Tensor]:
        if op.step is None:
            return super().filters(op)
        whole = op.integer_weight().char()
        return self.out.node("DequantizeLinear", whole, op.step, axis=0), op.bias

    def either(self, condition: str, yes: Callable[[], str], no: Callable[[], str]) -> str:
        """Both run. A branch would wait for the host, and could not be replayed as a CUDA graph."""
        return self.out.node("Where", condition, yes(), no())

    def _ramps(self, op: g.Ramps) -> str:
        node, x = self.out.node, self.dequantized(op.inputs[0])
        offset: str | Tensor = g.with_axes(op.offset, self.axes)
        if op.coarse_offset is not None:
            own = node("Mul", node("Add", x, np.float32(op.shift)), g.with_axes(op.unit, self.axes))
            coarse = self.varies_little(own, op.threshold)
            offset = node("Where", coarse, g.with_axes(op.coarse_offset, self.axes), offset)
        lines = node("Add", node("Mul", x, g.with_axes(op.slope, self.axes)), offset)
        return self.requantized(op, node("Reshape", lines, np.array(self.shapes[op.name])))

    def emit(self, op: g.Op) -> str:
        return self._ramps(op) if isinstance(op, g.Ramps) else super().emit(op)

    def outputs(self, logits: str, shape: tuple[int, ...]) -> list[ValueInfoProto]:
        """Also `mask`, uint8 (1, H, W): the best class of each pixel of an image, at its size."""
        if self.axes != 2 or not (classes := self.graph.classes):
            return super().outputs(logits, shape)
        self.out.scope = "mask"
        node, (height, width, _), scores = self.out.node, self.graph.shape, logits
        if shape[1] > classes:
            scores = node("Slice", scores, *np.array([[0], [classes], [1]]))
        if tuple(shape[2:]) != (height, width):
            sizes = np.array([1, classes, height, width])
            scores = node("Resize", scores, "", "", sizes, mode="linear")
        # ArgMax would become a top-k search, which is made for long axes.
        beaten = node("Less", scores, node("ReduceMax", scores, axes=[1]))
        indices = np.arange(classes, dtype=np.float32).reshape(1, -1, 1, 1)
        best = node("Where", beaten, indices[:, -1:], indices)
        best = node("ReduceMin", best, axes=[1], keepdims=0)
        self.out.output("mask", "Cast", best, to=TensorProto.UINT8)
        info = helper.make_tensor_value_info("mask", TensorProto.UINT8, [1, height, width])
        return [*super().outputs(logits, shape), info]


@torch.no_grad()
def beyond_fp16(graph: g.Graph, images: Sequence[Rgb]) -> frozenset[str]:
    """Operations whose numbers do not fit FP16. onnxruntime widens it, so the gate cannot tell."""
    abs_max: dict[str, float] = {}
    for name, value in graph.activations(images):
        abs_max[name] = max(abs_max.get(name, 0.0), float(value.float().abs().max()))

    def fits(op: g.Op) -> bool:
        sizes = [abs_max[name] for name in (op.name, *op.inputs)]
        if isinstance(op, g.Conv):
            sizes += [float(op.weight.abs().max()), max(1.0, float(op.bias.abs().max()))]
        return all(size == 0 or _HALF_FLOOR < size < _HALF_REACH for size in sizes)

    return frozenset(op.name for op in graph.ops if not fits(op))


def _from_torch(op: g.Op) -> bool:
    unusual = isinstance(op, g.Activation) and not isinstance(op.function, NATIVE_ACTIVATIONS)
    return unusual or isinstance(op, g.Basis)


class Fp16Emitter(TensorRTEmitter):
    """A float graph in FP16. LayerNorm, bases, float fallbacks and `wide` ones stay FP32."""

    def __init__(self, graph: g.Graph, wide: frozenset[str] = frozenset()) -> None:
        super().__init__(graph)
        safe = (op for op in graph.ops if not op.always_float and not _from_torch(op))
        self._halves = {op.name for op in safe} - wide
        self._in_half = False
        """Whether the operation that is being written works in FP16."""

    def pixels(self) -> str:
        return self.centred_pixels()

    def dequantized(self, name: str, share: float = 1.0) -> str:
        value, kind = self.stored[name], np.float16 if self._in_half else np.float32
        if (name in self._halves) != self._in_half:
            value = self.out.node("Cast", value, to=_HALF if self._in_half else _FLOAT)
        return value if share == 1 else self.out.node("Mul", value, kind(share))

    def floats(self, values: Tensor) -> Tensor:
        return values.half() if self._in_half else values

    def emit(self, op: g.Op) -> str:
        self._in_half = op.name in self._halves
        value, self._in_half = super().emit(op), False
        return value
