"""Training a prompted model: as one of images, but on boxed views, and with its uncertainty."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from kanedge.arrays import subsample
from kanedge.errors import InputError
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.tasks.images import training as images
from kanedge.tasks.images.calibration import gather_from
from kanedge.tasks.images.dataset import Dataset, open_dataset
from kanedge.tasks.images.mark_limits import ood_limit
from kanedge.tasks.images.model_setup import spec_settings
from kanedge.tasks.images.provenance import trained_on
from kanedge.tasks.images.quality import split_score
from kanedge.tasks.prompted.calibration import BoxedInputs
from kanedge.tasks.prompted.evaluation import evaluate_prompted
from kanedge.tasks.prompted.folders import outlier_sources
from kanedge.tasks.prompted.intervals import with_uncertainty
from kanedge.tasks.prompted.predictor import PromptedPredictor
from kanedge.tasks.prompted.sources import dataset_source
from kanedge.tasks.prompted.spec import PromptedSpec
from kanedge.training.task import ModelConfig, TrainingTask

_MOST_VALIDATED, _MOST_FAMILIAR = 50, 300


def untrained(config: ModelConfig, seed: int) -> Checkpoint[PromptedSpec]:
    if config.tile_scale:
        raise InputError("a prompted model has no tiles. Leave out --tile-scale.")
    inherited: dict[str, Any] = {"unfamiliar_above": 0.0}
    if config.start:
        inherited |= config.start.spec.model_dump(
            exclude={"needs_colour", "familiar"}, exclude_none=True
        )
    spec = PromptedSpec.checked("settings", spec_settings(config, inherited))
    return config.built(spec, seed)


def _validate(model: Checkpoint[PromptedSpec], datasets: list[Dataset]) -> dict[str, float]:
    predictor = PromptedPredictor(model.spec, TorchBackend(model.network, model.spec))
    return {
        f"{d.name} Dice": evaluate_prompted(
            predictor, d, subsample(d.val, _MOST_VALIDATED)
        ).loose.dice
        for d in datasets
        if d.val
    }


def with_ood_limit(
    model: Checkpoint[PromptedSpec], datasets: list[Dataset]
) -> Checkpoint[PromptedSpec]:
    spec, backend = model.spec, TorchBackend(model.network, model.spec)
    views = (
        pixels
        for d in datasets
        for pixels in BoxedInputs(spec).labelled(
            d, subsample(d.train, _MOST_FAMILIAR // len(datasets))
        )
    )
    scores = (split_score(backend.logits(pixels), spec)[1] for pixels in views)
    return replace(model, spec=spec.updated(unfamiliar_above=ood_limit(scores, spec)))


def _finished(model: Checkpoint[PromptedSpec], datasets: list[Dataset]) -> Checkpoint[PromptedSpec]:
    spec = model.spec.updated(trained_on=trained_on(datasets, model.spec.trained_on))
    return with_uncertainty(with_ood_limit(replace(model, spec=spec), datasets), datasets)


def training_task_on(model: Checkpoint[PromptedSpec], data: images.TrainingData) -> TrainingTask:
    spec, datasets = model.spec, data.datasets
    sources = [dataset_source(dataset, spec) for dataset in datasets]
    sources += outlier_sources(data.folders, spec, sum(source.share for source in sources))
    return replace(
        images.training_task_on(model, data, sources),
        validate=partial(_validate, model, datasets),
        finished=partial(_finished, model, datasets),
        calibration_data=partial(gather_from, BoxedInputs(model.spec), datasets, None),
    )


def training_task(config: ModelConfig, folders: Sequence[Path], seed: int) -> TrainingTask:
    if not folders or config.teacher or any(label != "background" for label, _ in config.folders):
        raise InputError("a prompted model learns from labelled sets and --background alone")
    data = images.TrainingData.opened([open_dataset(folder) for folder in folders], config.folders)
    return training_task_on(untrained(config, seed), data)
