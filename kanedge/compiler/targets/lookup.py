"""KAN layers as look-ups, for the back ends that run on a CPU."""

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
        x = node("Sub", node("Cast", levels, to=TensorProto.FLOAT), np.float32(op.input_quant.zero))
        x = node("Mul", x, op.unit * op.input_quant.scale)
        return node("Where", self.varies_little(x, op.layer.threshold), starts + g.LEVELS, starts)

    def flat_table(self, op: g.Basis, table: Tensor) -> tuple[Tensor, str]:
        """The table, and the int32 indices into it, (pixels, columns, C)."""
        node, last = self.out.node, self.to_last(self.stored[op.inputs[0]])
        levels = node("Reshape", last, np.array([-1, 1, len(op.unit)]))
        rows = node("Cast", levels, to=TensorProto.INT32)
        return table.permute(2, 0, 1).flatten(), node("Add", rows, self._first_rows(op, levels))

    def channels_first(self, op: g.Basis, columns: str) -> str:
        _, width, *size = self.examples[op.name].shape
        return self.to_first(self.out.node("Reshape", columns, np.array([1, *size, width])))

    def look_up(self, op: g.Basis, table: Tensor) -> str:
        raise NotImplementedError

    def basis(self, op: g.Basis) -> str:
        return super().basis(op) if op.table is None else self.look_up(op, op.table)
