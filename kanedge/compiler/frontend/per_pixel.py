"""Rules for the calls that work on each pixel alone. Each gives None where it does not apply."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn

from kanedge.compiler import graph as g
from kanedge.compiler.frontend.builder import sides_of
from kanedge.compiler.frontend.forms import Form, elementwise, joined
from kanedge.compiler.frontend.layout import Value, compact, per_row, rearranged, row_shape
from kanedge.compiler.frontend.program import Node, aten, replaced
from kanedge.compiler.frontend.tracker import Tracker, label

_UNTAGGED = {
    *("prelu", "relu6", "hardswish", "hardsigmoid", "hardtanh", "leaky_relu", "elu", "selu"),
    *("celu", "gelu", "silu", "mish", "softplus", "softshrink", "hardshrink", "log_sigmoid"),
    *("threshold", "where", "masked_fill", "rsub", "square", "clip", "floor_divide", "absolute"),
    *("arccos", "arcsin", "arctan", "arcsinh", "arctanh", "multiply", "divide", "true_divide"),
    *("__and__", "__or__", "__xor__", "to", "_to_copy", "special_expit", "sinc"),
}
_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "prod": torch.prod,
    "amax": torch.amax,
    "amin": torch.amin,
    "logsumexp": torch.logsumexp,
}


def is_pointwise(node: Node) -> bool:
    tagged = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return isinstance(node.like, Tensor) and (tagged or node.kind in _UNTAGGED)


def arranged(t: Tracker, node: Node) -> Value | list[Value | None] | None:
    """Reshapes, transposes, slices and splits."""
    given = node.args[0]
    if node.kind == "getitem":
        return t.values.get(given) and t.values[given][node.args[1]]
    if node.inputs != [given] or (given not in t.values and t.users[given] == 1):
        return None  # Inside a float region, the layout is best guessed at the end.
    grows = isinstance(node.like, Tensor) and node.shape.numel() > given.shape.numel()
    value = t.unmixed(given) if grows else t.value(given)
    rows = node.run(lambda _: value.rows.expand(value.shape))
    place = node.run(lambda _: value.place.expand(value.shape))
    moved = partial(rearranged, value.form, pixels=value.place.numel())
    if isinstance(rows, Tensor):
        return moved(rows, place) if rows.numel() else None
    return [moved(*pair) for pair in zip(rows, place, strict=True)]


def assembled(t: Tracker, node: Node) -> Value | None:
    """Concatenation, stacking, and writing into a slice."""
    count = 1 if node.kind in ("cat", "concat", "concatenate", "stack") else 2
    values = {used: t.value(used) for used in node.inputs}
    first = values[node.inputs[0]]
    if any(value.place.numel() != first.place.numel() for value in values.values()):
        return None
    sources = {value.form.source for value in values.values()}
    if len(sources) > 1 and all(_in_float(value.form) for value in values.values()):
        return None
    forms: list[Form] = []

    def numbered(item: Node | Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(item, Node):
            form, rows, place = values[item].form, values[item].rows, values[item].place
        else:
            numbers, rows = compact(item).unique(return_inverse=True)
            form, place = first.form.source.constants(numbers), torch.tensor(-1)
        rows = rows.int() + sum(map(len, forms))
        forms.append(form)
        return rows.expand(item.shape), place.int().expand(item.shape)

    items = node.args[0] if count == 1 else node.args[:2]
    rows, place = (
        node.target(*([parts] if count == 1 else parts), *node.args[count:], **node.kwargs)
        for parts in zip(*(numbered(item) for item in items if 0 not in item.shape), strict=True)
    )
    return rearranged(_one_form(t, node, forms), rows, place, first.place.numel())


def _one_form(t: Tracker, node: Node, forms: list[Form]) -> Form:
    live = [form for form in forms if len(form.used)] or forms
    if len({(form.source, form.window, form.mixes) for form in live}) == 1:
        return joined(
            [form if form in live else live[0].source.constants(form.bias) for form in forms]
        )
    runs = [joined(list(run)) for _, run in groupby(forms, lambda f: (f.source, f.window, f.mixes))]
    sides = sides_of(live[0])
    name = t.out.add(g.Concat, label(node), *(t.out.written(run, sides) for run in runs))
    return t.source(name, sum(map(len, forms)), sides)


def _aligned(t: Tracker, node: Node, items: Sequence[Any]) -> tuple[list[Form], Tensor] | None:
    """Each operand's form, broadcast to the node's rows, and the pixels that they share."""
    for used in node.inputs:
        if used.shape.numel() < node.shape.numel():  # Copies of a sum would each be worked out.
            t.unmixed(used)
    values, rank = [t.value(item) for item in items if isinstance(item, Node)], len(node.shape)
    places = [value.place[(None,) * (rank - len(value.shape))] for value in values]
    if not all(torch.equal(place, places[0]) for place in places):
        return None
    shape, forms = row_shape(node.shape, places[0]), []
    for item in items:
        if isinstance(item, Node):
            forms.append(t.value(item).form.pick(t.value(item).rows.expand(shape).flatten().long()))
        elif (numbers := per_row(torch.as_tensor(item), node.shape, places[0])) is not None:
            forms.append(values[0].form.source.constants(numbers))
        else:
            return None
    return forms, places[0]


def _linear(t: Tracker, node: Node) -> Value | None:
    """Sums, and products with a constant."""
    kind, named = node.kind, node.named
    if kind in ("to", "_to_copy") and node.args[0].like.is_floating_point():
        return t.value(node.args[0])
    if kind not in ("add", "sub", "rsub", "mul", "div", "neg") or named.get("rounding_mode"):
        return None
    items = [named["self"], named.get("other", -1.0)]
    if not (aligned := _aligned(t, node, items)):
        return None
    (a, b), place = aligned
    live_a, live_b = (isinstance(item, Node) for item in items)
    if not all(form.bias.isfinite().all() for form in (a, b)):
        return None
    if kind in ("mul", "neg", "div"):
        if live_b and (live_a or kind == "div"):
            return None
        form, gain = (a, b.bias) if live_a else (b, a.bias)
        gain = 1 / gain if kind == "div" else gain
        return Value(form.affine(gain), node.shape, place) if gain.isfinite().all() else None
    alpha = named["alpha"]
    shares = {"add": (1, alpha), "sub": (1, -alpha), "rsub": (-alpha, 1)}[kind]
    if live_a and live_b:
        total = _summed(t, node, a, b, shares)
        return None if total is None else Value(total, node.shape, place)
    live, fixed = (0, 1) if live_a else (1, 0)
    return Value(
        (a, b)[live].affine(shares[live], shares[fixed] * (a, b)[fixed].bias), node.shape, place
    )


def _summed(t: Tracker, node: Node, a: Form, b: Form, shares: tuple[float, float]) -> Form | None:
    if (a.source, a.window, a.mixes) == (b.source, b.window, b.mixes):
        return a.affine(shares[0]).plus(b.affine(shares[1]))
    if _in_float(a) and _in_float(b):
        return None
    sides = sides_of(b if _in_float(a) else a)
    names = [
        t.out.written(f.affine(s) if s < 0 else f, sides)
        for f, s in zip((a, b), shares, strict=True)
    ]
    name = t.out.add(
        g.Add, label(node), *names, shares=(float(abs(shares[0])), float(abs(shares[1])))
    )
    return t.source(name, len(a), sides)


def _in_float(form: Form) -> bool:
    return form.source.in_float and not form.mixes


def _rectified(t: Tracker, node: Node) -> Value | None:
    """A ReLU or ReLU6 that ends a layer, which the layer's kernel will apply."""
    ends: Any = {"relu": (0, None), "relu6": (0, 6)}.get(node.kind)
    if node.kind in ("clamp", "clip", "clamp_min", "hardtanh"):
        ends = tuple(node.named.get(key, node.named.get(f"{key}_val")) for key in ("min", "max"))
    if (
        not ends
        or any(isinstance(end, Node | Tensor) for end in ends)
        or ends not in ((0, None), (0, 6))
    ):
        return None
    value = t.value(node.args[0])
    form, alone = value.form, t.users[node.args[0]] == 1
    plain = form.is_linear and len(form) <= form.source.channels and not form.window
    if not alone or _in_float(form) or not (form.mixes or plain):
        return None
    name = t.out.add(g.Relu, label(node), t.out.written(form))
    if ends[1]:
        name = t.out.add(
            g.Activation, label(node), name, function=nn.ReLU6(), channels=1, kind="ReLU6"
        )
    return value.with_form(t.source(name, len(form), sides_of(form)))


def _atoms(t: Tracker, node: Node, operation: Any, items: Sequence[Any]) -> Value | None:
    for used in node.inputs:
        t.unmixed(used)
    if not (aligned := _aligned(t, node, items)):
        return None
    dtypes = [(item.like if isinstance(item, Node) else item).dtype for item in items]
    form = elementwise(operation, aligned[0], dtypes)
    return None if form is None else Value(form, node.shape, aligned[1])


def _product(t: Tracker, node: Node) -> Value | None:
    """Of two maps, or of a map and its gates."""
    whole, other = sorted(node.inputs, key=lambda n: (-n.shape.numel(), _in_float(t.value(n).form)))
    value, gates = t.value(whole), t.value(other)
    if whole.shape != node.shape or _in_float(value.form) or not other.like.is_floating_point():
        return None
    sides = sides_of(value.form)
    if t.is_map(whole) and other.shape == (*whole.shape[:2], *[1] * t.axes):
        return t.result(node, g.Mul, t.map(whole), t.tensor(other))
    if not torch.equal(value.place, gates.place) or not (
        other.shape == node.shape or len(gates.form) == 1
    ):
        return None
    name = t.out.add(g.Mul, label(node), *(t.out.written(v.form, sides) for v in (value, gates)))
    return value.with_form(t.source(name, len(value.form), sides))


def pointwise(t: Tracker, node: Node) -> Value | None:
    if node.like.is_floating_point() and (found := _linear(t, node) or _rectified(t, node)):
        return found
    items: list[Any] = []
    args = node.args
    if node.kind == "prelu":
        slope = args[1].view(-1, *[1] * (len(node.shape) - 2))
        return _atoms(t, node, lambda x, a: torch.where(x > 0, x, a * x), [args[0], slope])
    if node.kind in ("to", "_to_copy"):
        return _atoms(t, node, partial(aten.to.dtype, dtype=node.like.dtype), args[:1])
    replaced((args, node.kwargs), Node | Tensor, items.append)

    def operation(*given: Tensor) -> Tensor:
        each = iter(given)
        filled, named = replaced((args, node.kwargs), Node | Tensor, lambda _: next(each))
        return node.target(*filled, **named)

    found = _atoms(t, node, operation, items)
    return found or (_product(t, node) if node.kind == "mul" and len(node.inputs) == 2 else None)


def looked_up(t: Tracker, node: Node) -> Value | list[Value | None] | None:
    """Indexing a constant by a function of the input, as piecewise-linear KANs do."""
    table, indices = node.args[:2]
    if isinstance(table, Node):
        return arranged(t, node)
    if node.kind == "gather":
        axis, indices = (
            node.args[1] % table.dim(),
            list(torch.meshgrid(*map(torch.arange, node.shape), indexing="ij")),
        )
        indices[axis], table = node.args[2], compact(table)
        indices = [
            i if side > 1 else torch.tensor(0) for i, side in zip(indices, table.shape, strict=True)
        ]
    indices = [indices] if node.kind == "embedding" else list(indices)
    if any(i is None or getattr(i, "like", i).dtype == torch.bool for i in indices):
        return None
    rest, flat = table.shape[len(indices) :], table.contiguous()
    grow = (..., *[None] * len(rest))
    items = [i[grow] if isinstance(i, Tensor) else _with_axes(t, i, len(rest)) for i in indices]
    sides, strides = flat.shape[: len(items)], flat.stride()

    def take(within: Tensor, *index: Tensor) -> Tensor:
        each = zip(index, sides, strides, strict=False)
        return flat.flatten()[within + sum(i.remainder(side) * step for i, side, step in each)]

    return _atoms(t, node, take, [torch.arange(rest.numel()).view(rest), *items])


def _with_axes(t: Tracker, node: Node, count: int) -> Node:
    value, grow = t.unmixed(node), (..., *[None] * count)
    grown = Node(aten.alias.default, (node,), {}, node.like[grow])
    t.values[grown] = Value(value.form, grown.shape, value.place[grow])
    return grown


def over_functions(t: Tracker, node: Node) -> Value | None:
    """A product, a maximum or a softmax over several functions of the same input."""
    value, axis = t.value(node.args[0]), node.named.get("dim")
    axes = [axis] if isinstance(axis, int) else axis or []
    if len(axes) != 1 or (axis := axes[0] % len(value.shape)) not in value.row_axes:
        return None
    rows, place = value.rows.long(), value.place
    parts = list(rows.split(1, axis))
    if node.kind in _REDUCTIONS:
        place = place if node.named["keepdim"] else place.squeeze(axis)
    else:
        parts = [rows, *(part.expand_as(rows) for part in parts)]

    def operation(*x: Tensor) -> Tensor:
        if node.kind in _REDUCTIONS:
            return _REDUCTIONS[node.kind](torch.stack(x), 0)
        return (x[0] - torch.stack(x[1:]).logsumexp(0)).exp()

    forms = [value.form.pick(part.flatten()) for part in parts]
    form = elementwise(operation, forms, [node.like.dtype] * len(forms))
    return None if form is None else Value(form, node.shape, place)


def batch_norm(t: Tracker, node: Node) -> Value | list[Value] | None:
    named = node.named
    if named.get("training") or named["running_var"] is None or len(node.inputs) > 1:
        return None
    value = t.with_rows_on(named["input"], [1])
    gain = (named["running_var"] + named["eps"]).rsqrt()
    gain = gain if named["weight"] is None else gain * named["weight"]
    offset = (0 if named["bias"] is None else named["bias"]) - named["running_mean"] * gain
    value = value.with_form(value.form.affine(gain, offset))
    return value if isinstance(node.like, Tensor) else [value]


def layer_norm(t: Tracker, node: Node) -> Value | None:
    named, rank = node.named, len(node.shape)
    value = t.value(named["input"])
    axes = range(rank - len(named["normalized_shape"]), rank)
    if len(node.inputs) > 1 or not value.has_rows_on(axes):
        return None
    count = len(value.form)
    weight = torch.ones(count) if named["weight"] is None else named["weight"].flatten()
    bias = torch.zeros(count) if named["bias"] is None else named["bias"].flatten()
    given = t.out.written(value.form)
    name = t.out.add(g.Norm, label(node), given, weight=weight, bias=bias, eps=named["eps"])
    return value.with_form(t.source(name, count, sides_of(value.form)))
