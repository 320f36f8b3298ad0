"""Every task's architectures, by name."""

import inspect
from typing import Any

from torch import nn

from kanedge.errors import InputError
from kanedge.models.architecture import Architecture
from kanedge.runtime.spec import Spec
from kanedge.tasks import TASKS

_KNOWN: dict[str, Architecture] = {
    name: architecture
    for task in TASKS.values()
    for name, architecture in task.module("architectures").ARCHITECTURES.items()
}
ARCHITECTURES = {name: entry for name, entry in _KNOWN.items() if entry.trainable}


def find(name: str) -> Architecture:
    if name not in _KNOWN:
        raise InputError(f"no architecture '{name}'. Choose from: {', '.join(ARCHITECTURES)}")
    return _KNOWN[name]


def with_defaults(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Every option spelled out, so that a stored model does not depend on later defaults."""
    parameters = inspect.signature(find(name).network).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    if unknown := options.keys() - defaults.keys():
        raise InputError(
            f"{name} has no option {', '.join(sorted(unknown))}. It has: {', '.join(defaults)}"
        )
    return defaults | options


def build(name: str, spec: Spec, options: dict[str, Any]) -> nn.Module:
    architecture, options = find(name), with_defaults(name, options)
    dimensions = spec.as_kind(architecture.kind).dimensions
    try:
        network = architecture.network(*dimensions, **options)
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        raise InputError(f"{name} cannot be built with {options}: {error}") from None
    stride: Any = network.stride
    if any(side % stride for side in spec.size):
        given = "x".join(map(str, spec.size))
        raise InputError(f"{name} needs sides that are multiples of {stride}, not {given}")
    return network


def classifier_name(network: nn.Module) -> str:
    layers = network.named_modules()
    return [name for name, layer in layers if isinstance(layer, nn.Conv2d | nn.Conv3d)][-1]
