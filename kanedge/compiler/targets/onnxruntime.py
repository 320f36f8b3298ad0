"""The target for onnxruntime, which keeps uint8 channels-last from end to end."""

from dataclasses import replace
from math import prod

import numpy as np
import torch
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
        if rows > g.LEVELS or self.shapes[op.name][2:-1] != (1,):
            # Gather would call memcpy for every byte, and take five times as long.
            flat, indices = self.flat_table(op, table)
            indices = node("Reshape", indices, np.array([-1]))
            _, width, *sides = self.shapes[op.name]
            found = node("GatherElements", flat, indices)
            return self.to_first(node("Reshape", found, np.array([1, *sides, width])))
        # For an input of one row, starting a node costs more than running it.
        levels = self.to_last(self.stored[op.inputs[0]])
        if columns > 1:
            levels = node("Concat", *[levels] * columns, axis=3)
        table = table.permute(1, 2, 0).reshape(1, 1, g.LEVELS, -1)
        indices = node("Cast", levels, to=TensorProto.INT32)
        return self.to_first(node("GatherElements", table, indices, axis=2))

    def _activation_table(self, op: g.Activation, before: g.QuantParams) -> str:
        assert op.quant is not None
        node, (_, channels, *sides) = self.out.node, self.shapes[op.name]
        table = op.quant.levels(op.curves(before.values())).byte().T.flatten()
        rows = node("Cast", self.to_last(self.stored[op.inputs[0]]), to=TensorProto.INT32)
        if op.channels > 1:
            rows = node("Add", rows, g.LEVELS * torch.arange(channels, dtype=torch.int32))
        found = node("GatherElements", table, node("Reshape", rows, np.array([-1])))
        return self.to_first(node("Reshape", found, np.array([1, *sides, channels])))

    def emit(self, op: g.Op) -> str:
        before = self.graph.quant_of(op.inputs[0])
        if isinstance(op, g.Activation) and op.quant and before:
            return self._activation_table(op, before)
        return super().emit(op)

    def _slices(self, op: g.Conv, quant: g.QuantParams) -> str:
        """(D, H, W, k * C): for each slice of the output, the k that its kernel reads."""
        node, (_, channels, _, *sides) = self.out.node, self.shapes[op.inputs[0]]
        depth, reach = self.shapes[op.name][2], op.weight.shape[2]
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
        node, (_, outputs, *sides) = self.out.node, self.shapes[op.name]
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

    def moved(self, op: g.Move) -> str:
        value, shape = self.stored[op.inputs[0]], self.shapes[op.name]
        match op, op.quant:
            case g.Resize(mode="nearest") as resize, g.QuantParams():
                return self.to_first(self.repeated(resize))
            case g.Resize() as resize, g.QuantParams() as quant:
                return self.doubled(resize, quant) if self.doubles(resize) else super().moved(op)
            case g.Shuffle() as shuffle, g.QuantParams():
                return self.shuffled(shuffle, value)
            case g.Pick() as pick, g.QuantParams():
                return self.to_first(self.picked(pick, self.to_last(value), 1 + self.axes))
            case g.Pad() as pad, g.QuantParams(zero=zero):
                return self.padded(pad, value, np.uint8(zero))
            case g.Reshape(), g.QuantParams() if shape[1] == self.shapes[op.inputs[0]][1]:
                last = np.array([1, *shape[2:], shape[1]])
                return self.to_first(self.out.node("Reshape", self.to_last(value), last))
        return self.move(op, value)

    def means(self, op: g.Mean) -> str:
        """From exact integer sums, so that the map itself is never made float."""
        if not (quant := self.graph.quant_of(op.inputs[0])):
            return super().means(op)
        node, (_, channels, *sides) = self.out.node, self.shapes[op.inputs[0]]
        rows = node("Reshape", self.to_last(self.stored[op.inputs[0]]), np.array([-1, channels]))
        ones, zeros = np.ones((1, prod(sides)), np.uint8), (np.uint8(0), np.uint8(quant.zero))
        sums = node("Cast", node("MatMulInteger", ones, rows, *zeros), to=TensorProto.FLOAT)
        means = node("Mul", sums, np.float32(quant.scale / prod(sides)))
        return node("Reshape", means, np.array(self.shapes[op.name]))

    def _along_a_row(self, op: g.Op, gates: str, quant: g.QuantParams) -> str:
        """uint8 gates repeated, so that the integer product is not started afresh at each pixel."""
        node, (_, channels, *sides) = self.out.node, self.shapes[op.name]
        value = node("Reshape", gates, np.array([1, channels]))
        value = node("Tile", value, np.array([sides[-1], 1]))
        value = node("Reshape", value, np.array([*[1] * self.axes, sides[-1], channels]))
        return node("DequantizeLinear", self.to_first(value), *self.parameters(quant))

    def gates(self, op: g.Excite) -> str:
        value = super().gates(op)
        if not op.quant:
            return value
        value = self.out.node("QuantizeLinear", value, *self.parameters(_GATES))
        return self._along_a_row(op, value, _GATES)

    def product(self, op: g.Mul) -> str:
        first, second = op.inputs
        if not (quant := self.graph.quant_of(second)) or self.shapes[second][2:].numel() > 1:
            return super().product(op)
        gates = self._along_a_row(op, self.stored[second], quant)
        return self.out.node("Mul", self.dequantized(first), gates)


class OnnxRuntimeTarget(Target):
    backend, emitter = "onnxruntime", OnnxRuntimeEmitter

    @property
    def name(self) -> str:
        return f"cpu-{self.precision}"  # Any CPU back end can run its file.

    @property
    def siblings(self) -> tuple[Target, ...]:
        return (OpenVinoTarget("int8"),) if self.precision == "int8" else ()
