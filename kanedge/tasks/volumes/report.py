"""The tables and pages of `kanedge eval` and `kanedge check`, for volumes."""

from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING

from kanedge.data.audit import Finding
from kanedge.metrics.segmentation import IGNORE
from kanedge.reports import write_page
from kanedge.reports.pictures import data_uri
from kanedge.reports.tables import Table
from kanedge.tasks.volumes.audit import VolumeAudit
from kanedge.tasks.volumes.evaluation import compared
from kanedge.tasks.volumes.predictor import VolumePredictor
from kanedge.tasks.volumes.slices import colours, fullest_point, slices

if TYPE_CHECKING:  # It needs SciPy, which `check` does without.
    from kanedge.tasks.volumes.study import VolumeStudy

_SHOWN = 12


def _row(name: str, values: tuple[float | None, ...]) -> list[str | float | None]:
    return [name, *(str(value) if isinstance(value, int) else value for value in values)]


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
            [_row(name, astuple(gap)) for name, gap in study.boundaries.items()],
        ),
    ]
    if study.rules:
        scores = ["lesion-wise Dice", "lesion-wise HD95 mm", "Dice", "HD95 mm"]
        tables.append(
            Table(
                f"Regions, by the rules of {study.rules}",
                ["region", *scores, "lesions found", "missed", "spurious"],
                [_row(name, astuple(score)) for name, score in study.regions.items()],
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


def summary(study: "VolumeStudy") -> str:
    dataset, mean = study.dataset, study.overall.mean_dice
    text = f"{study.overall.volumes} volumes of {dataset.folder}"
    text += f" ({dataset.scored_split})" if dataset.scored_split else ""
    return text if mean is None else f"{text}. Mean Dice: {mean:.2f}"


def write_scores(model: VolumePredictor, study: "VolumeStudy", out: Path) -> Path:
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
        summary=summary(study),
        findings=[Finding("warning", "scores", text) for text in cautions(study)],
        tables=score_tables(study),
        heading="Worst volumes",
        hint="By their worst class, cut where most is wrong. The label is above the prediction.",
        legend=colours(classes),
        figures=figures,
    )


def audit_summary(audit: VolumeAudit) -> str:
    dataset = audit.dataset
    text = f"{dataset.folder}: {len(dataset.volumes)} volumes"
    if not dataset.volumes:
        return text
    counts = ", ".join(f"{len(some)} {split}" for split, some in audit.splits.items())
    text += f" ({', '.join(dataset.modalities)}), read as {dataset.layout}: {counts}"
    return text + " (val held out by kanedge)" * audit.held_out


def class_table(audit: VolumeAudit) -> Table:
    return Table(
        "Classes",
        ["class", "value", "median ml", *(f"{split} volumes" for split in audit.splits)],
        [_row(n, (c.value, c.median_ml, *c.volumes.values())) for n, c in audit.classes.items()],
    )


def write_audit(audit: VolumeAudit, findings: list[Finding], out: Path) -> Path:
    dataset, figures = audit.dataset, []
    for volume in dataset.volumes[:: len(dataset.volumes) // _SHOWN + 1]:
        scan, labels = dataset.read(volume, dataset.modalities)
        picture = slices(scan, labels, dataset.scheme.classes, dataset.modalities)
        figures.append((volume.case.name, [data_uri(picture)]))
    return write_page(
        out,
        "check",
        template="volumes",
        title=f"{dataset.name}: data check",
        summary=audit_summary(audit),
        findings=findings,
        tables=[class_table(audit)],
        heading="Contact sheet",
        hint="Every outline should lie on what it names, and each letter on its side of the body.",
        legend=colours(dataset.scheme.classes),
        figures=figures,
    )
