"""Trains the shipped `leaf` model."""

from dataclasses import replace
from pathlib import Path

from kanedge.tasks.images.dataset import open_dataset
from kanedge.tasks.images.sources import dataset_source
from kanedge.tasks.images.training import training_task_on, untrained
from kanedge.training.job import fit
from kanedge.training.loop import Schedule
from kanedge.training.recipes import leaf_sources
from kanedge.training.recipes.pretrained import load_encoder
from kanedge.training.task import ModelConfig

_SIZE = (320, 256)  # Cameras are wider than tall, and lesion edges gain from every pixel.


def train_leaf(data: Path, out: Path, schedule: Schedule) -> None:
    """`data` holds the folders coffee, potato, plantdoc and pitting."""
    datasets = [open_dataset(data / name) for name in ("coffee", "potato", "plantdoc")]
    model = untrained(ModelConfig("upkan", settings={"size": _SIZE}), datasets, schedule.seed)
    load_encoder(model)
    coffee, potato, plantdoc = (dataset_source(dataset, model.spec) for dataset in datasets)
    empty = leaf_sources.empty_frames(data / "pitting" / "train", share=4.5)
    sources = [
        replace(leaf_sources.favouring_lesions(coffee), share=40),
        replace(potato, share=29),
        replace(leaf_sources.with_foliage(plantdoc), share=16),
        leaf_sources.pasted_leaves([coffee, potato], empty, share=8),
        leaf_sources.synthetic_leaves(share=2.5),
        empty,
    ]
    fit(training_task_on(model, datasets, sources), schedule, out)
