"""`kanedge eval`'s tables, which the terminal and the page both show."""

from collections.abc import Sequence
from dataclasses import astuple

from kanedge.reports.tables import Table
from kanedge.tasks.images.evaluation.study import Study


def _fine(value: float | None) -> str | None:
    return None if value is None else f"{value:.4f}"


def score_tables(study: Study, more: Sequence[Table]) -> list[Table]:
    tables = [
        Table(
            "Overlap, in percent",
            ["class", "IoU", "Dice", "IoU per image", "Dice per image"],
            [(name, *astuple(score)) for name, score in study.overall.classes.items()],
        ),
        Table(
            "Outlines in pixels, over the images where both masks hold the class",
            ["class", "HD95", "keypoint error", "MSE", "R2", "images", "missed", "spurious"],
            [
                (name, *astuple(b)[:3], _fine(b.keypoint_r2), *map(str, astuple(b)[4:]))
                for name, b in study.boundaries.items()
            ],
        ),
        *more,
    ]
    if repeated := study.robustness:
        scatters = {f"{name} IoU": scatter for name, scatter in repeated.iou.items()}
        scatters |= {f"{name} Dice": scatter for name, scatter in repeated.dice.items()}
        scatters |= {"severity error": repeated.severity_error} if repeated.severity_error else {}
        tables.append(
            Table(
                f"{repeated.repeats} repeats under changed brightness and noise, in points",
                ["score", "mean", "variance", "band"],
                [(name, s.mean, _fine(s.variance), s.band) for name, s in scatters.items()],
            )
        )
    return tables
