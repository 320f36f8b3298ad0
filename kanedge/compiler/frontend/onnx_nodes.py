"""ONNX nodes as ATen calls: those that the compiler can lower, or that a KAN's basis is made of."""

import operator
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from kanedge.compiler.frontend.program import Node, aten, call

_SAME_NAME = "Abs Acos Asin Atan Ceil Cos Cosh Erf Exp Floor Log Neg Reciprocal Relu Round Sigmoid"
_SAME_NAME += " Sign Sin Sinh Sqrt Tan Tanh Softplus Mish HardSwish IsNaN MatMul"
_PLAIN = {name: getattr(aten, name.lower()).default for name in _SAME_NAME.split()} | {
    "Add": aten.add.Tensor,
    "Sub": aten.sub.Tensor,
    "Mul": aten.mul.Tensor,
    "Less": aten.lt.Tensor,
    "Greater": aten.gt.Tensor,
    "Equal": aten.eq.Tensor,
    "LessOrEqual": aten.le.Tensor,
    "GreaterOrEqual": aten.ge.Tensor,
    "And": aten.logical_and.default,
    "Or": aten.logical_or.default,
    "Not": aten.logical_not.default,
    "Where": aten.where.self,
}


class _Translator:
    """A method for each kind of node. One that gives None leaves the node as it is."""

    def __init__(self, node: onnx.NodeProto, inputs: list[Any], layer: str, opset: int) -> None:
        self.given, self.opset, self.outputs = inputs, opset, len(node.output)
        self.inputs: list[Any] = [*inputs, *[None] * 5]
        self.x: Any = self.inputs[0]
        self.call: Callable[..., Any] = partial(call, layer=layer)
        values = ((a.name, helper.get_attribute_value(a)) for a in node.attribute)
        attributes = {k: v.decode() if isinstance(v, bytes) else v for k, v in values}
        self.get: Callable[..., Any] = attributes.get

    def numbers(self, index: int, attribute: str = "") -> Any:
        """A constant input, which older opsets have as an attribute."""
        value = self.inputs[index]
        return self.get(attribute) if value is None else value.tolist()

    def reshaped(self, change: Callable[[Tensor], Tensor]) -> Any:
        shape = change(torch.empty(self.x.shape, device="meta")).shape
        return self.call(aten.reshape.default, self.x, list(shape))

    def Constant(self) -> Any:
        value = self.get("value")
        return None if value is None else torch.from_numpy(numpy_helper.to_array(value).copy())

    def Identity(self) -> Any:
        return self.x

    Dropout = Identity

    def Shape(self) -> Any:
        return torch.tensor(self.x.shape[self.get("start") : self.get("end")], dtype=torch.long)

    def Cast(self) -> Any:
        kind = helper.tensor_dtype_to_np_dtype(self.get("to"))
        return self.call(aten.to.dtype, self.x, torch.from_numpy(np.empty(0, kind)).dtype)

    def Div(self) -> Any:
        whole = not getattr(self.x, "like", self.x).is_floating_point()
        return self.call(
            aten.div.Tensor_mode, *self.given, rounding_mode="trunc" if whole else None
        )

    def Pow(self) -> Any:
        if isinstance(power := self.inputs[1], Tensor) and power.numel() == 1:
            return self.call(aten.pow.Tensor_Scalar, self.x, power.item())
        return self.call(aten.pow.Tensor_Tensor, *self.given)

    def Min(self) -> Any:
        return self.call(aten.minimum.default, *self.given) if len(self.given) == 2 else None

    def Max(self) -> Any:
        return self.call(aten.maximum.default, *self.given) if len(self.given) == 2 else None

    def Clip(self) -> Any:
        ends = (self.numbers(1, "min"), self.numbers(2, "max"))
        return self.call(
            aten.clamp.default, self.x, *(e[0] if isinstance(e, list) else e for e in ends)
        )

    def LeakyRelu(self) -> Any:
        return self.call(aten.leaky_relu.default, self.x, self.get("alpha", 0.01))

    def Elu(self) -> Any:
        return self.call(aten.elu.default, self.x, self.get("alpha", 1.0))

    def Gelu(self) -> Any:
        return self.call(aten.gelu.default, self.x, approximate=self.get("approximate", "none"))

    def HardSigmoid(self) -> Any:
        line = self.call(aten.mul.Tensor, self.x, self.get("alpha", 0.2))
        return self.call(
            aten.clamp.default, self.call(aten.add.Tensor, line, self.get("beta", 0.5)), 0, 1
        )

    def PRelu(self) -> Any:
        above, below = self.call(aten.gt.Scalar, self.x, 0), self.call(aten.mul.Tensor, *self.given)
        return self.call(aten.where.self, above, self.x, below)

    def Softmax(self, target: Any = aten.softmax.int) -> Any:
        axis = self.get("axis", -1 if self.opset >= 13 else 1) % len(self.x.shape)
        one_axis = self.opset >= 13 or axis == len(self.x.shape) - 1
        return self.call(target, self.x, axis) if one_axis else None

    def LogSoftmax(self) -> Any:
        return self.Softmax(aten.log_softmax.int)

    def ArgMax(self) -> Any:
        keep = bool(self.get("keepdims", 1))
        return self.call(aten.argmax.default, self.x, self.get("axis", 0), keep)

    def Reshape(self) -> Any:
        wanted = [n or self.x.shape[axis] for axis, n in enumerate(self.numbers(1))]
        return self.reshaped(lambda x: x.reshape(wanted))

    def Flatten(self) -> Any:
        return self.reshaped(lambda x: x.reshape(prod(x.shape[: self.get("axis", 1)]), -1))

    def Squeeze(self) -> Any:
        return self.reshaped(lambda x: x.squeeze(self.numbers(1, "axes") or [*range(x.dim())]))

    def Unsqueeze(self) -> Any:
        shape = np.expand_dims(np.broadcast_to(0, self.x.shape), self.numbers(1, "axes")).shape
        return self.reshaped(lambda x: x.reshape(shape))

    def Transpose(self) -> Any:
        order = self.get("perm") or [*range(len(self.x.shape))][::-1]
        return self.call(aten.permute.default, self.x, order)

    def Expand(self) -> Any:
        return self.call(
            aten.expand.default, self.x, torch.broadcast_shapes(self.x.shape, self.numbers(1))
        )

    def Tile(self) -> Any:
        return self.call(aten.repeat.default, self.x, self.numbers(1))

    def Concat(self) -> Any:
        return self.call(aten.cat.default, self.given, self.get("axis"))

    def Split(self) -> Any:
        axis = self.get("axis", 0)
        if sizes := self.numbers(1, "split"):
            parts = self.call(aten.split_with_sizes.default, self.x, sizes, axis)
        else:
            parts = self.call(aten.chunk.default, self.x, self.outputs, axis)
        return [self.call(operator.getitem, parts, index) for index in range(self.outputs)]

    def Slice(self) -> Any:
        starts, ends, x = self.numbers(1, "starts"), self.numbers(2, "ends"), self.x
        axes, steps = (
            self.numbers(3, "axes") or range(len(ends)),
            self.numbers(4) or [1] * len(ends),
        )
        if min(steps) < 0:
            return None
        for cut in zip(axes, starts, ends, steps, strict=True):
            x = self.call(aten.slice.Tensor, x, *cut)
        return x

    def Gather(self) -> Any:
        axis = self.get("axis", 0) % len(self.x.shape)
        index, shape = self.inputs[1] % self.x.shape[axis], self.x.shape
        picked = self.call(aten.index_select.default, self.x, axis, index.flatten())
        return self.call(
            aten.reshape.default, picked, [*shape[:axis], *index.shape, *shape[axis + 1 :]]
        )

    def Pad(self) -> Any:
        pads, mode = np.reshape(self.numbers(1, "pads"), (2, -1)), self.get("mode", "constant")
        if self.inputs[3] is not None or mode == "wrap" or pads[:, :2].any():
            return None
        value = np.ravel(self.numbers(2, "value") or 0)[0].item() or None
        mode = "replicate" if mode == "edge" else mode
        return self.call(aten.pad.default, self.x, pads.T[:1:-1].ravel().tolist(), mode, value)

    def ReduceSum(self, target: Any = aten.sum.dim_IntList) -> Any:
        axes = self.numbers(1, "axes")
        return self.call(target, self.x, axes, bool(self.get("keepdims", 1))) if axes else None

    def ReduceMean(self) -> Any:
        return self.ReduceSum(aten.mean.dim)

    def GlobalAveragePool(self) -> Any:
        return self.call(aten.mean.dim, self.x, [*range(2, len(self.x.shape))], True)

    def Einsum(self) -> Any:
        return self.call(aten.einsum.default, self.get("equation"), self.given)

    def Gemm(self) -> Any:
        if self.get("transA") or (self.get("alpha", 1), self.get("beta", 1)) != (1, 1):
            return None
        weight = self.inputs[1] if self.get("transB") else self.inputs[1].T
        return self.call(aten.linear.default, self.x, weight, self.inputs[2])

    def _window(self, kernel: Any) -> tuple[list[int], list[int], list[int]]:
        """Strides, dilations, and the padding before and then after each axis."""
        strides, dilations = self.get("strides", [1, 1]), self.get("dilations", [1, 1])
        how = self.get("auto_pad", "NOTSET")
        if not how.startswith("SAME"):
            return strides, dilations, self.get("pads", [0] * 4)
        each = zip(self.x.shape[2:], kernel, strides, dilations, strict=True)
        totals = [max(0, (-(-n // s) - 1) * s + (k - 1) * d + 1 - n) for n, k, s, d in each]
        less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
        return strides, dilations, less + more if how == "SAME_UPPER" else more + less

    def Conv(self) -> Any:
        x, weight, bias = self.inputs[:3]
        strides, dilations, pads = self._window(weight.shape[2:])
        if pads[:2] != pads[2:]:
            x, pads = self.call(aten.pad.default, x, [*pads[1::2], *pads[::2]]), [0, 0]
        groups = self.get("group", 1)
        return self.call(aten.conv2d.default, x, weight, bias, strides, pads[:2], dilations, groups)

    def ConvTranspose(self) -> Any:
        strides, dilations, pads = self._window(self.inputs[1].shape[2:])
        if pads[:2] != pads[2:] or self.get("output_shape") or "SAME" in self.get("auto_pad", ""):
            return None
        more = self.get("output_padding", [0, 0]), self.get("group", 1), dilations
        return self.call(aten.conv_transpose2d.input, *self.inputs[:3], strides, pads[:2], *more)

    def MaxPool(self, average: bool = False) -> Any:
        strides, dilations, pads = self._window(kernel := self.get("kernel_shape"))
        if pads[:2] != pads[2:] or dilations != [1, 1] or self.outputs > 1:
            return None
        window, ceil = (self.x, kernel, strides, pads[:2]), bool(self.get("ceil_mode"))
        if average:
            return self.call(
                aten.avg_pool2d.default, *window, ceil, bool(self.get("count_include_pad"))
            )
        return self.call(aten.max_pool2d.default, *window, dilations, ceil)

    def AveragePool(self) -> Any:
        return self.MaxPool(average=True)

    def BatchNormalization(self) -> Any:
        eps = self.get("epsilon", 1e-5)
        return self.call(aten.batch_norm.default, *self.given, False, 0.0, eps, False)

    def InstanceNormalization(self) -> Any:
        rest = None, None, True, 0.0, self.get("epsilon", 1e-5), False
        return self.call(aten.instance_norm.default, *self.given, *rest)

    def LayerNormalization(self) -> Any:
        shape, eps = self.x.shape[self.get("axis", -1) :], self.get("epsilon", 1e-5)
        return self.call(aten.layer_norm.default, self.x, shape, *self.inputs[1:3], eps)

    def DepthToSpace(self) -> Any:
        size, x = self.get("blocksize"), self.x
        if self.get("mode", "DCR") == "DCR":
            order = torch.arange(x.shape[1]).view(size**2, -1).T.flatten()
            x = self.call(aten.index_select.default, x, 1, order)
        return self.call(aten.pixel_shuffle.default, x, size)

    def Resize(self) -> Any:
        wanted = self.numbers(3) or np.multiply(self.numbers(2) or 0, self.x.shape).tolist()
        ratios, sides = np.divide(wanted, self.x.shape), [int(side) for side in wanted[2:]]
        how = self.get("coordinate_transformation_mode", "half_pixel")
        if self.opset < 11 or self.get("axes") or sides != wanted[2:] or min(ratios) < 1:
            return None
        if self.get("mode") == "linear" and how in (
            "half_pixel",
            "pytorch_half_pixel",
            "align_corners",
        ):
            return self.call(
                aten.upsample_bilinear2d.vec, self.x, sides, how == "align_corners", None
            )
        rounding = self.get("nearest_mode", "round_prefer_floor")
        repeats = (
            how == "asymmetric" if rounding == "floor" else "half" in how and "round" in rounding
        )
        if self.get("mode", "nearest") == "nearest" and repeats and not (ratios % 1).any():
            return self.call(aten.upsample_nearest2d.vec, self.x, sides, None)
        return None


_ANY_OPERAND = {"Concat", "Div", "Pow", "Min", "Max", "Einsum", "Constant", "Shape", "Identity"}
_ON_IMAGES = {"Conv", "ConvTranspose", "MaxPool", "AveragePool", "Resize", "DepthToSpace", "Pad"}


def translated(node: onnx.NodeProto, inputs: list[Any], layer: str, opset: int) -> Any:
    """The node's output, a list of them, or None. Constants are left for onnxruntime to fold."""
    kind, live = node.op_type, [isinstance(value, Node) for value in inputs]
    if kind in _PLAIN:
        return call(_PLAIN[kind], *inputs, layer=layer)
    if kind not in _ANY_OPERAND and live != [True] + [False] * (len(live) - 1):
        return None
    if kind in _ON_IMAGES and len(inputs[0].shape) != 4:
        return None
    method = getattr(_Translator(node, inputs, layer, opset), kind, None)
    return method() if method else None
