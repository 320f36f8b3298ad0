"""Building an ONNX graph node by node."""

import io
import warnings
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper, version_converter
from torch import Tensor, nn

from kanedge.arrays import Array

OPSET = 17
_IR_VERSION = 8


class OnnxModule(nn.Module):
    """A part of a network that exists only as ONNX. Every graph holds it as it is."""

    onnx: onnx.ModelProto


def with_valid_transposes(model: onnx.ModelProto) -> onnx.ModelProto:
    """torch writes `movedim(-1, ...)` with the -1 left in, which no runtime accepts."""
    for order in (a for node in model.graph.node for a in node.attribute if a.name == "perm"):
        order.ints[:] = [axis % len(order.ints) for axis in order.ints]
    return model


def torch_to_onnx(module: nn.Module, inputs: tuple[Tensor, ...]) -> onnx.ModelProto:
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # Shapes are fixed, which is all the tracer warns of.
        torch.onnx.export(
            module.eval(),
            inputs,
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[f"input{index}" for index in range(len(inputs))],
        )
    return with_valid_transposes(onnx.load_from_string(file.getvalue()))


class OnnxWriter:
    def __init__(self, opset: int = OPSET) -> None:
        self._opset = opset
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._numbers = count()
        self._shared: dict[tuple[type, bytes], str] = {}
        self.scope = "input"
        """Starts each new name, so that a profile shows which layer a node is from."""

    def _name(self, kind: str) -> str:
        return f"{self.scope}/{kind}_{next(self._numbers)}"

    def constant(self, value: Tensor | Array | np.generic) -> str:
        array = value.detach().numpy() if isinstance(value, Tensor) else np.asarray(value)
        self._constants.append(numpy_helper.from_array(array, self._name("constant")))
        return self._constants[-1].name

    def shared(self, value: np.generic) -> str:
        """A number that is stored once, however many nodes read it."""
        key = type(value), value.tobytes()
        if key not in self._shared:
            self._shared[key] = self.constant(value)
        return self._shared[key]

    def node(self, kind: str, *inputs: str | Tensor | Array | np.generic, **attributes: Any) -> str:
        """Add a node, and give its output's name. An input that is not a name is a constant."""
        if kind.startswith("Reduce") and "axes" in attributes and self._opset >= 18:
            inputs = (*inputs, np.array(attributes.pop("axes")))
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        name = self._name(kind)
        self._nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def part(self, model: onnx.ModelProto, inputs: list[str]) -> str:
        """Add another model's nodes. Its inputs are called input0, input1 and so on."""
        prefix = self._name("torch") + "/"
        if model.opset_import[0].version != self._opset:
            model = version_converter.convert_version(model, self._opset)
        part = onnx.compose.add_prefix(model, prefix).graph
        for index, name in enumerate(inputs):
            self._nodes.append(helper.make_node("Identity", [name], [f"{prefix}input{index}"]))
        self._nodes += part.node
        self._constants += part.initializer
        return str(part.output[0].name)

    def either(self, condition: str, yes: Callable[[], str], no: Callable[[], str]) -> str:
        """Run only the nodes that `yes` adds, or only those that `no` adds. Both give floats."""
        branches = {}
        for name, add_nodes in (("then_branch", yes), ("else_branch", no)):
            outer, self._nodes = self._nodes, []
            output = helper.make_tensor_value_info(add_nodes(), onnx.TensorProto.FLOAT, None)
            branches[name] = helper.make_graph(self._nodes, name, [], [output])
            self._nodes = outer
        return self.node("If", condition, **branches)

    def output(self, name: str, kind: str, value: str, **attributes: Any) -> None:
        """Add the node that gives one of the graph's outputs."""
        self._nodes.append(helper.make_node(kind, [value], [name], **attributes))

    def finish(self, given: onnx.ValueInfoProto, outputs: list[onnx.ValueInfoProto]) -> bytes:
        needed = {output.name for output in outputs}
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                inner = [part for attribute in node.attribute for part in attribute.g.node]
                needed.update(name for part in (node, *inner) for name in part.input)
        nodes = [node for node in self._nodes if needed.intersection(node.output)]
        constants = [constant for constant in self._constants if constant.name in needed]
        model = helper.make_model(
            helper.make_graph(nodes, "kanedge", [given], outputs, constants),
            opset_imports=[helper.make_opsetid("", self._opset)],
            ir_version=_IR_VERSION if self._opset == OPSET else _IR_VERSION + 2,
            producer_name="kanedge",
        )
        return bytes(model.SerializeToString())
