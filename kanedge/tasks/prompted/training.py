"""Training a prompted model: as one of images, but on boxed views, and with its uncertainty."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from kanedge.arrays import subsample
from kanedge.errors import InputError
from kanedge.io.photos import read_photo
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.tasks.images import training as images
from kanedge.tasks.images.calibration import gather_from
from kanedge.tasks.images.dataset import Dataset, open_dataset
from kanedge.tasks.images.provenance import trained_on
from kanedge.tasks.images.quality import learn_familiar
from kanedge.tasks.images.texture import texture
from kanedge.tasks.prompted.calibration import BoxedInputs
from kanedge.tasks.prompted.evaluation import evaluate_prompted
from kanedge.tasks.prompted.intervals import with_uncertainty
from kanedge.tasks.prompted.predictor import PromptedPredictor
from kanedge.tasks.prompted.sources import dataset_source
from kanedge.tasks.prompted.spec import PromptedSpec
from kanedge.training.task import ModelConfig, TrainingTask

_MOST_VALIDATED, _MOST_FAMILIAR = 50, 300


def untrained(config: ModelConfig, seed: int) -> Checkpoint[PromptedSpec]:
    if config.tile_scale:
        raise InputError("a prompted model has no tiles. Leave out --tile-scale.")
    inherited = config.start.spec.model_dump(exclude={"needs_colour"}) if config.start else {}
    spec = PromptedSpec.checked("settings", images.spec_settings(config, inherited))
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


def _finished(model: Checkpoint[PromptedSpec], datasets: list[Dataset]) -> Checkpoint[PromptedSpec]:
    examples = (e for d in datasets for e in subsample(d.train, _MOST_FAMILIAR // len(datasets)))
    textures = np.array([texture(read_photo(example.image).rgb) for example in examples])
    spec = model.spec.updated(
        trained_on=trained_on(datasets, model.spec.trained_on),
        familiar=learn_familiar(textures, "texture", []),
    )
    return with_uncertainty(replace(model, spec=spec), datasets)


def training_task_on(model: Checkpoint[PromptedSpec], datasets: list[Dataset]) -> TrainingTask:
    sources = [dataset_source(dataset, model.spec) for dataset in datasets]
    return replace(
        images.training_task_on(model, datasets, sources),
        validate=partial(_validate, model, datasets),
        finished=partial(_finished, model, datasets),
        calibration_data=partial(gather_from, BoxedInputs(model.spec), datasets, None),
    )


def training_task(config: ModelConfig, folders: Sequence[Path], seed: int) -> TrainingTask:
    datasets = [open_dataset(folder) for folder in folders]
    return training_task_on(untrained(config, seed), datasets)
