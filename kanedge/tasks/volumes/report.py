"""`kanedge eval` for a model of volumes: its tables, and a page with its worst volumes."""

from dataclasses import asdict, astuple
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kanedge.data.audit import Issue
from kanedge.errors import InputError, require_extra
from kanedge.metrics.segmentation import IGNORE
from kanedge.reports import write_page
from kanedge.reports.pictures import data_uri
from kanedge.reports.tables import Table, table_row
from kanedge.tasks.interface import EvalRequest, Summary
from kanedge.tasks.volumes.dataset import open_scored_volumes
from kanedge.tasks.volumes.evaluation import compared
from kanedge.tasks.volumes.predictor import VolumePredictor
from kanedge.tasks.volumes.slices import colours, fullest_point, slices

if TYPE_CHECKING:  # It needs SciPy, whose absence `summarize` explains.
    from kanedge.tasks.volumes.study import VolumeStudy


def score_tables(study: "VolumeStudy") -> list[Table]:
    tables = [
        Table(
            "Overlap, in percent",
            ["class", "IoU", "Dice", "IoU per volume", "Dice per volume"],
            [(name, *astuple(score)) for name, score in study.overall.classes.items()],
        ),
        Table(
            "Surfaces and sizes, as means over the volumes",
            ["class", "HD95 mm", "true ml", "error ml", "bias ml", "missed", "spurious"],
            [table_row(name, astuple(gap)) for name, gap in study.boundaries.items()],
        ),
    ]
    if study.rules:
        scores = ["lesion-wise Dice", "lesion-wise HD95 mm", "Dice", "HD95 mm"]
        tables.append(
            Table(
                f"Regions, by the rules of {study.rules}",
                ["region", *scores, "lesions found", "missed", "spurious"],
                [table_row(name, astuple(score)) for name, score in study.regions.items()],
            )
        )
    return tables


def cautions(study: "VolumeStudy") -> list[str]:
    dataset, found = study.dataset, []
    if not dataset.scored_split:
        found.append("Every volume was scored. If the model was trained on them, use --held-out.")
    if study.unscaled:
        found.append(
            f"{study.unscaled} volumes have no scale, so they count in no distance or size. "
            "`kanedge check` says why."
        )
    if dataset.faults:
        found.append(f"{len(dataset.faults)} could not be used, and are in no score.")
    if dataset.layout == "BraTS" and not study.rules:
        found.append("For lesion-wise scores, name the classes netc, snfh, et and perhaps rc.")
    return found


def _write_page(model: VolumePredictor, study: "VolumeStudy", line: str, out: Path) -> Path:
    classes, modalities, figures = study.dataset.scheme.classes, model.spec.modalities, []
    for one in study.worst:
        scan, truth, found = compared(model, study.dataset, one.volume)
        found[truth == IGNORE] = IGNORE
        point = fullest_point(scan, truth != found)
        pictures = [data_uri(slices(scan, m, classes, modalities, point)) for m in (truth, found)]
        figures.append((f"Dice {one.dice:.1f}: {one.volume.case.name}", pictures))
    return write_page(
        out,
        "eval",
        template="volumes",
        title=f"{model.label} on {study.dataset.name}",
        summary=line,
        findings=[Issue("warning", "scores", text) for text in cautions(study)],
        tables=score_tables(study),
        heading="Worst volumes",
        hint="By their worst class, cut where most is wrong. The label is above the prediction.",
        legend=colours(classes),
        figures=figures,
    )


def summarize(model: VolumePredictor, request: EvalRequest) -> Summary:
    if request.repeats:
        raise InputError("--repeats is for models of images")
    require_extra("volumes", "Scoring volumes")
    from kanedge.tasks.volumes.study import study_volumes

    study = study_volumes(model, dataset := open_scored_volumes(request.data, request.held_out))
    data, split = request.data, dataset.scored_split
    facts = {
        "data": str(data / split if split and (data / split).is_dir() else data),
        "split": split,
        "left_out": len(dataset.faults),
        "images": study.overall.volumes,
        **asdict(study.overall),
        "boundaries": {name: asdict(gap) for name, gap in study.boundaries.items()},
        "rules": study.rules,
        "regions": {name: asdict(score) for name, score in study.regions.items()},
        "worst": [{"source": v.volume.case.files.name, "dice": v.dice} for v in study.worst],
    }
    line = f"{study.overall.volumes} volumes of {dataset.folder}" + f" ({split})" * bool(split)
    if (mean := study.overall.mean_dice) is not None:
        line += f". Mean Dice: {mean:.2f}"
    page = partial(_write_page, model, study, line)
    return Summary(facts, [*score_tables(study), line], bool(dataset.faults), cautions(study), page)
