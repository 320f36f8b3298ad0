"""The same integer graph, written as OpenVINO likes it.

OpenVINO finds integer layers only behind a QuantizeLinear, and looks tables up fastest in float.
"""

from dataclasses import replace

import numpy as np
from torch import Tensor

from kanedge.compiler import graph as g
from kanedge.compiler.targets.base import Target
from kanedge.compiler.targets.lookup import TableEmitter


class OpenVinoEmitter(TableEmitter):
    def __init__(self, graph: g.Graph) -> None:
        # It computes an activation inside the kernel before it, where nothing need be rounded.
        fused = [op for op in graph.ops if graph.feeds_activation(op)]
        super().__init__(graph.swapped([replace(op, quant=None) for op in fused]))
        self._last: dict[str, str] = {}
        """uint8 tensors that are at hand with their channels last."""
        self._copied: dict[str, str] = {}
        """Dequantized tensors whose values were only copied, so need no rounding again."""

    def _held_last(self, name: str, value: str, quant: g.QuantParams) -> str:
        self._last[name] = self.out.node("QuantizeLinear", value, *self.parameters(quant))
        return self.to_first(self._last[name])

    def pixels(self) -> str:
        value = self.out.node("DequantizeLinear", g.PIXELS, *self.parameters(g.PIXEL_QUANT))
        return self._held_last(g.PIXELS, value, g.PIXEL_QUANT)

    def dequantized(self, name: str, share: float = 1.0) -> str:
        """With the transposition last, OpenVINO sees that it need move nothing."""
        if name in self._copied and share == 1:
            return self._copied[name]
        if name not in self._last or not (quant := self.graph.quant_of(name)):
            return super().dequantized(name, share)
        value = self.out.node("DequantizeLinear", self._last[name], *self.parameters(quant, share))
        return self.to_first(value)

    def requantized(self, op: g.Op, value: str) -> str:
        copies = isinstance(op, g.Concat | g.Pick | g.MaxPool) or (
            isinstance(op, g.Resize) and op.mode == "nearest"
        )
        if copies and op.quant and all(self.graph.quant_of(n) == op.quant for n in op.inputs):
            self._copied[op.name] = value
        return super().requantized(op, value)

    def look_up(self, op: g.Basis, table: Tensor) -> str:
        node, (_, width, *sides) = self.out.node, self.shapes[op.name]
        flat, indices = self.flat_table(op, table)
        values = node("DequantizeLinear", flat, *self.parameters(g.TABLE_QUANT))
        columns = node("Reshape", node("Gather", values, indices), np.array([1, *sides, width]))
        return self._held_last(op.name, columns, g.TABLE_QUANT)

    def padded_input(self, op: g.Resize, quant: g.QuantParams) -> str:
        value = self.out.node(
            "QuantizeLinear", super().padded_input(op, quant), *self.parameters(quant)
        )
        return self.out.node("DequantizeLinear", value, *self.parameters(quant))

    def moved(self, op: g.Move) -> str:
        if isinstance(op, g.Resize) and op.quant and self.doubles(op):
            return self.doubled(op, op.quant)
        if not isinstance(op, g.Shuffle) or op.by_pixel or op is not self.graph.ops[-1]:
            return super().moved(op)
        # Quicker than its DepthToSpace, which first puts the channels first.
        node, (_, _, *sides) = self.out.node, self.shapes[op.inputs[0]]
        value = self.to_last(self.dequantized(op.inputs[0]))
        value = node("Reshape", value, np.array([*sides, -1, *op.factors]))
        paired = (at for axis in range(self.axes) for at in (axis, axis + self.axes + 1))
        value = node("Transpose", value, perm=[self.axes, *paired])
        return self.requantized(op, node("Reshape", value, np.array(self.shapes[op.name])))


class OpenVinoTarget(Target):
    backend, emitter = "openvino", OpenVinoEmitter
