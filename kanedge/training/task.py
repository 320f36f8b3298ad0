"""What to train, and all that the loop needs for it. Each task makes its own `TrainingTask`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from kanedge.compiler.validation.data import CalibrationData
from kanedge.data.folders import PhotoFolders
from kanedge.errors import InputError
from kanedge.models import registry
from kanedge.models.architecture import Architecture, OptimizerConfig
from kanedge.models.checkpoint import Checkpoint
from kanedge.runtime.spec import S, Spec
from kanedge.training.sources import Source

DEFAULT_TEACHER = "facebook/dinov2-small"
_FINE_TUNING = 0.175  # of the learning rate


@dataclass(frozen=True)
class TeacherConfig:
    labels: Path
    """Keeps what the teacher has labelled until the run is over, for a run that is resumed."""
    weights: str = DEFAULT_TEACHER
    """A DINOv2's name on the Hugging Face Hub, or a folder that holds one."""


@dataclass(frozen=True)
class ModelConfig:
    """Whatever is left out comes from `start`, the data or our defaults."""

    architecture: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """Fields of the model's spec. None stands for one that is not given."""
    start: Checkpoint[Any] | None = None
    tile_scale: float | None = None
    """0 squashes each frame whole. By default, frames are tiled if their lesions need it."""
    folders: PhotoFolders = field(default_factory=PhotoFolders)
    """Photos with no masks, to learn from beside the labelled sets."""
    teacher: TeacherConfig | None = None

    def __post_init__(self) -> None:
        if self.start and (self.architecture not in (None, self.name) or self.options):
            raise InputError(f"--from keeps its model's design ({self.name} and its options)")

    @property
    def name(self) -> str:
        return str(self.start.architecture) if self.start else self.architecture or "upkan"

    @property
    def entry(self) -> Architecture:
        return registry.find(self.name)

    @property
    def given(self) -> dict[str, Any]:
        """The settings that the user chose."""
        given = {key: value for key, value in self.settings.items() if value is not None}
        if unknown := given.keys() - self.entry.kind.model_fields.keys():
            option = {"aligned": "sliding"}.get(min(unknown), min(unknown).replace("_", "-"))
            raise InputError(f"{self.name} has no setting --{option}")
        return given

    def optimizer_config(
        self, as_published: bool, batch_size: int | None, rate: float | None
    ) -> OptimizerConfig:
        if not (
            optimizer_config := self.entry.published
            if as_published
            else self.entry.optimizer_config
        ):
            raise InputError(f"{self.name} has no published schedule")
        usual = optimizer_config.learning_rate * (_FINE_TUNING if self.start else 1)
        return replace(
            optimizer_config,
            batch_size=optimizer_config.batch_size if batch_size is None else batch_size,
            learning_rate=usual if rate is None else rate,
        )

    def built(self, spec: S, seed: int) -> Checkpoint[S]:
        """The network for this spec, with the weights of `start` if there is one."""
        options = self.start.options if self.start else self.options
        torch.manual_seed(seed)
        fresh = Checkpoint(registry.build(self.name, spec, options), spec, self.name, options)
        if self.start:
            _inherit(self.start, fresh)
        return fresh


def _inherit(start: Checkpoint[Spec], fresh: Checkpoint[Spec]) -> None:
    """Copy all weights. The classifier's rows follow their class's name."""
    weights, own = start.network.state_dict(), fresh.network.state_dict()
    was, now = start.spec.planes, fresh.spec.planes
    if was != now and weights.keys() == own.keys():  # Otherwise the new plane has its own layer.
        head = registry.classifier_name(fresh.network)
        for key in (f"{head}.weight", f"{head}.bias"):
            old = weights[key].unflatten(0, (len(was), -1))
            new = own[key].unflatten(0, (len(now), -1)).clone()
            for index, name in enumerate(now):
                if name in was:
                    new[index] = old[was.index(name)]
            weights[key] = new.flatten(0, 1)
    fresh.network.load_state_dict(own | weights)


@dataclass(frozen=True)
class TrainingTask:
    model: Checkpoint[Spec]
    """Its network is trained in place."""
    files: list[Path]
    """Those that it learns from. They tell one run from another."""
    sources: list[Source]
    objective: nn.Module
    """(network, inputs, labels, each one's source) to the loss."""
    validate: Callable[[], dict[str, float]]
    """Scores the network as it stands, by name of the score."""
    finished: Callable[[], Checkpoint[Any]]
    """The model with whatever else is fitted once the weights are."""
    calibration_data: Callable[[], CalibrationData]
    left_out: bool = False
    """Whether some files could not be used."""
    checked: Callable[[Checkpoint[Any]], tuple[Checkpoint[Any], str | None]] | None = None
    """Gives the model to keep, and what it has lost if it is worse than the one it started from."""
