"""The target for onnxruntime, which keeps uint8 channels-last from end to end."""

from dataclasses import replace
from functools import reduce
from math import prod

import numpy as np
from onnx import TensorProto
from torch import Tensor

from kanedge.compiler import graph as g
from kanedge.compiler.targets.base import Target
from kanedge.compiler.targets.lookup import TableEmitter
from kanedge.compiler.targets.openvino import OpenVinoTarget

_GATES = g.QuantParams.over(0, 1)


class OnnxRuntimeEmitter(TableEmitter):
    def look_up(self, op: g.Basis, table: Tensor) -> str:
        node, (_, rows, columns) = self.out.node, table.shape
        if rows > g.LEVELS or self.examples[op.name].shape[2:-1] != (1,):
            # Gather would call memcpy for every byte, and take five times as long.
            flat, indices = self.flat_table(op, table)
            indices = node("Reshape", indices, np.array([-1]))
            return self.channels_first(op, node("GatherElements", flat, indices))
        # For an input of one row, starting a node costs more than running it.
        levels = self.to_last(self.stored[op.inputs[0]])
        if columns > 1:
            levels = node("Concat", *[levels] * columns, axis=3)
        table = table.permute(1, 2, 0).reshape(1, 1, g.LEVELS, -1)
        indices = node("Cast", levels, to=TensorProto.INT32)
        return self.to_first(node("GatherElements", table, indices, axis=2))

    def _slices(self, op: g.Conv, quant: g.QuantParams) -> str:
        """(D, H, W, k * C): for each slice of the output, the k that its kernel reads."""
        node, (_, channels, _, *sides) = self.out.node, self.examples[op.inputs[0]].shape
        depth, reach = self.examples[op.name].shape[2], op.weight.shape[2]
        value = self.to_last(self.stored[op.inputs[0]])
        value = node("Reshape", value, np.array([-1, prod(sides) * channels]))
        value = node("Pad", value, np.array([op.padding[0], 0] * 2), np.uint8(quant.zero))
        read = np.add.outer(op.stride[0] * np.arange(depth), op.dilation[0] * np.arange(reach))
        value = node("Reshape", node("Gather", value, read), np.array([depth, reach, -1, channels]))
        value = node("Transpose", value, perm=[0, 2, 1, 3])
        return node("Reshape", value, np.array([depth, *sides, reach * channels]))

    def conv(self, op: g.Conv) -> str:
        """A 3D one as a batch of 2D ones. Its own spends longer finding its inputs than on them."""
        quant = self.graph.quant_of(op.inputs[0])
        if op.axes == 2 or op.step is None or op.groups > 1 or op.pointwise or not quant:
            return super().conv(op)
        node, (_, outputs, *sides) = self.out.node, self.examples[op.name].shape
        flat = replace(
            op,
            weight=op.weight.transpose(1, 2).flatten(1, 2),
            stride=op.stride[1:],
            padding=op.padding[1:],
            dilation=op.dilation[1:],
        )
        value = node("Transpose", self._slices(op, quant), perm=[0, 3, 1, 2])
        value = self.convolved(flat, node("DequantizeLinear", value, *self.parameters(quant)))
        value = node("Transpose", value, perm=[0, 2, 3, 1])
        return self.to_first(node("Reshape", value, np.array([1, *sides, outputs])))

    def _repeated(self, op: g.Resize, rim: int = 0) -> str:
        """Nearest neighbours, with `rim` more on each side. Gather copies whole pixels."""
        value = self.to_last(self.stored[op.inputs[0]])
        for axis in range(self.axes, 0, -1):
            old, new = self.examples[op.inputs[0]].shape[1 + axis], op.sides[axis - 1]
            repeats = (np.arange(-rim, new + rim) * old // new).clip(0, old - 1)
            value = self.out.node("Gather", value, repeats, axis=axis)
        return self.to_first(value)

    def _doubled(self, op: g.Resize, quant: g.QuantParams) -> str:
        """Linear doubling as repeated pixels under a 1-2-1 blur, which is exactly that.

        onnxruntime's own uint8 Resize is slower, and rounds down, which biases severity.
        """
        node, channels = self.out.node, self.examples[op.name].shape[1]
        blur = reduce(np.multiply.outer, [[1, 2, 1]] * self.axes, np.ones((channels, 1)))
        value = node("DequantizeLinear", self._repeated(op, 1), *self.parameters(quant))
        step = np.float32(4**-self.axes)
        weight = node("DequantizeLinear", blur.astype(np.int8), step, np.int8(0))
        value = node("Conv", value, weight, kernel_shape=blur.shape[2:], group=channels)
        return self.requantized(op, value)

    def moved(self, op: g.Move) -> str:
        if op.quant and isinstance(op, g.Resize):
            if op.mode == "nearest":
                return self._repeated(op)
            twice = tuple(2 * side for side in self.examples[op.inputs[0]].shape[2:])
            if op.sides == twice and not op.align_corners:
                return self._doubled(op, op.quant)
            return self.requantized(op, self.move(op, self.dequantized(op.inputs[0])))
        return self.move(op, self.stored[op.inputs[0]])

    def means(self, op: g.Mean) -> str:
        """From exact integer sums, so that the map itself is never made float."""
        if not (quant := self.graph.quant_of(op.inputs[0])):
            return super().means(op)
        node, (_, channels, *sides) = self.out.node, self.examples[op.inputs[0]].shape
        rows = node("Reshape", self.to_last(self.stored[op.inputs[0]]), np.array([-1, channels]))
        ones, zeros = np.ones((1, prod(sides)), np.uint8), (np.uint8(0), np.uint8(quant.zero))
        sums = node("Cast", node("MatMulInteger", ones, rows, *zeros), to=TensorProto.FLOAT)
        return node("Mul", sums, np.float32(quant.scale / prod(sides)))

    def gates(self, op: g.Excite) -> str:
        node, value = self.out.node, super().gates(op)
        if not op.quant:
            return value
        # Repeated along a row, so that the integer product is not started afresh at each pixel.
        _, channels, *sides = self.examples[op.name].shape
        value = node("QuantizeLinear", value, *self.parameters(_GATES))
        value = node("Reshape", value, np.array([1, channels]))
        value = node("Tile", value, np.array([sides[-1], 1]))
        value = node("Reshape", value, np.array([*[1] * self.axes, sides[-1], channels]))
        return node("DequantizeLinear", self.to_first(value), *self.parameters(_GATES))


class OnnxRuntimeTarget(Target):
    backend, emitter = "onnxruntime", OnnxRuntimeEmitter

    @property
    def name(self) -> str:
        return f"cpu-{self.precision}"  # Any CPU back end can run its file.

    @property
    def siblings(self) -> tuple[Target, ...]:
        return (OpenVinoTarget("int8"),) if self.precision == "int8" else ()
