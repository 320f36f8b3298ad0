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
        assert op.table is not None and op.input_grid is not None
        node, (channels, rows, columns) = self.out.node, op.table.shape
        starts = np.arange(columns * channels, dtype=np.int32).reshape(columns, channels) * rows
        if not isinstance(op.layer, CoarseToFineKAN):
            return self.out.constant(starts)
        x = node("Sub", node("Cast", levels, to=TensorProto.FLOAT), np.float32(op.input_grid.zero))
        x = node("Mul", x, op.unit * op.input_grid.scale)
        return node("Where", self.varies_little(x, op.layer.threshold), starts + g.LEVELS, starts)

    def look_up(self, table: Tensor, places: str, op: g.Basis) -> str:
        """From the flat table and int32 (pixels, columns, C), to the operation's output."""
        raise NotImplementedError

    def channels_first(self, op: g.Basis, columns: str) -> str:
        _, width, *size = self.examples[op.name].shape
        last = self.out.node("Reshape", columns, np.array([1, *size, width]))
        return self.to_first(last)

    def emit(self, op: g.Op) -> str:
        if not isinstance(op, g.Basis) or op.table is None:
            return super().emit(op)
        node, last = self.out.node, self.to_last(self.stored[op.inputs[0]])
        levels = node("Reshape", last, np.array([-1, 1, len(op.unit)]))
        places = node(
            "Add", node("Cast", levels, to=TensorProto.INT32), self._first_rows(op, levels)
        )
        return self.look_up(op.table.permute(2, 0, 1).flatten(), places, op)
