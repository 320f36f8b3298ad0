"""Training a model of volumes: its voxel size, window and scores, from the labelled sets."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Mask, subsample
from kanedge.errors import InputError
from kanedge.models import registry
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.progress import say
from kanedge.tasks.volumes.augment import VolumeAugmentation, safe_flips
from kanedge.tasks.volumes.calibration import gather_from
from kanedge.tasks.volumes.dataset import VolumeSet, open_volumes
from kanedge.tasks.volumes.evaluation import evaluate_volumes
from kanedge.tasks.volumes.labels import HOW_TO_NAME
from kanedge.tasks.volumes.planning import fixed_levels, usual_voxel, widest, window_for
from kanedge.tasks.volumes.predictor import VolumePredictor
from kanedge.tasks.volumes.spec import VolumeSpec
from kanedge.tasks.volumes.view import view_of
from kanedge.training.loss import Segmenting
from kanedge.training.sources import Source, allowed_classes
from kanedge.training.task import ModelConfig, TrainingTask

_CACHE_BYTES = 1 << 31
_MOST_VALIDATED, _VALIDATED_VOXELS = 40, 1 << 25
_MOST_FOR_FLIPS = 40
_AXES = ("foot to head", "back to front", "left to right")


class _Views:
    """A set's training volumes as the network sees them. Those that fit stay in memory."""

    def __init__(self, dataset: VolumeSet, spec: VolumeSpec, room: int) -> None:
        self._dataset, self._spec = dataset, spec
        self._kept: list[tuple[Array, Mask]] = []
        # At once, so that the loader's workers share them.
        while room > 0 and len(self._kept) < len(dataset.train):
            self._kept.append(self(len(self._kept)))
            room -= sum(part.nbytes for part in self._kept[-1])

    def __call__(self, index: int, rng: Generator | None = None) -> tuple[Array, Mask]:
        if index < len(self._kept):
            return self._kept[index]
        scan, labels = self._dataset.read(self._dataset.train[index], self._spec.modalities)
        view = view_of(scan, self._spec)
        return view.levels, view.labels(labels)


def _source(dataset: VolumeSet, spec: VolumeSpec, room: int) -> Source:
    allowed = allowed_classes(dataset.indices_in(spec).tolist(), len(spec.classes))
    views, count = _Views(dataset, spec, room), len(dataset.train)
    some = (views(index)[1] for index in range(min(count, _MOST_FOR_FLIPS)))
    flips = safe_flips(some, dataset.scheme.classes)
    say(
        f"{dataset.name}: {count} volumes to train on, and {len(dataset.val)} to validate on. "
        f"Mirrored: {', '.join(_AXES[axis] for axis in flips) or 'never'}"
    )
    return Source(count, views, allowed, count**0.5, VolumeAugmentation(spec, flips))


def _classes(datasets: list[VolumeSet], start: VolumeSpec | None) -> dict[str, Any]:
    schemes = sorted((d.scheme for d in datasets), key=lambda s: len(s.classes), reverse=True)
    if any(not s.named and s.classes != schemes[0].classes for s in schemes):
        nameless = next(d.folder for d in datasets if not d.scheme.named)
        raise InputError(f"{nameless} does not name its classes. {HOW_TO_NAME}")
    names = tuple(dict.fromkeys(name for scheme in schemes for name in scheme.classes))
    if start and set(names) <= set(start.classes):
        own_values = dict(zip(schemes[0].classes, schemes[0].values, strict=True))
        if len(own_values) == len(start.classes):  # As from one BraTS release to the next.
            return {"label_values": tuple(own_values[name] for name in start.classes)}
        return {}
    own = names == schemes[0].classes and schemes[0].values != tuple(range(len(names)))
    return {"classes": names, "label_values": schemes[0].values if own else ()}


def _spec(config: ModelConfig, datasets: list[VolumeSet], start: VolumeSpec | None) -> VolumeSpec:
    given = config.given
    if len(given.get("size", ())) == 1:
        given["size"] *= 3
    if len(given.get("size", "xyz")) != 3 or config.tile_scale is not None:
        raise InputError("a model of volumes takes --size as 64x64x64, and no --tile-scale")
    volumes, modalities = [v for d in datasets for v in d.train], datasets[0].modalities
    given["extent_mm"] = np.maximum(widest(volumes), (start and start.extent_mm) or 0).tolist()
    if start:
        return start.updated(**_classes(datasets, start), **given)
    voxel_mm = usual_voxel(volumes)
    settings = _classes(datasets, None) | {
        "modalities": modalities,
        "voxel_mm": voxel_mm,
        "fixed_levels": fixed_levels(datasets[0]),
    }
    any_stride = VolumeSpec.checked("settings", settings | {"size": (256, 256, 256)})
    stride: Any = registry.build(config.name, any_stride, config.options).stride
    return any_stride.updated(**{"size": window_for(volumes, voxel_mm, stride)} | given)


def _validate(model: Checkpoint[VolumeSpec], datasets: list[VolumeSet]) -> dict[str, float]:
    predictor = VolumePredictor(model.spec, TorchBackend(model.network, model.spec))
    scores = {}
    for dataset in (d for d in datasets if d.val):
        most = np.clip(
            _VALIDATED_VOXELS // math.prod(dataset.val[0].grid.shape), 2, _MOST_VALIDATED
        )
        found = evaluate_volumes(predictor, dataset, subsample(dataset.val, int(most)))
        if found.mean_dice is not None:
            scores[f"{dataset.name} mean Dice"] = found.mean_dice
    return scores


def training_task(config: ModelConfig, folders: Sequence[Path], seed: int) -> TrainingTask:
    start = config.start.spec.as_kind(VolumeSpec) if config.start else None
    datasets = [open_volumes(folder) for folder in folders]
    datasets = [dataset.named_like(start) if start else dataset for dataset in datasets]
    for dataset in datasets:
        if not dataset.train:
            raise InputError(f"{dataset.folder}: no training volumes outside val/")
        if leaks := list(dataset.leaks()):
            say(f"Validation will flatter the model, as {leaks[0][0]}. See `kanedge check`.")
        if not dataset.scheme.named and not start:
            say(f"{dataset.name}: the classes are called after their values. {HOW_TO_NAME}")
    spec = _spec(config, datasets, start)
    model = config.built(spec, seed)
    say(
        f"Classes: {', '.join(spec.classes)}. Modalities: {', '.join(spec.modalities)}. "
        + "Window: {}x{}x{} voxels of {:g}x{:g}x{:g} mm".format(*spec.size, *spec.voxel_mm)
    )
    sources = [_source(dataset, spec, _CACHE_BYTES // len(datasets)) for dataset in datasets]
    forgettable = {name for d in datasets for name in d.scheme.classes} < set(spec.classes)
    return TrainingTask(
        model,
        [path for d in datasets for v in d.train for path in (*v.case.files.paths, v.case.label)],
        sources,
        Segmenting(sources, config.entry.weighs_classes, model.network if forgettable else None),
        partial(_validate, model, datasets),
        lambda: model,
        partial(gather_from, spec, datasets, None),
        any(dataset.faults for dataset in datasets),
    )
