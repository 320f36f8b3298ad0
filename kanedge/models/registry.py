"""Every architecture that `kanedge train --model` knows."""

import inspect
from dataclasses import replace
from functools import partial
from typing import Any

from torch import nn

from kanedge.errors import InputError
from kanedge.models.architecture import Architecture, OptimizerConfig
from kanedge.models.autoencoders import AUTOENCODERS
from kanedge.models.sam.compact import CompactSAM
from kanedge.models.sam.published import PublishedSAM
from kanedge.models.ukabs import UKABS, CompactUKABS
from kanedge.models.ukan import UKAN
from kanedge.models.ukan_3d import UKAN3D, CompactUKAN3D
from kanedge.models.upkan import UPKAN, CompactUPKAN
from kanedge.runtime.spec import Spec
from kanedge.tasks.images.spec import Prompting
from kanedge.tasks.volumes.spec import VolumeSpec

_UKABS = Architecture(
    UKABS,
    settings={"lesion": ()},
    published=OptimizerConfig(8, 1e-4, warm_up=0, last=0.1, decay=0, muon=False),
    weighs_classes=False,
)
_UKAN_3D = Architecture(
    UKAN3D,
    VolumeSpec,
    optimizer_config=OptimizerConfig(batch_size=2, learning_rate=6e-3),
    published=OptimizerConfig(2, 1e-2, warm_up=0.1, first=0.5, last=0.5, decay=1e-4, muon=False),
    weighs_classes=False,
)
ARCHITECTURES: dict[str, Architecture] = {
    "upkan": Architecture(CompactUPKAN),
    "upkan-nospline": Architecture(partial(CompactUPKAN, splines=False)),
    "upkan-large": Architecture(UPKAN),
    "upkan-large-nospline": Architecture(partial(UPKAN, splines=False)),
    "ukan": Architecture(UKAN),
    "ukan-nospline": Architecture(partial(UKAN, splines=False)),
    "ukabs": replace(_UKABS, network=CompactUKABS, settings={"lesion": (), "size": (128, 128)}),
    "ukabs-large": _UKABS,
    "bayes-sam": Architecture(
        CompactSAM, settings={"size": (160, 160), "needs_colour": False, "prompting": Prompting()}
    ),
    "ukan-3d": replace(_UKAN_3D, network=partial(CompactUKAN3D, excite=False)),
    "ukan-3d-large": replace(_UKAN_3D, network=partial(UKAN3D, excite=False)),
    "ukan-se-3d": replace(_UKAN_3D, network=CompactUKAN3D),
    "ukan-se-3d-large": _UKAN_3D,
    **AUTOENCODERS,
}
_BASES = {"published-sam": Architecture(PublishedSAM, settings={"prompting": Prompting()})}
"""Made only by `kanedge adapt`, from published weights."""


def find(name: str) -> Architecture:
    if name not in ARCHITECTURES | _BASES:
        raise InputError(f"no architecture '{name}'. Choose from: {', '.join(ARCHITECTURES)}")
    return (ARCHITECTURES | _BASES)[name]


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
