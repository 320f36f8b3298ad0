"""The same integer graph, written as OpenVINO likes it.

OpenVINO finds integer layers only behind a QuantizeLinear, and looks tables up fastest in float.
"""

from torch import Tensor

from kanedge.compiler import graph as g
from kanedge.compiler.targets.lookup import TableEmitter


class OpenVinoEmitter(TableEmitter):
    def look_up(self, table: Tensor, places: str, op: g.Basis) -> str:
        values = self.out.node("DequantizeLinear", table, *self.parameters(g.TABLE_GRID))
        return self.result(op, self.channels_first(op, self.out.node("Gather", values, places)))
