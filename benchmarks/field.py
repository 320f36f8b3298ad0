"""`leaf`'s recipe with other architectures, or with a crop left out, scored on val. Prints JSON."""

import json
import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from splines import on_one_cores_clock

from kanedge.data.folders import PhotoFolders
from kanedge.models.architecture import OptimizerConfig
from kanedge.models.checkpoint import load_checkpoint
from kanedge.tasks.images.dataset import open_scored
from kanedge.tasks.images.evaluation import evaluate
from kanedge.tasks.images.evaluation.folders import score_photos, summed
from kanedge.tasks.images.mark_limits import predictor_of
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.training import teacher
from kanedge.training.job import train
from kanedge.training.loop import Schedule
from kanedge.training.recipes.leaf import DESIGN, leaf_task

SETS, CROPS = ("coffee", "potato", "plantdoc", "rice"), ("bean", "blackgram")
SKIPPED = 77


def scores(model: ImagePredictor, data: Path) -> dict[str, float]:
    figures = {}
    for name in SETS:
        dataset = open_scored(data / name)
        found = evaluate(model, dataset, dataset.examples).classes["lesion"]
        figures[f"{name} lesion IoU"] = found.iou or 0
    for crop in CROPS:
        healthy = data / crop / "val/healthy"
        diseased = [folder for folder in sorted(healthy.parent.iterdir()) if folder != healthy]
        found = summed(score_photos(model, PhotoFolders([healthy], diseased).listed("val")))
        figures[f"{crop} healthy over 1%"] = found.labels["healthy"].over_1_pct
        figures[f"{crop} disease found"] = found.disease_found_pct
        figures[f"{crop} AUROC"] = found.auroc
    return figures


def few_of(data: Path, copy: Path) -> Path:
    """The first two files of each folder."""
    for name in (*SETS, *CROPS, "plantvillage", "canopy", "scenes", "pitting"):
        for folder, _, files in os.walk(data / name):
            (there := copy / Path(folder).relative_to(data)).mkdir(parents=True)
            for file in sorted(files)[:2]:
                (there / file).write_bytes(Path(folder, file).read_bytes())
    return copy


def main(
    data: Annotated[Path | None, typer.Argument(envvar="KANEDGE_DATA")] = None,
    model: Annotated[list[str] | None, typer.Option()] = None,
    minutes: float = 5,
    seed: int = 0,
    start: Annotated[Path | None, typer.Option("--from")] = None,
    leave_out: str | None = None,
    labels: Path = Path("runs/field.labels"),
    quick: bool = False,
) -> None:
    """DATA is as for `make leaf`, with rice. --labels keeps the teacher's work for the next run.

    --quick only checks the script, on a few photos, and prints how many scores it got.
    """
    if data is None:
        typer.echo("give DATA, or set KANEDGE_DATA", err=True)
        raise typer.Exit(SKIPPED)
    on_one_cores_clock()
    schedule, figures = Schedule(minutes, None, OptimizerConfig(16, 2.5e-3), seed), {}
    with TemporaryDirectory() as scratch:
        if quick:
            data, labels = few_of(data, Path(scratch, "data")), Path(scratch, "labels")
            teacher._FEWEST_STEPS, teacher._SIZE = 2, (56, 56)
            schedule, model = replace(schedule, minutes=0.01), ["upkan"]
        labels.parent.mkdir(exist_ok=True)
        for name in model or ("upkan", "upkan-nospline"):
            design, first = replace(DESIGN, architecture=name), start and load_checkpoint(start)
            task = replace(leaf_task(data, labels, first, seed, design, leave_out), validate=dict)
            trained = train(task, schedule, Path(scratch, f"{name}.safetensors"))
            figures[name] = scores(predictor_of(trained), data)
    print(json.dumps({"scores": len(figures["upkan"])} if quick else figures, indent=1))


if __name__ == "__main__":
    typer.run(main)
