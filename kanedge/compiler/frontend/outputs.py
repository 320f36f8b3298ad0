"""Finding the class logits among whatever a user's network returns."""

import torch
from onnx import TensorProto, helper
from torch import Tensor, nn
from torch.nn import functional as F

from kanedge.compiler.frontend.program import Node, Program, aten, blank, call
from kanedge.compiler.frontend.tracker import ARRANGEMENTS
from kanedge.compiler.targets.onnx_writer import OPSET, OnnxModule, OnnxWriter, torch_to_onnx
from kanedge.errors import InputError
from kanedge.runtime.spec import Spec

_USUAL_KEYS = ("'out'", "logits", "'output'", "'seg")
_DECISIONS = {"argmax", "gt", "ge"}
_PROBABILITIES = {"sigmoid", "softmax", "_softmax", "log_softmax", "_log_softmax"}
_CASTS = {"to", "_to_copy", "squeeze", "unsqueeze", "reshape"}
_KEEP_RANGE = (
    "index",
    "upsample",
    "avg_pool",
    "max_pool",
    "clamp",
    "clip",
    "pad",
    "Resize",
    "Upsample",
)
_SLOPE = 8.0  # from a probability to something the size of a logit


class Logits(nn.Module):
    """A captured network as one that gives (1, classes, h, w), with the background first."""

    def __init__(self, program: Program, spec: Spec) -> None:
        super().__init__()
        node = _without_last_step(_chosen(program, spec))
        self.input, self.original = program.input, program.original(node)
        self.order = _planes_first(node, spec)
        self.lacks_planes = len(node.shape) == 3
        shaped = call(aten.unsqueeze.default, node, 1) if self.lacks_planes else node
        self.output: Node = call(aten.permute.default, shaped, self.order)
        planes, classes = self.output.shape[1], len(spec.classes)
        self.sigmoids = planes < classes
        """Whether each plane is a class on its own, against a background that has none."""
        weight, bias = torch.eye(classes)[:, -planes:], torch.zeros(classes)
        if self.sigmoids and _is_probability(node):
            weight, bias = _SLOPE * weight, -_SLOPE / 2 * weight.sum(1)
        self.weight = nn.Parameter(weight[..., None, None], requires_grad=False)
        self.bias = nn.Parameter(bias, requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        y = self.original(x)
        y = (y[:, None] if self.lacks_planes else y).permute(self.order)
        return F.conv2d(y, self.weight, self.bias) if self.sigmoids else y

    def plain_onnx(self) -> bytes:
        """As it would be exported without kanedge."""
        example = blank(self.input.like)
        if not isinstance(self.original, OnnxModule):
            return bytes(torch_to_onnx(self, (example,)).SerializeToString())
        out = OnnxWriter(max(OPSET, self.original.onnx.opset_import[0].version))
        y = out.part(self.original.onnx, ["input0"])
        y = out.node("Unsqueeze", y, torch.tensor([1])) if self.lacks_planes else y
        y = out.node("Transpose", y, perm=self.order)
        y = out.node("Conv", y, self.weight, self.bias) if self.sigmoids else y
        given, made = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape)
            for name, x in (("input0", example), (y, self(example)))
        )
        return out.finish(given, [made])


def _planes_first(node: Node, spec: Spec) -> list[int]:
    """The order of axes that makes it (1, planes, h, w). Empty if it cannot be logits."""
    shape, fits = node.shape, (len(spec.classes), len(spec.classes) - 1)
    shape = shape if len(shape) == 4 else torch.Size([*shape[:1], 1, *shape[1:]])
    if len(shape) != 4 or shape[0] != 1 or not node.like.is_floating_point():
        return []
    ratio = spec.size[0] / spec.size[1]
    for order in ([0, 1, 2, 3], [0, 3, 1, 2]):
        _, planes, height, width = (shape[axis] for axis in order)
        if planes in fits and min(height, width) > 1 and 0.5 < width / height / ratio < 2:
            return order
    return []


def _without_last_step(node: Node) -> Node:
    """A mask or probabilities say no more than the logits that they were made from."""
    inner = node
    while inner.kind in _CASTS and not inner.like.is_floating_point():
        inner = inner.inputs[0]
    if inner.kind in _DECISIONS and len(inner.inputs) == 1:
        before = inner.inputs[0]
        if inner.kind == "argmax" or inner.args[1] == (0.5 if _is_probability(before) else 0):
            node = before
    return node.inputs[0] if node.kind in _PROBABILITIES else node


def _is_probability(node: Node) -> bool:
    while node.kind in ARRANGEMENTS | _CASTS or node.kind.startswith(_KEEP_RANGE):
        node = node.inputs[0]
    return node.kind == "sigmoid"


def _chosen(program: Program, spec: Spec) -> Node:
    """The output with a usual key, or else the first of the largest."""
    outputs = program.outputs
    fitting = {k: n for k, n in outputs.items() if _planes_first(_without_last_step(n), spec)}
    if not fitting:
        count, shapes = len(spec.classes), (str(tuple(node.shape)) for node in outputs.values())
        raise InputError(
            f"the network must return logits, (1, {count}, H, W) for the classes "
            f"{', '.join(spec.classes)}, or (1, {count - 1}, H, W) with a sigmoid for each but "
            f"the first. It returns {', '.join(shapes) or 'no tensor'}."
        )

    def merit(key: str) -> tuple[bool, bool, int]:
        usual = any(word in key for word in _USUAL_KEYS)
        return "aux" not in key, usual, _without_last_step(fitting[key]).shape.numel()

    return fitting[max(fitting, key=merit)]
