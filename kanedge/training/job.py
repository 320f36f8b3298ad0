"""From labelled folders to a checkpoint that exports with no data at hand."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kanedge.compiler.build import with_checked_choices
from kanedge.compiler.evidence import Evidence
from kanedge.figures import check_figure_destination
from kanedge.models.checkpoint import Checkpoint, keep_earlier, save_checkpoint
from kanedge.runtime.signals.spec import SignalSpec
from kanedge.runtime.spec import ModelSpec, S, Spec
from kanedge.runtime.volumes.spec import VolumeSpec
from kanedge.training import images, signals, volumes
from kanedge.training.course import Course, Design
from kanedge.training.curves import write_curves
from kanedge.training.loop import Schedule, Trainer
from kanedge.training.team import Team, joined

_COURSES: dict[type[Spec], Callable[[Design, Sequence[Path], int], Course]] = {
    ModelSpec: images.course,
    VolumeSpec: volumes.course,
    SignalSpec: signals.course,
}


def course_for(design: Design, folders: Sequence[Path], seed: int) -> Course:
    return _COURSES[design.entry.kind](design, folders, seed)


def _run_name(course: Course, schedule: Schedule) -> str:
    """The same for the same command on the same files, wherever they have moved."""
    model, files = course.model, [(path.name, path.stat().st_size) for path in course.files]
    digest = hashlib.sha256(repr((model.architecture, model.spec, schedule, files)).encode())
    for tensor in model.network.state_dict().values():
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


def curves_path(out: Path) -> Path:
    return out.with_suffix(".curves.png")


def train(
    course: Course, schedule: Schedule, out: Path, team: Team | None = None
) -> Checkpoint[Any]:
    """Fit the weights and all else that is learned."""
    check_figure_destination(curves_path(out))
    model = course.model
    trainer = Trainer(
        model.network, model.spec, course.sources, schedule, course.validate, course.objective, team
    )
    history = trainer.fit(out.with_suffix(".resume"), _run_name(course, schedule))
    if team and not team.leads:
        return model
    write_curves(history, curves_path(out))
    return replace(course.finished(), choices=None)


def store(model: Checkpoint[S], evidence: Callable[[], Evidence], out: Path) -> Checkpoint[S]:
    """Write a trained model, with the record that lets it export with no data at hand."""
    keep_earlier(out)
    save_checkpoint(model, out)
    if getattr(model.network, "compiles", True):
        save_checkpoint(model := with_checked_choices(model, evidence), out)
    out.with_suffix(".resume").unlink(missing_ok=True)
    return model


def fit(course: Course, schedule: Schedule, out: Path) -> Checkpoint[Any] | None:
    """Train and store. Under `torchrun`, only the first process stores, and the others get None."""
    with joined() as team:
        model = train(course, schedule, out, team)
    return store(model, course.evidence, out) if team.leads else None
