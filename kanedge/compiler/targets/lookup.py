"""What the back ends that run on a CPU share: look-ups, and upsampling in integers."""

from functools import reduce

import numpy as np
from onnx import TensorProto
from torch import Tensor

from kanedge.compiler import graph as g
from kanedge.compiler.targets.emitter import Emitter
from kanedge.compiler.targets.folded_sam import folded
from kanedge.layers import CoarseToFineKAN


class TableEmitter(Emitter):
    def rows(self, name: str) -> str:
        """A quantized tensor's levels, as uint8 (pixels, C)."""
        last = self.to_last(self.stored[name])
        return self.out.node("Reshape", last, np.array([-1, self.shapes[name][1]]))

    def _starts(self, op: g.Basis, rows: str, columns: int) -> str:
        """int32 (columns, C): where each column starts in the flat table."""
        assert op.table is not None and op.input_quant is not None
        node, (channels, length, _) = self.out.node, op.table.shape
        starts = np.arange(columns * channels, dtype=np.int32).reshape(columns, channels) * length
        if not isinstance(op.layer, CoarseToFineKAN):
            return self.out.constant(starts)
        zeros = np.full(channels, op.input_quant.zero, np.uint8)
        x = node("DequantizeLinear", rows, op.unit * op.input_quant.scale, zeros, axis=1)
        return node("Where", self.varies_little(x, op.layer.threshold), starts + g.LEVELS, starts)

    def flat_table(self, op: g.Basis, table: Tensor) -> tuple[Tensor, str]:
        """The table, and the int32 indices into it, (pixels, 1, columns, C).

        Without the axis of one, OpenVINO takes the columns for channels, and puts them last.
        """
        node, rows = self.out.node, self.rows(op.inputs[0])
        levels = node("Reshape", rows, np.array([-1, 1, 1, len(op.unit)]))
        levels = node("Cast", levels, to=TensorProto.INT32)
        indices = node("Add", levels, self._starts(op, rows, table.shape[2]))
        return table.permute(2, 0, 1).flatten(), indices

    def repeated(self, op: g.Resize, rim: int = 0) -> str:
        """Nearest neighbours, channels last, with `rim` more all round. Gather copies pixels."""
        _, channels, *sides = self.shapes[op.inputs[0]]
        value = self.out.node("Reshape", self.rows(op.inputs[0]), np.array([1, *sides, channels]))
        for axis in range(self.axes, 0, -1):
            old, new = self.shapes[op.inputs[0]][1 + axis], op.sides[axis - 1]
            repeats = (np.arange(-rim, new + rim) * old // new).clip(0, old - 1)
            value = self.out.node("Gather", value, repeats, axis=axis)
        return value

    def doubles(self, op: g.Resize) -> bool:
        twice = tuple(2 * side for side in self.shapes[op.inputs[0]][2:])
        return op.sides == twice and op.mode != "nearest" and not op.align_corners

    def padded_input(self, op: g.Resize, quant: g.QuantParams) -> str:
        value = self.to_first(self.repeated(op, 1))
        return self.out.node("DequantizeLinear", value, *self.parameters(quant))

    def doubled(self, op: g.Resize, quant: g.QuantParams) -> str:
        """Linear doubling as repeated pixels under a 1-2-1 blur, which is exactly that.

        onnxruntime's own uint8 Resize is slower, and rounds down, which biases severity.
        """
        node, channels = self.out.node, self.shapes[op.name][1]
        blur = reduce(np.multiply.outer, [[1, 2, 1]] * self.axes, np.ones((channels, 1)))
        step, value = np.float32(4**-self.axes), self.padded_input(op, quant)
        weight = node("DequantizeLinear", blur.astype(np.int8), step, np.int8(0))
        value = node("Conv", value, weight, kernel_shape=blur.shape[2:], group=channels)
        return self.requantized(op, value)

    def look_up(self, op: g.Basis, table: Tensor) -> str:
        raise NotImplementedError

    def basis(self, op: g.Basis) -> str:
        return super().basis(op) if op.table is None else self.look_up(op, op.table)

    def emit(self, op: g.Op) -> str:
        shape = self.shapes[op.inputs[0]]
        if isinstance(op, g.FloatFallback) and (quick := folded(op.module, shape)):
            return self.requantized(op, self.through_torch(op, op.module, quick, "folded"))
        return super().emit(op)
