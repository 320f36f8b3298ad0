"""The lowering for onnxruntime, which keeps uint8 channels-last from end to end."""

from dataclasses import replace
from functools import reduce
from math import prod

import numpy as np
from onnx import TensorProto
from torch import Tensor

from kanedge.compiler import graph as g
from kanedge.compiler.targets.lookup import TableEmitter

_GATES = g.Grid.over(0, 1)


class OnnxRuntimeEmitter(TableEmitter):
    def look_up(self, table: Tensor, places: str, op: g.Basis) -> str:
        # Gather would call memcpy for every byte, and take five times as long.
        flat = self.out.node("Reshape", places, np.array([-1]))
        return self.channels_first(op, self.out.node("GatherElements", table, flat))

    def emit(self, op: g.Op) -> str:
        if not isinstance(op, g.Basis) or op.table is None or op.table.shape[1] > g.LEVELS:
            return super().emit(op)
        if self.examples[op.name].shape[2:-1] != (1,):
            return super().emit(op)
        # For one row, as a signal is, starting a node costs more than running it.
        node, levels = self.out.node, self.to_last(self.stored[op.inputs[0]])
        if (columns := op.table.shape[2]) > 1:
            levels = node("Concat", *[levels] * columns, axis=3)
        table = op.table.permute(1, 2, 0).reshape(1, 1, g.LEVELS, -1)
        rows = node("Cast", levels, to=TensorProto.INT32)
        return self.to_first(node("GatherElements", table, rows, axis=2))

    def _slices(self, op: g.Conv, grid: g.Grid) -> str:
        """(D, H, W, k * C): for each slice of the output, the k that its kernel reads."""
        node, (_, channels, _, *sides) = self.out.node, self.examples[op.inputs[0]].shape
        depth, reach = self.examples[op.name].shape[2], op.weight.shape[2]
        value = self.to_last(self.stored[op.inputs[0]])
        value = node("Reshape", value, np.array([-1, prod(sides) * channels]))
        value = node("Pad", value, np.array([op.padding[0], 0] * 2), np.uint8(grid.zero))
        read = np.add.outer(op.stride[0] * np.arange(depth), op.dilation[0] * np.arange(reach))
        value = node("Reshape", node("Gather", value, read), np.array([depth, reach, -1, channels]))
        value = node("Transpose", value, perm=[0, 2, 1, 3])
        return node("Reshape", value, np.array([depth, *sides, reach * channels]))

    def conv(self, op: g.Conv) -> str:
        """A 3D one as a batch of 2D ones. Its own spends longer finding its inputs than on them."""
        grid = self.graph.grid_of(op.inputs[0])
        if op.axes == 2 or op.step is None or op.groups > 1 or op.pointwise or not grid:
            return super().conv(op)
        node, (_, outputs, *sides) = self.out.node, self.examples[op.name].shape
        flat = replace(
            op,
            weight=op.weight.transpose(1, 2).flatten(1, 2),
            stride=op.stride[1:],
            padding=op.padding[1:],
            dilation=op.dilation[1:],
        )
        value = node("Transpose", self._slices(op, grid), perm=[0, 3, 1, 2])
        value = self.convolved(flat, node("DequantizeLinear", value, *self.parameters(grid)))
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

    def _doubled(self, op: g.Resize, grid: g.Grid) -> str:
        """Linear doubling as repeated pixels under a 1-2-1 blur, which is exactly that.

        onnxruntime's own uint8 Resize is slower, and rounds down, which biases severity.
        """
        node, channels = self.out.node, self.examples[op.name].shape[1]
        blur = reduce(np.multiply.outer, [[1, 2, 1]] * self.axes, np.ones((channels, 1)))
        value = node("DequantizeLinear", self._repeated(op, 1), *self.parameters(grid))
        step = np.float32(4**-self.axes)
        weight = node("DequantizeLinear", blur.astype(np.int8), step, np.int8(0))
        value = node("Conv", value, weight, kernel_shape=blur.shape[2:], group=channels)
        return self.result(op, value)

    def moved(self, op: g.Move) -> str:
        if op.grid and isinstance(op, g.Resize):
            if op.mode == "nearest":
                return self._repeated(op)
            twice = tuple(2 * side for side in self.examples[op.inputs[0]].shape[2:])
            if op.sides == twice and not op.align_corners:
                return self._doubled(op, op.grid)
            return self.result(op, self.move(op, self.real(op.inputs[0])))
        return self.move(op, self.stored[op.inputs[0]])

    def means(self, op: g.Mean) -> str:
        """From exact integer sums, so that the map itself is never made float."""
        if not (grid := self.graph.grid_of(op.inputs[0])):
            return super().means(op)
        node, (_, channels, *sides) = self.out.node, self.examples[op.inputs[0]].shape
        rows = node("Reshape", self.to_last(self.stored[op.inputs[0]]), np.array([-1, channels]))
        ones, zeros = np.ones((1, prod(sides)), np.uint8), (np.uint8(0), np.uint8(grid.zero))
        sums = node("Cast", node("MatMulInteger", ones, rows, *zeros), to=TensorProto.FLOAT)
        return node("Mul", sums, np.float32(grid.scale / prod(sides)))

    def gates(self, op: g.Excite) -> str:
        node, value = self.out.node, super().gates(op)
        if not op.grid:
            return value
        # Repeated along a row, so that the integer product is not started afresh at each pixel.
        _, channels, *sides = self.examples[op.name].shape
        value = node("QuantizeLinear", value, *self.parameters(_GATES))
        value = node("Reshape", value, np.array([1, channels]))
        value = node("Tile", value, np.array([sides[-1], 1]))
        value = node("Reshape", value, np.array([*[1] * self.axes, sides[-1], channels]))
        return node("DequantizeLinear", self.to_first(value), *self.parameters(_GATES))
