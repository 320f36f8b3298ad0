"""What the back ends that run on a CPU share: look-ups, and upsampling in integers."""

from functools import reduce

import numpy as np
from onnx import TensorProto
from torch import Tensor

from kanedge.compiler import graph as g
from kanedge.compiler.targets.emitter import Emitter
from kanedge.layers import CoarseToFineKAN


class TableEmitter(Emitter):
    def _first_rows(self, op: g.Basis, levels: str) -> str:
        """int32 (columns, C): where each column starts in the flat table."""
        assert op.table is not None and op.input_quant is not None
        node, (channels, rows, columns) = self.out.node, op.table.shape
        starts = np.arange(columns * channels, dtype=np.int32).reshape(columns, channels) * rows
        if not isinstance(op.layer, CoarseToFineKAN):
            return self.out.constant(starts)
        zeros = np.full(channels, op.input_quant.zero, np.uint8)
        x = node("DequantizeLinear", levels, op.unit * op.input_quant.scale, zeros, axis=2)
        return node("Where", self.varies_little(x, op.layer.threshold), starts + g.LEVELS, starts)

    def flat_table(self, op: g.Basis, table: Tensor) -> tuple[Tensor, str]:
        """The table, and the int32 indices into it, (pixels, columns, C)."""
        node, last = self.out.node, self.to_last(self.stored[op.inputs[0]])
        levels = node("Reshape", last, np.array([-1, 1, len(op.unit)]))
        rows = node("Cast", levels, to=TensorProto.INT32)
        return table.permute(2, 0, 1).flatten(), node("Add", rows, self._first_rows(op, levels))

    def repeated(self, op: g.Resize, rim: int = 0) -> str:
        """Nearest neighbours, channels last, with `rim` more all round. Gather copies pixels."""
        value = self.to_last(self.stored[op.inputs[0]])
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
