"""Capturing a torch module with `torch.export`."""

import copy
import logging
import sysconfig
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils._pytree import keystr, tree_leaves_with_path

from kanedge import layers
from kanedge.compiler.frontend.program import (
    Node,
    Program,
    Region,
    aten,
    blank,
    call,
    replaced,
    start,
)
from kanedge.errors import InputError

_PLAIN = (layers.ReLU, layers.Channels)
_OURS = tuple(k for k in vars(layers).values() if isinstance(k, type) and k not in _PLAIN)
_LIBRARIES = str(Path(torch.__file__).parent), __file__, "<"
_SHAPED_LIKE = {"zeros_like", "ones_like", "full_like", "empty_like"}
_SHAPED_LIKE |= {"new_zeros", "new_ones", "new_full", "new_empty"}
_RESHAPES = {"view", "view_as", "reshape_as", "_unsafe_view"}
_COPIES = {"clone", "contiguous", "detach", "alias", "lift_fresh_copy"}


@torch.library.custom_op("kanedge::layer", mutates_args=())
def _layer(inputs: list[Tensor], index: int, shape: list[int]) -> Tensor:
    """Stands for one of our own layers, which the compiler knows by its class."""
    return inputs[0].new_zeros(shape)


_layer.register_fake(lambda inputs, index, shape: inputs[0].new_empty(shape))


def _own_layers(module: nn.Module) -> Iterator[nn.Module]:
    if isinstance(module, _OURS):
        yield module
    else:
        yield from (found for child in module.children() for found in _own_layers(child))


def _tensors(outputs: Any) -> dict[str, Tensor]:
    found = tree_leaves_with_path(outputs)
    return {keystr(path): leaf for path, leaf in found if isinstance(leaf, Tensor)}


def _refusal(error: Exception, problem: str) -> InputError:
    """With the last line that ran outside torch."""
    frames = traceback.extract_tb(error.__traceback__)
    standard = Path(sysconfig.get_path("stdlib"))
    own = [f for f in frames if not f.filename.startswith(_LIBRARIES)]
    own = [f for f in own if Path(f.filename).parent != standard]
    where = f" at {own[-1].filename}:{own[-1].lineno}, `{own[-1].line}`" if own else ""
    cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
    if "DataDependent" in type(error).__name__:
        cause = "what it does next depends on a tensor's values. Use torch.where in place of `if`."
    return InputError(f"the network {problem}{where}: {cause}")


def _writes_through_views(graph: fx.Graph) -> bool:
    """Other in-place calls need only be renamed, which is much quicker than tracing again."""

    def is_view(node: Any) -> bool:
        return getattr(node.target, "is_view", False)

    for node in graph.nodes:
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            return True
        if _in_place(node.target):
            written = node.args[0]
            viewed = any(is_view(user) for user in written.users if user is not node)
            if is_view(written) or viewed or not _out_of_place(node.target):
                return True
    return False


def _in_place(target: Any) -> bool:
    return isinstance(target, torch._ops.OpOverload) and target._schema.is_mutable


def _out_of_place(target: Any) -> Any:
    packet = getattr(aten, target._opname.removesuffix("_"), None)
    found = getattr(packet, target._overloadname, None)
    return None if _in_place(found) else found


def _exported(network: nn.Module, probe: Tensor) -> tuple[fx.GraphModule, list[nn.Module], Any]:
    """Also our own layers, in the order of their calls, and the network's outputs on the probe."""
    network, calls = copy.deepcopy(network), list[tuple[nn.Module, list[int]]]()
    own = list(dict.fromkeys(_own_layers(network)))
    hooks = [m.register_forward_hook(lambda m, _, y: calls.append((m, [*y.shape]))) for m in own]
    try:
        eager = network(probe.clone())
    except Exception as error:  # It runs the user's own code.
        raise _refusal(error, f"fails on one input of {tuple(probe.shape)}") from None
    turns = iter(enumerate(calls))

    def stand_in(*inputs: Tensor, **named: Tensor) -> Tensor:
        index, (_, shape) = next(turns)
        return _layer([*inputs, *named.values()], index, shape)

    for module, hook in zip(own, hooks, strict=True):
        hook.remove()
        module.forward = stand_in
    logging.disable(logging.ERROR)  # On failing, torch prints its whole graph.
    try:
        with warnings.catch_warnings(), redirect_stderr(StringIO()):
            warnings.simplefilter("ignore")
            exported = torch.export.export(_Flat(network), (probe,), strict=False)
            if _writes_through_views(exported.graph):
                exported = exported.run_decompositions({})
    except Exception as error:
        raise _refusal(error, "cannot be captured") from None
    finally:
        logging.disable(logging.NOTSET)
    for module in own:
        del module.forward
    return _closed(exported), [module for module, _ in calls], eager


class _Flat(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> list[Tensor]:
        return list(_tensors(self.network(x.clone())).values())


def _closed(exported: torch.export.ExportedProgram) -> fx.GraphModule:
    """Its graph, with each weight noted on its placeholder and only the user's outputs."""
    weights, signature = exported.state_dict | exported.constants, exported.graph_signature
    for node, given in zip(exported.graph.nodes, signature.input_specs, strict=False):
        if given.target:
            node.meta["constant"] = weights[given.target].detach()
    last = exported.graph.output_node()
    last.args = (last.args[0][-len(signature.user_outputs) :],)
    return exported.graph_module


def _node(node: fx.Node, values: dict[fx.Node, Any], own: list[nn.Module]) -> Any:
    args, kwargs = replaced((node.args, node.kwargs), fx.Node, values.get)
    target: Any = node.target
    like: Any = node.meta.get("val")
    stack = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    layer = stack[-1].removeprefix("network").removeprefix(".") if stack else ""
    target = _out_of_place(target) if _in_place(target) else target
    kind = getattr(target, "_opname", "")
    if kind.startswith(("_assert", "sym_constrain")):
        return None
    if kind in _COPIES or (kind.endswith("dropout") and not args[2]):
        return args[0]
    if kind in _SHAPED_LIKE:
        args = (blank(args[0].like) if isinstance(args[0], Node) else args[0], *args[1:])
    elif kind in _RESHAPES:  # The compiler lays tensors out in memory as it likes.
        target, args = aten.reshape.default, (args[0], list(like.shape))
    elif kind == "expand_as":
        target, args = aten.expand.default, (args[0], list(like.shape))
    elif kind == "layer":
        target, args = own[args[1]], args[0]
    elif kind == "type_as":
        target, args = aten.to.dtype, (args[0], like.dtype)
    return call(target, *args, layer=layer, like=like, **kwargs)


@torch.no_grad()
def capture(network: nn.Module, shape: Sequence[int]) -> Program:
    """`shape` is that of its input, (1, C, ...)."""
    network = copy.deepcopy(network).cpu().float().eval().requires_grad_(False)
    probe = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    module, own, eager = _exported(network, probe)
    first, values = start(shape), dict[fx.Node, Any]()
    *nodes, last = module.graph.nodes
    for node in nodes:
        if node.op == "placeholder":
            values[node] = node.meta.get("constant", first)
        elif node.op == "get_attr":
            values[node] = getattr(module, node.target)
        else:
            _require_fixed_shape(node)
            values[node] = _node(node, values, own)
    found = zip(_tensors(eager), map(values.get, last.args[0]), strict=True)
    outputs = {key: node for key, node in found if isinstance(node, Node)}

    def original(node: Node) -> Callable[[Tensor], Tensor]:
        key = next((key for key, output in outputs.items() if output is node), None)
        return Region([first], node) if key is None else _Output(network, key)

    return Program(first, outputs, original)


class _Output(nn.Module):
    def __init__(self, network: nn.Module, key: str) -> None:
        super().__init__()
        self.network, self._key = network, key

    def forward(self, x: Tensor) -> Tensor:
        return _tensors(self.network(x.contiguous().clone()))[self._key]


def _require_fixed_shape(node: fx.Node) -> None:
    like = node.meta.get("val")
    if any(isinstance(n, torch.SymInt) for n in getattr(like, "shape", ())) or isinstance(
        like, torch.SymInt | torch.SymFloat | torch.SymBool
    ):
        lines = [line.strip() for line in (node.stack_trace or "").strip().splitlines()]
        where = [line for line in lines if line.startswith("File") and __file__ not in line]
        raise InputError(
            f"the network cannot be captured{''.join(f' at {line}' for line in where[-1:])}: "
            "a shape or a Python number there depends on a tensor's values."
        )
