"""From labelled folders to a checkpoint that exports with no data at hand."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kanedge import tasks
from kanedge.compiler.pipeline import with_checked_choices
from kanedge.compiler.validation.data import CalibrationData
from kanedge.errors import CheckFailed, InputError
from kanedge.figures import check_figure_destination
from kanedge.models.checkpoint import Checkpoint, keep_earlier, save_checkpoint
from kanedge.runtime.spec import S
from kanedge.training.curves import write_curves
from kanedge.training.distributed import DistributedContext, joined
from kanedge.training.loop import Schedule, Trainer
from kanedge.training.task import ModelConfig, TrainingTask


def training_task_for(config: ModelConfig, folders: Sequence[Path], seed: int) -> TrainingTask:
    task = tasks.of(config.entry.kind)
    if (config.folders or config.teacher) and not task.has("folders"):
        raise InputError(f"{config.name} learns only from labelled sets, and has no teacher")
    if not folders and not (config.folders and config.start):
        raise InputError("give a labelled set, or --from and a folder such as --healthy")
    return task.module("training").training_task(config, folders, seed)


def _run_name(training_task: TrainingTask, schedule: Schedule) -> str:
    """The same for the same command on the same files, wherever they have moved."""
    model, files = (
        training_task.model,
        [(path.name, path.stat().st_size) for path in training_task.files],
    )
    digest = hashlib.sha256(repr((model.architecture, model.spec, schedule, files)).encode())
    for tensor in model.network.state_dict().values():
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


def curves_path(out: Path) -> Path:
    return out.with_suffix(".curves.png")


def labels_path(out: Path) -> Path:
    return out.with_suffix(".resume-labels")


def _tidy(out: Path) -> None:
    for path in (out.with_suffix(".resume"), labels_path(out)):
        path.unlink(missing_ok=True)


def train(
    training_task: TrainingTask,
    schedule: Schedule,
    out: Path,
    world: DistributedContext | None = None,
) -> Checkpoint[Any]:
    """Fit the weights and all else that is learned."""
    check_figure_destination(curves_path(out))
    model = training_task.model
    trainer = Trainer(
        model.network,
        model.spec,
        training_task.sources,
        schedule,
        training_task.validate,
        training_task.objective,
        world,
    )
    history = trainer.fit(out.with_suffix(".resume"), _run_name(training_task, schedule))
    if world and not world.leads:
        return model
    write_curves(history, curves_path(out))
    model = replace(training_task.finished(), choices=None)
    model, lost = training_task.checked(model) if training_task.checked else (model, None)
    if lost:
        keep_earlier(rejected := out.with_suffix(".rejected.safetensors"))
        save_checkpoint(model, rejected)
        _tidy(out)
        raise CheckFailed(
            f"the fine-tuned model is worse than the one it started from ({lost}), so {out} was "
            f"not written. Train for longer or on more varied photos. It is kept as {rejected}."
        )
    return model


def store(
    model: Checkpoint[S], calibration_data: Callable[[], CalibrationData], out: Path
) -> Checkpoint[S]:
    """Write a trained model, with the record that lets it export with no data at hand."""
    keep_earlier(out)
    save_checkpoint(model, out)
    if getattr(model.network, "compiles", True):
        save_checkpoint(model := with_checked_choices(model, calibration_data), out)
    _tidy(out)
    return model


def fit(training_task: TrainingTask, schedule: Schedule, out: Path) -> Checkpoint[Any] | None:
    """Train and store. Under `torchrun`, only the first process stores, and the others get None."""
    with joined() as world:
        model = train(training_task, schedule, out, world)
    return store(model, training_task.calibration_data, out) if world.leads else None
