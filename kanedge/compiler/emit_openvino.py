"""The same integer graph, written as OpenVINO likes it.

OpenVINO finds integer layers only behind a QuantizeLinear, looks tables up fastest in float,
and has a quick Resize of its own.
"""

from onnx import TensorProto

from kanedge.compiler import graph as g
from kanedge.compiler.emit import Emitter


class OpenVinoEmitter(Emitter):
    def table(self, op: g.Basis) -> str:
        assert op.table is not None
        node, levels = self.out.node, self.levels(op)
        places = node(
            "Add", node("Cast", levels, to=TensorProto.INT32), self.first_rows(op, levels)
        )
        table = node(
            "DequantizeLinear", op.table.permute(2, 0, 1).flatten(), *self.parameters(g.TABLE_GRID)
        )
        return self.result(op, self.channels_first(op, node("Gather", table, places)))

    def gates(self, op: g.Excite) -> str:
        return self.float_gates(op)

    def moved(self, op: g.Move) -> str:
        return self.result(op, self.move(op, self.real(op.inputs[0])))
