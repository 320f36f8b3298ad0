"""`kanedge eval`'s tables, which the terminal and the page both show."""

from dataclasses import astuple

from kanedge.reports.tables import Table
from kanedge.tasks.images.evaluation.study import Study
from kanedge.tasks.prompted.evaluation import PromptedEvaluation

_BOX_SCORES = {
    "dice": "Dice per image",
    "ellipse_dice": "Dice of an ellipse in the box less its margin",
    "uncertainty_auroc": "AUROC of uncertainty for wrong pixels",
    "entropy_auroc": "AUROC of plain entropy",
    "interval_coverage_pct": "% of true areas within the interval",
    "flagged_pct": "% flagged to check",
    "flagged_dice": "Dice of the flagged",
    "unflagged_dice": "Dice of the rest",
}


def _fine(value: float | None) -> str | None:
    return None if value is None else f"{value:.4f}"


def score_tables(study: Study, prompted: PromptedEvaluation | None) -> list[Table]:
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
    ]
    if prompted:
        margin = f"{prompted.margin_px:g} px"
        rows = [
            (label, getattr(prompted.even, field), getattr(prompted.loose, field))
            for field, label in _BOX_SCORES.items()
        ]
        headings = ["", f"box {margin} loose", f"0 to {2 * prompted.margin_px:g} px loose"]
        tables.append(Table("With a box around each image's largest lesion", headings, rows))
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
