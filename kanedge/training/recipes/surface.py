"""Trains the shipped `surface` model."""

from pathlib import Path

from kanedge.models.checkpoint import Checkpoint
from kanedge.tasks.images.dataset import Dataset, open_dataset
from kanedge.tasks.images.training import training_task_on, untrained
from kanedge.training.job import fit
from kanedge.training.loop import Schedule
from kanedge.training.recipes.pretrained import load_encoder
from kanedge.training.task import ModelConfig


def untrained_surface(pitting: Dataset, seed: int) -> Checkpoint:
    settings = {
        # Two such tiles cover a frame of 1130x460, with little to spare.
        "size": (384, 256),
        "needs_colour": False,
        "lesion": pitting.classes[1:],
        "grade_limits": (0.01, 0.5, 2.0),
    }
    model = untrained(ModelConfig("upkan", settings=settings, tile_scale=0.54), [pitting], seed)
    load_encoder(model)
    return model


def train_surface(data: Path, out: Path, schedule: Schedule) -> None:
    """`data` holds the folder pitting."""
    pitting = open_dataset(data / "pitting")
    fit(training_task_on(untrained_surface(pitting, schedule.seed), [pitting]), schedule, out)
