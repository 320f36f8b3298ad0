"""A graph as standard ONNX, with precision stated by QuantizeLinear and DequantizeLinear."""

from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import torch
from onnx import ModelProto, TensorProto, ValueInfoProto, helper
from torch import Tensor, nn

from kanedge.compiler import graph as g
from kanedge.compiler.targets.onnx_writer import OPSET, OnnxModule, OnnxWriter, torch_to_onnx
from kanedge.errors import InputError
from kanedge.layers import CoarseToFineKAN

NATIVE_ACTIVATIONS = (nn.SiLU, nn.Sigmoid, nn.Tanh, nn.Hardswish, nn.LeakyReLU)
_EXPORTS: WeakKeyDictionary[nn.Module, dict[object, ModelProto]] = WeakKeyDictionary()
"""torch takes long to export, and a search writes the same float modules many times."""


class _Runner(nn.Module):
    def __init__(self, owner: nn.Module, run: Callable[..., Tensor]) -> None:
        super().__init__()
        self.owner, self.run = owner, run

    def forward(self, *x: Tensor) -> Tensor:
        return self.run(*x)


class Emitter:
    """Each operation in its plainest form. A back end's subclass rewrites what is slow there."""

    def __init__(self, graph: g.Graph) -> None:
        self.graph, self.examples = graph, graph.examples()
        self.shapes = {name: value.shape for name, value in self.examples.items()}
        modules = (op.module for op in graph.ops if isinstance(op, g.FloatFallback))
        opsets = (m.onnx.opset_import[0].version for m in modules if isinstance(m, OnnxModule))
        self.out = OnnxWriter(max([OPSET, *opsets]))
        self.axes = len(graph.shape) - 1
        self.stored: dict[str, str] = {}
        """The ONNX value of each tensor: uint8 where it is quantized, and otherwise float."""

    def to_last(self, value: str) -> str:
        return self.out.node("Transpose", value, perm=[0, *range(2, 2 + self.axes), 1])

    def to_first(self, value: str) -> str:
        return self.out.node("Transpose", value, perm=[0, 1 + self.axes, *range(1, 1 + self.axes)])

    def floats(self, values: Tensor) -> Tensor:
        """A constant, in the precision of the operation that is being written."""
        return values

    def parameters(self, quant: g.QuantParams, share: float = 1.0) -> tuple[str | np.generic, ...]:
        return np.float32(quant.scale * share), np.uint8(quant.zero)

    def dequantized(self, name: str, share: float = 1.0) -> str:
        """The tensor in float, times `share`. Each reader dequantizes alone, so each can fuse."""
        value = self.stored[name]
        if quant := self.graph.quant_of(name):
            return self.out.node("DequantizeLinear", value, *self.parameters(quant, share))
        return value if share == 1 else self.out.node("Mul", value, np.float32(share))

    def requantized(self, op: g.Op, value: str) -> str:
        # A range that starts at zero does ReLU's work, and one that ends by 6 does ReLU6's.
        low, high = op.quant.values()[[0, -1]].tolist() if op.quant else (-np.inf, np.inf)
        ceiling = op.ceiling if isinstance(op, g.Conv) else None
        if ceiling is not None and high > ceiling + 1e-3 * abs(ceiling):
            floor = self.floats(torch.tensor(0.0)) if op.ends_in_relu else ""
            value = self.out.node("Clip", value, floor, self.floats(torch.tensor(ceiling)))
        elif op.ends_in_relu and low < 0:
            value = self.out.node("Relu", value)
        if not op.quant:
            return value
        return self.out.node("QuantizeLinear", value, *self.parameters(op.quant))

    def filters(self, op: g.Conv) -> tuple[str | Tensor, str | Tensor]:
        """A convolution's weight and bias."""
        if op.step is None:
            return self.floats(op.weight), self.floats(op.bias)
        source = self.graph.quant_of(op.inputs[0])
        assert source is not None
        whole, zeros = op.integer_weight().to(torch.int8), np.zeros(len(op.step), np.int8)
        weight = self.out.node("DequantizeLinear", whole, op.step, zeros, axis=0)
        bias_step = op.step * source.scale
        whole = (op.bias / bias_step).round().to(torch.int32)
        return weight, self.out.node("DequantizeLinear", whole, bias_step, axis=0)

    def conv(self, op: g.Conv) -> str:
        return self.convolved(op, self.dequantized(op.inputs[0]))

    def convolved(self, op: g.Conv, given: str) -> str:
        value = self.out.node(
            "Conv",
            given,
            *self.filters(op),
            kernel_shape=op.weight.shape[2:],
            strides=op.stride,
            pads=op.padding * 2,
            dilations=op.dilation,
            group=op.groups,
        )
        return self.requantized(op, value)

    def varies_little(self, x: str, threshold: float) -> str:
        node = self.out.node
        mean, square = (node("ReduceMean", v, keepdims=0) for v in (x, node("Mul", x, x)))
        variance = node("Sub", square, node("Mul", mean, mean))
        return node("LessOrEqual", variance, np.float32(threshold))

    def shuffled(self, op: g.Shuffle, value: str) -> str:
        """In two moves of whole blocks, because one move of single values is far slower."""
        node, (_, channels, *sides) = self.out.node, self.shapes[op.inputs[0]]
        *outer, inner = op.factors
        if op.by_pixel:
            value = node("Reshape", self.to_last(value), np.array([*sides, *outer, -1]))
            paired = (at for axis in range(self.axes - 1) for at in (axis, axis + self.axes))
            value = node("Transpose", value, perm=[*paired, self.axes - 1, 2 * self.axes - 1])
            _, fewer, *more = self.shapes[op.name]
            return self.to_first(node("Reshape", value, np.array([1, *more, fewer])))
        value = node("Reshape", self.to_last(value), np.array([-1, channels // inner, inner]))
        value = node("Transpose", value, perm=[1, 0, 2])
        value = node("Reshape", value, np.array([-1, *outer, *sides[:-1], sides[-1] * inner]))
        paired = (at for axis in range(1, self.axes) for at in (axis + len(outer), axis))
        value = node("Transpose", value, perm=[0, *paired, 2 * self.axes - 1])
        return node("Reshape", value, np.array(self.shapes[op.name]))

    def picked(self, op: g.Pick, value: str, axis: int) -> str:
        first, count = op.channels[0], len(op.channels)
        if op.channels == tuple(range(first, first + count)):
            return self.out.node("Slice", value, *np.array([[first], [first + count], [axis]]))
        return self.out.node("Gather", value, np.array(op.channels), axis=axis)

    def padded(self, op: g.Pad, value: str, *fill: np.generic) -> str:
        pads = np.zeros((2, 2 + self.axes), np.int64)
        pads[:, : -1 - len(op.pads) // 2 : -1] = np.reshape(op.pads, (-1, 2)).T
        mode = "edge" if op.mode == "replicate" else op.mode
        return self.out.node("Pad", value, pads.ravel(), *fill, mode=mode)

    def move(self, op: g.Move, value: str) -> str:
        node = self.out.node
        match op:
            case g.MaxPool():
                pads = op.padding * 2
                return node("MaxPool", value, kernel_shape=op.kernel, strides=op.stride, pads=pads)
            case g.Shuffle(factors=(down, across)) if down == across:
                mode = "DCR" if op.by_pixel else "CRD"
                return node("DepthToSpace", value, blocksize=down, mode=mode)
            case g.Shuffle():
                return self.shuffled(op, value)
            case g.Pick():
                return self.picked(op, value, 1)
            case g.Pad():
                return self.padded(op, value)
            case g.Reshape():
                return node("Reshape", value, np.array(op.shape))
        assert isinstance(op, g.Resize)
        ratio = np.divide(self.shapes[op.name], self.shapes[op.inputs[0]])
        how = {"mode": "linear", "coordinate_transformation_mode": "half_pixel"}
        if op.align_corners:
            how["coordinate_transformation_mode"] = "align_corners"
        if op.mode == "nearest":
            how = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
        if (ratio % 1).any():
            return node("Resize", value, "", "", np.array(self.shapes[op.name]), **how)
        return node("Resize", value, "", ratio.astype(np.float32), **how)

    def moved(self, op: g.Move) -> str:
        return self.requantized(op, self.move(op, self.dequantized(op.inputs[0])))

    def means(self, op: g.Mean) -> str:
        return self.out.node("GlobalAveragePool", self.dequantized(op.inputs[0]))

    def gates(self, op: g.Excite) -> str:
        """(1, C, 1, ...)"""
        node, floats = self.out.node, self.floats
        value = node("Flatten", self.dequantized(op.inputs[1]))
        value = node("Relu", node("Gemm", value, floats(op.squeeze.T), floats(op.squeeze_bias)))
        value = node("Sigmoid", node("Gemm", value, floats(op.excite.T), floats(op.excite_bias)))
        return node("Reshape", value, np.array(self.shapes[op.inputs[1]]))

    def through_torch(
        self, op: g.Op, owner: nn.Module, run: Callable[..., Tensor], key: object = None
    ) -> str:
        inputs = [self.dequantized(name) for name in op.inputs]
        if isinstance(owner, OnnxModule):
            return self.out.part(owner.onnx, inputs)
        examples = tuple(self.examples[name] for name in op.inputs)
        known, key = _EXPORTS.setdefault(owner, {}), (key, *(x.shape for x in examples))
        if key not in known:
            try:
                known[key] = torch_to_onnx(_Runner(owner, run), examples)
            except RuntimeError as error:
                cause = str(error).splitlines()[0]
                raise InputError(f"{op.name} has no ONNX form: {cause}") from None
        return self.out.part(known[key], inputs)

    def basis(self, op: g.Basis) -> str:
        def on_grid(coarse: bool) -> str:
            run = partial(op.run_on, coarse=coarse)
            return self.through_torch(op, op.layer, run, (coarse, *op.unit.tolist()))

        if not isinstance(op.layer, CoarseToFineKAN):
            return on_grid(False)
        coarse = self.through_torch(op, op.layer, op.is_coarse, (None, *op.unit.tolist()))
        return self.either(coarse, partial(on_grid, True), partial(on_grid, False))

    def activation(self, op: g.Activation) -> str:
        """The usual ones as the nodes that back ends fuse with a convolution."""
        node, x = self.out.node, self.dequantized(op.inputs[0])
        match op.function:
            case nn.SiLU():
                return node("Mul", x, node("Sigmoid", x))
            case nn.Sigmoid() | nn.Tanh():
                return node(op.kind, x)
            case nn.Hardswish():
                return node("HardSwish", x)
            case nn.LeakyReLU(negative_slope=slope):
                return node("LeakyRelu", x, alpha=slope)
        return self.through_torch(op, op.function, op.run)

    def product(self, op: g.Mul) -> str:
        return self.out.node("Mul", *map(self.dequantized, op.inputs))

    def _group_norm(self, op: g.GroupNorm) -> str:
        node, shape = self.out.node, self.shapes[op.name]
        unit, weight, bias = (g.with_axes(v, self.axes) for v in (op.unit, op.weight, op.bias))
        value = node("Mul", self.dequantized(op.inputs[0]), unit)
        if op.groups == shape[1]:
            return node("InstanceNormalization", value, op.weight, op.bias, epsilon=op.eps)
        value, ones = node("Reshape", value, np.array([1, op.groups, -1])), torch.ones(op.groups)
        value = node("InstanceNormalization", value, ones, 0 * ones, epsilon=op.eps)
        return node("Add", node("Mul", node("Reshape", value, np.array(shape)), weight), bias)

    def either(self, condition: str, yes: Callable[[], str], no: Callable[[], str]) -> str:
        return self.out.either(condition, yes, no)

    def _in_float(self, op: g.Op) -> str:
        """An operation that is written between a DequantizeLinear and a QuantizeLinear."""
        node, dequantized = self.out.node, self.dequantized
        match op:
            case g.Add():
                return node("Add", *map(dequantized, op.inputs, op.shares))
            case g.Relu():
                return dequantized(op.inputs[0])
            case g.Concat():
                return node("Concat", *map(dequantized, op.inputs), axis=1)
            case g.Excite():
                return node("Mul", dequantized(op.inputs[0]), self.gates(op))
            case g.Mul():
                return self.product(op)
            case g.Activation():
                return self.activation(op)
            case g.GroupNorm():
                return self._group_norm(op)
            case g.Norm():
                last = self.to_last(dequantized(op.inputs[0]))
                last = node("LayerNormalization", last, op.weight, op.bias, epsilon=op.eps)
                return self.to_first(last)
        assert isinstance(op, g.FloatFallback)
        return self.through_torch(op, op.module, op.run)

    def emit(self, op: g.Op) -> str:
        match op:
            case g.Conv():
                return self.conv(op)
            case g.Basis():
                return self.basis(op)
            case g.Move():
                return self.moved(op)
            case g.Mean():
                return self.means(op)
        return self.requantized(op, self._in_float(op))

    def pixels(self) -> str:
        return self.to_first(g.PIXELS)

    def outputs(self, logits: str, shape: tuple[int, ...]) -> list[ValueInfoProto]:
        self.out.output("logits", "Identity", logits)
        return [helper.make_tensor_value_info("logits", TensorProto.FLOAT, shape)]

    def onnx(self) -> bytes:
        """`pixels`, uint8 (1, H, W, 4) opaque RGBA or the like, to float `logits`."""
        self.stored[g.PIXELS] = self.pixels()
        for op in self.graph.ops:
            self.out.scope = op.name
            self.stored[op.name] = self.emit(op)
        last, given = self.graph.ops[-1].name, self.examples[g.PIXELS].movedim(1, -1).shape
        return self.out.finish(
            helper.make_tensor_value_info(g.PIXELS, TensorProto.UINT8, given),
            self.outputs(self.dequantized(last), self.shapes[last]),
        )
