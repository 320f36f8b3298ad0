"""What the registry knows of an architecture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import nn

from kanedge.runtime.spec import Spec
from kanedge.tasks.images.spec import ImageSpec


@dataclass(frozen=True)
class OptimizerConfig:
    """How the optimizer goes. The rate rises in a line, and then falls along a cosine."""

    batch_size: int = 8
    learning_rate: float = 4e-3
    warm_up: float = 0.03
    """Its share of the budget."""
    first: float = 0.05
    last: float = 0.003
    """The rate at each end, as a share of its peak."""
    decay: float = 0.05
    muon: bool = True
    """Otherwise it is AdamW alone."""


@dataclass(frozen=True)
class Architecture:
    """`network` takes its spec's `dimensions`, and then options, each of which has a default.

    It maps (N, C, ...) to outputs with as many axes, and has a `stride` that each side must be a
    multiple of. One that segments registers its class-scoring convolution last. An image's logits
    may be at any whole fraction of its size, and a prompted network is a `BayesSAM`.
    """

    network: Callable[..., nn.Module]
    kind: type[Spec] = ImageSpec
    settings: dict[str, Any] = field(default_factory=dict)
    """Fields of the spec where it departs from the defaults."""
    optimizer_config: OptimizerConfig = field(default_factory=OptimizerConfig)
    published: OptimizerConfig | None = None
    """Its paper's settings."""
    weighs_classes: bool = True
    """Whether rare classes count for more in its loss."""
    trainable: bool = True
    """Otherwise only `kanedge adapt` makes one, from published weights."""
