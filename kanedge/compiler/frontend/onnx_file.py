"""Reading an ONNX file as a program. A node with no translation is kept, and runs as it is."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import torch
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper
from torch import Tensor

from kanedge.arrays import Size
from kanedge.compiler.frontend.onnx_nodes import translated
from kanedge.compiler.frontend.program import Node, Program, aten, blank, call, start
from kanedge.compiler.targets.onnx_writer import OnnxModule, with_valid_transposes
from kanedge.errors import InputError
from kanedge.runtime.backends.onnxruntime import session

_STANDARD = ("", "ai.onnx")
_SIDES = (256, 256)


class _Runnable(OnnxModule):
    def __init__(self, model: onnx.ModelProto, kind: str = "") -> None:
        super().__init__()
        self.onnx, self.kind = model, kind

    @cached_property
    def _session(self) -> Any:
        return session(self.onnx.SerializeToString(), torch.get_num_threads())

    def forward(self, *x: Tensor) -> Tensor:
        pairs = zip(self._session.get_inputs(), x, strict=True)
        feed = {given.name: value.detach().contiguous().numpy() for given, value in pairs}
        return torch.from_numpy(np.array(self._session.run(None, feed)[0]))


def _described(name: str, like: Tensor) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(torch.empty(0, dtype=like.dtype).numpy().dtype)
    return helper.make_tensor_value_info(name, kind, like.shape)


def _reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and those of the graphs inside it."""
    inner = (part for attribute in node.attribute for part in attribute.g.node)
    return [*node.input, *(name for part in inner for name in _reads(part))]


def _reserve_names(graph: onnx.GraphProto) -> None:
    """Parts call their inputs input0, input1 and so on."""

    def changed(name: str) -> str:
        return f"{name} of the file" if re.fullmatch(r"input\d+", name) else name

    for item in (*graph.input, *graph.output, *graph.initializer):
        item.name = changed(item.name)
    for node in graph.node:
        node.input[:], node.output[:] = [*map(changed, node.input)], [*map(changed, node.output)]
        for attribute in node.attribute:
            _reserve_names(attribute.g)


class OnnxFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self.model = onnx.inliner.inline_local_functions(with_valid_transposes(onnx.load(path)))
        except (DecodeError, OSError, ValueError, onnx.checker.ValidationError) as error:
            raise InputError(f"{path} is damaged, or not an ONNX file: {error}") from None
        graph = self.model.graph
        _reserve_names(graph)
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [given for given in graph.input if given.name not in weights]
        if len(inputs) != 1:
            raise InputError(f"{path} must take one input, the image, and takes {len(inputs)}")
        self._input, self._opset = inputs[0], self._checked_opset()
        kind = self._input.type.tensor_type
        self._dims = [dim.dim_value or None for dim in kind.shape.dim]
        self.channels_last = self._dims[-1:] == [3] and self._dims[1:2] != [3]
        fits = len(self._dims) == 4 and (self.channels_last or self._dims[1] in (3, None))
        if not fits or self._dims[0] not in (1, None) or kind.elem_type != onnx.TensorProto.FLOAT:
            raise InputError(
                f"{path} must take float32 RGB, (1, 3, H, W) or (1, H, W, 3), and takes "
                f"{helper.printable_type(self._input.type)}. Export it again that way."
            )

    def _checked_opset(self) -> int:
        for node in self.model.graph.node:
            if node.domain not in _STANDARD:
                raise InputError(
                    f"{self._path} is not standard ONNX: {node.op_type} is from {node.domain}. "
                    "Give the file as it was before a runtime optimised it."
                )
        return max((o.version for o in self.model.opset_import if o.domain in _STANDARD), default=0)

    def size(self, wanted: Size | None) -> Size:
        """Width and height: those that the file fixes, or else those wanted."""
        height, width = self._dims[1:3] if self.channels_last else self._dims[2:]
        size = width or (wanted or _SIDES)[0], height or (wanted or _SIDES)[1]
        if wanted and tuple(wanted) != size:
            raise InputError(f"{self._path} takes only {size[0]}x{size[1]}. Leave --size out.")
        return size

    def _part(self, graph: onnx.GraphProto, kind: str = "") -> _Runnable:
        opsets = [helper.make_opsetid("", self._opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=self.model.ir_version)
        model.ir_version = max(model.ir_version, 4)  # Before that, weights had to be inputs.
        return _Runnable(model, kind)

    def _as_it_is(
        self, node: onnx.NodeProto, output: str, values: dict[str, Any], layer: str
    ) -> Any:
        names = [name for name in dict.fromkeys(_reads(node)) if name in values]
        live = [name for name in names if isinstance(values[name], Node)]
        graph = helper.make_graph(
            [*(helper.make_node("Identity", [f"input{i}"], [n]) for i, n in enumerate(live)), node],
            "part",
            [_described(f"input{i}", values[name].like) for i, name in enumerate(live)],
            [onnx.ValueInfoProto(name=output)],
            [numpy_helper.from_array(values[n].numpy(), n) for n in names if n not in live],
        )
        return call(self._part(graph, node.op_type), *map(values.get, live), layer=layer)

    def _outputs(self, node: onnx.NodeProto, values: dict[str, Any]) -> Sequence[Any]:
        layer = ".".join(node.name.strip("/").split("/")[:-1]) or node.name or node.output[0]
        found = translated(node, [values.get(name) for name in node.input], layer, self._opset)
        if found is None:
            return [name and self._as_it_is(node, name, values, layer) for name in node.output]
        return found if isinstance(found, list) else [found]

    def _up_to(self, name: str, first: Node) -> _Runnable:
        """The file's own nodes on onnxruntime."""
        order = [0, 2, 3, 1] if self.channels_last else [0, 1, 2, 3]
        entry = helper.make_node("Transpose", ["input0"], [self._input.name], perm=order)
        ends = [_described("input0", first.like)], [onnx.ValueInfoProto(name=name)]
        graph = self.model.graph
        part = self._part(helper.make_graph([entry, *graph.node], "part", *ends, graph.initializer))
        try:
            part(blank(first.like))
        except Exception as error:  # Its errors share no narrower base.
            raise InputError(f"onnxruntime cannot run {self._path}: {error}") from None
        return part

    @torch.no_grad()
    def program(self, shape: Sequence[int]) -> Program:
        graph, first = self.model.graph, start(shape)
        values: dict[str, Any] = {
            t.name: torch.from_numpy(numpy_helper.to_array(t).copy()) for t in graph.initializer
        }
        moved = call(aten.permute.default, first, [0, 2, 3, 1])
        values[self._input.name] = moved if self.channels_last else first
        for node in graph.node:
            try:
                values |= zip(node.output, self._outputs(node, values), strict=False)
            except Exception as error:  # onnxruntime's errors share no narrower base.
                raise InputError(
                    f"{self._path}: {node.op_type} {node.name} fails on an input of "
                    f"{shape[3]}x{shape[2]}: {str(error).splitlines()[0]}"
                ) from None
            values.pop("", None)
        names = {value: name for name, value in values.items() if isinstance(value, Node)}
        outputs = {repr(o.name): values[o.name] for o in graph.output if values[o.name] in names}
        return Program(first, outputs, lambda node: self._up_to(names[node], first))
