"""The registry of tasks: the kinds of model, each in a folder of its own.

Shared code never asks which task it has. It calls `of(spec).module(NAME)`, which gives that task's
module of an agreed name. docs/architecture.md lists the names, and what each module provides.
"""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from kanedge.errors import InputError
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.spec import Spec


@dataclass(frozen=True)
class Task:
    """Its modules are imported on first use, so a device loads only what it runs."""

    package: str
    spec_class: str
    predictor_class: str

    def has(self, name: str) -> bool:
        return find_spec(f"{self.package}.{name}") is not None

    def module(self, name: str) -> Any:
        if not self.has(name):
            raise InputError(f"this kind of model has no {name}: {self.package} lacks that module")
        return import_module(f"{self.package}.{name}")


TASKS = {
    "images": Task("kanedge.tasks.images", "ImageSpec", "ImagePredictor"),
    "prompted": Task("kanedge.tasks.prompted", "PromptedSpec", "PromptedPredictor"),
    "signals": Task("kanedge.tasks.signals", "SignalSpec", "SignalPredictor"),
    "volumes": Task("kanedge.tasks.volumes", "VolumeSpec", "VolumePredictor"),
}
"""By the `takes` of their specs. `kanedge check` offers a folder to the last one first."""


def of(spec: Spec | type[Spec]) -> Task:
    return next(task for task in TASKS.values() if spec.__module__ == f"{task.package}.spec")


def predictor_for(spec: Spec, backend: Backend, label: str = "") -> Any:
    task = of(spec)
    return getattr(task.module("predictor"), task.predictor_class)(spec, backend, label)


def _read_spec(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    # A prompted model is stored as one of images with `prompting`. Formats 1 and 2 have no `takes`.
    name = "prompted" if stored.get("prompting") is not None else str(stored.get("takes", "images"))
    if not (task := TASKS.get(name)):
        raise ValueError(f"a model of {name} needs a newer kanedge")
    return getattr(task.module("spec"), task.spec_class).model_validate(stored)


StoredSpec = Annotated[SerializeAsAny[Spec], BeforeValidator(_read_spec)]
"""A field that holds any task's spec."""
