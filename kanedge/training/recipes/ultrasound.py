"""Trains the shipped `ultrasound` model, and the finder that proposes boxes for it."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

from kanedge.compiler.validation.gate import Limits
from kanedge.models.checkpoint import Checkpoint, save_checkpoint
from kanedge.tasks.images.calibration import Inputs, gather_from
from kanedge.tasks.images.dataset import Dataset, open_dataset
from kanedge.tasks.images.sources import dataset_source
from kanedge.tasks.images.training import training_task_on, untrained
from kanedge.tasks.prompted import training as prompted
from kanedge.tasks.prompted.augment import MILD, Changes
from kanedge.tasks.prompted.calibration import BoxedInputs
from kanedge.tasks.prompted.intervals import with_interval
from kanedge.tasks.prompted.spec import PromptedSpec
from kanedge.training.adaptation.job import adapt
from kanedge.training.adaptation.scans import MOST_SCANS, boxed_scans
from kanedge.training.job import store, train
from kanedge.training.loop import Schedule
from kanedge.training.recipes.pretrained import load_encoder
from kanedge.training.sources import Source
from kanedge.training.task import ModelConfig

_CLASSES = ("background", "lesion")


def lesion_sets(data: Path, names: tuple[str, ...] = ("busi", "bus-uclm")) -> list[Dataset]:
    """Each set's train/ alone, split again, so that nothing is fitted on val/."""
    sets = [open_dataset(data / name).named_like(_CLASSES) for name in names]
    return [replace(d, examples=d.train) for d in sets]


def train_base(sets: list[Dataset], out: Path, schedule: Schedule) -> Checkpoint[PromptedSpec]:
    model = prompted.untrained(ModelConfig("bayes-sam"), schedule.seed)
    load_encoder(model)
    return train(prompted.training_task_on(model, sets), schedule, out)


def pruned(base: Checkpoint[PromptedSpec], sets: list[Dataset]) -> Checkpoint[PromptedSpec]:
    """Adapted and pruned, with its interval fitted afresh."""
    scans = [scan for dataset in sets for scan in boxed_scans(dataset, MOST_SCANS)]
    return with_interval(adapt(base, scans, channels=4, minutes=10, limits=Limits()).model, sets)


def train_ultrasound(data: Path, out: Path, schedule: Schedule) -> None:
    """`data` holds the folders busi and bus-uclm. The unadapted model is kept beside `out`."""
    sets = lesion_sets(data)
    base = train_base(sets, out, schedule)
    save_checkpoint(base, out.with_suffix(".base.safetensors"))
    model = pruned(base, sets)
    store(model, partial(gather_from, BoxedInputs(model.spec), sets, None), out)


def finder_sources(
    sets: list[Dataset], model: Checkpoint, changes: Changes, shares: tuple[int, ...]
) -> list[Source]:
    return [
        replace(dataset_source(dataset, model.spec), vary=changes.frame, share=share, pooled=False)
        for dataset, share in zip(sets, shares, strict=True)
    ]


def train_finder(data: Path, out: Path, schedule: Schedule) -> None:
    """`data` holds the folders busi, bus-uclm and busi-normal."""
    every = [
        open_dataset(data / n).named_like(_CLASSES) for n in ("busi", "bus-uclm", "busi-normal")
    ]
    sets, settings = every[:2], {"needs_colour": False, "lesion": ()}
    model = untrained(
        ModelConfig("upkan", {"bottlenecks": 4}, settings, tile_scale=0), sets, schedule.seed
    )
    load_encoder(model)
    sources = finder_sources(every, model, Changes(degrees=12), (60, 25, 15))
    model = train(
        training_task_on(model, sets, sources), schedule, out.with_suffix(".first.safetensors")
    )
    # It misses more than it imagines, so a second round has fewer normal scans and milder changes.
    epochs = schedule.epochs and math.ceil(0.65 * schedule.epochs)
    optimizer_config = replace(schedule.optimizer_config, learning_rate=1.5e-3)
    second = replace(
        schedule, epochs=epochs, optimizer_config=optimizer_config, seed=1, early_size=None
    )
    sources = finder_sources(every, model, replace(MILD, degrees=8), (70, 22, 8))
    model = train(training_task_on(model, sets, sources), second, out)
    store(model, partial(gather_from, Inputs(model.spec), sets, None), out)
