"""The same integer graph, written as OpenVINO likes it."""

from dataclasses import replace

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional as F

from kanedge.compiler import graph as g
from kanedge.compiler.targets.base import Target
from kanedge.compiler.targets.lookup import TableEmitter

_PACKED = 3  # A float32 holds this many bytes exactly.


def _packs(columns: int) -> int:
    return -(-columns // _PACKED)


def _in_even_packs(graph: g.Graph) -> g.Graph:
    """With unused columns added to any table whose packs would otherwise differ in size."""
    changed: list[g.Op] = []
    for op in graph.ops:
        if isinstance(op, g.Basis) and op.table is not None:
            (channels, _, columns), mixing = op.table.shape, graph.mixing(op)
            spare = -columns % _packs(columns)
            weight = F.pad(mixing.weight, (*[0, 0] * mixing.axes, 0, spare * channels))
            table = F.pad(op.table, (0, spare))
            changed += [replace(op, table=table), replace(mixing, weight=weight)]
    return graph.swapped(changed)


class OpenVinoEmitter(TableEmitter):
    def __init__(self, graph: g.Graph) -> None:
        graph = _in_even_packs(graph)
        # It computes an activation inside the kernel before it, where nothing need be rounded.
        fused = [op for op in graph.ops if graph.feeds_activation(op)]
        super().__init__(graph.swapped([replace(op, quant=None) for op in fused]))
        self._last: dict[str, str] = {}
        """uint8 tensors that are at hand with their channels last."""
        self._copied: dict[str, str] = {}
        """Dequantized tensors whose values were only copied, so need no rounding again."""

    def _held_last(self, name: str, levels: str) -> str:
        self._last[name] = levels
        return self.to_first(levels)

    def pixels(self) -> str:
        return self._held_last(g.PIXELS, g.PIXELS)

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

    def rows(self, name: str) -> str:
        """Only in this form does OpenVINO always see that the channels are last already.

        A tensor that is in float stays so.
        """
        node, channels = self.out.node, self.shapes[name][1]
        if not (last := self._last.get(name)):
            planes = node("Reshape", self.stored[name], np.array([1, channels, -1]))
            last = node("Transpose", planes, perm=[0, 2, 1])
        return node("Reshape", last, np.array([-1, channels]))

    def _as_map(self, op: g.Op, rows: str) -> str:
        _, channels, *sides = self.shapes[op.name]
        return self.out.node("Reshape", rows, np.array([1, *sides, channels]))

    def look_up(self, op: g.Basis, table: Tensor) -> str:
        """A look-up costs far more than arithmetic, so each fetches several columns as a number."""
        node, (channels, _, columns) = self.out.node, table.shape
        if columns == 1:
            found = node("Gather", *self.flat_table(op, table))
            return self._held_last(op.name, self._as_map(op, found))
        places = float(g.LEVELS) ** torch.arange(columns // _packs(columns))
        packed = table.float().unflatten(2, (-1, len(places))) @ places
        found = node("Gather", *self.flat_table(op, packed))
        found = node("Reshape", found, np.array([-1, 1, 1, channels]))
        own, higher = (
            node("Floor", node("Mul", found, 1 / (unit * places[:, None])))
            for unit in (1, g.LEVELS)
        )
        digits = node("Sub", own, node("Mul", higher, np.float32(g.LEVELS)))
        levels = node("Cast", digits, to=TensorProto.UINT8)
        return self._held_last(op.name, self._as_map(op, levels))

    def emit(self, op: g.Op) -> str:
        if not isinstance(op, g.Norm):
            return super().emit(op)
        # Given a whole map, it would reorder the tensor a value at a time.
        node, rows = self.out.node, self.rows(op.inputs[0])
        if before := self.graph.quant_of(op.inputs[0]):
            rows = node("DequantizeLinear", rows, *self.parameters(before))
        rows = node("LayerNormalization", rows, op.weight, op.bias, epsilon=op.eps)
        last = self.requantized(op, self._as_map(op, rows))
        return self._held_last(op.name, last) if op.quant else self.to_first(last)

    def padded_input(self, op: g.Resize, quant: g.QuantParams) -> str:
        value = self.out.node("DequantizeLinear", self.repeated(op, 1), *self.parameters(quant))
        return self.to_first(value)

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
