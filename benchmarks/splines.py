"""What splines buy: architectures trained for the same time, over several seeds. Prints JSON."""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Annotated

import cv2
import numpy as np
import torch
import typer
from harness import write_set

from kanedge.arrays import Size
from kanedge.models.forward import TorchBackend
from kanedge.tasks.images.dataset import Dataset, open_dataset
from kanedge.tasks.images.evaluation import evaluate
from kanedge.tasks.images.model_setup import untrained
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.sources import dataset_source
from kanedge.tasks.images.spec import spec_for
from kanedge.training import loop
from kanedge.training.loop import Schedule, Trainer
from kanedge.training.sources import Source
from kanedge.training.task import ModelConfig

MODELS = ("upkan", "upkan-nospline", "ukan")


def decoded(dataset: Dataset, size: Size) -> Source:
    """With every image read beforehand, so that no run's time goes on that."""
    source = dataset_source(dataset, spec_for(dataset.classes, size=size))
    for index in range(source.count):
        source.read(index, np.random.default_rng(0))
    return source


def lesion_iou(config: ModelConfig, dataset: Dataset, source: Source, schedule: Schedule) -> float:
    """Of the set's last class, pooled over val."""
    model = untrained(config, [dataset], schedule.seed)
    trainer = Trainer(model.network, model.spec, [source], schedule, dict)
    with TemporaryDirectory() as folder:
        trainer.fit(Path(folder, "state"), "")
    predictor = ImagePredictor(model.spec, TorchBackend(model.network, model.spec))
    return [*evaluate(predictor, dataset, dataset.val).classes.values()][-1].iou or 0.0


def on_one_cores_clock() -> None:
    """Budgets count this process's own time, so that other work takes nothing from a run."""
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    loop.time = SimpleNamespace(monotonic=time.process_time)


def main(
    data: Annotated[list[Path] | None, typer.Argument()] = None,
    minutes: float = 0.75,
    seeds: int = 3,
    size: int = 128,
    quick: bool = False,
) -> None:
    """DATA are labelled sets. --quick only checks the script, on synthetic images."""
    if bool(data) == quick:
        raise typer.BadParameter("give DATA, or --quick")
    figures, sides = {}, (64, 64) if quick else (size, size)
    on_one_cores_clock()
    with TemporaryDirectory() as scratch:
        data = data or [write_set(Path(scratch), 6, 2, 48, ("background", "lesion"), (0, 1, 1))]
        for dataset in map(open_dataset, data):
            source = decoded(dataset, sides)
            for name in MODELS[:2] if quick else MODELS:
                config = ModelConfig(name, settings={"size": sides}, tile_scale=0)
                budget = (None, 10) if quick else (minutes, None)
                scores = [
                    lesion_iou(config, dataset, source, Schedule(*budget, seed=seed))
                    for seed in range(2 if quick else seeds)
                ]
                figures[f"{dataset.name}, {name}, mean IoU"] = np.mean(scores)
                figures[f"{dataset.name}, {name}, sd"] = np.std(scores, ddof=1)
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
