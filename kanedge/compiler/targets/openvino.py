"""The same integer graph, written as OpenVINO likes it.

OpenVINO finds integer layers only behind a QuantizeLinear, and looks tables up fastest in float.
"""

from torch import Tensor

from kanedge.compiler import graph as g
from kanedge.compiler.targets.base import Target
from kanedge.compiler.targets.lookup import TableEmitter


class OpenVinoEmitter(TableEmitter):
    def look_up(self, op: g.Basis, table: Tensor) -> str:
        flat, indices = self.flat_table(op, table)
        values = self.out.node("DequantizeLinear", flat, *self.parameters(g.TABLE_QUANT))
        columns = self.out.node("Gather", values, indices)
        return self.requantized(op, self.channels_first(op, columns))


class OpenVinoTarget(Target):
    backend, emitter = "openvino", OpenVinoEmitter
