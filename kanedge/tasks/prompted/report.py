"""`kanedge eval` for a prompted model: the scores of images, and those of boxes."""

from dataclasses import asdict, replace
from functools import partial

from kanedge.reports.tables import Table
from kanedge.tasks.images.evaluation.study import study
from kanedge.tasks.images.report import scored_set, summary_of
from kanedge.tasks.interface import EvalRequest, Summary
from kanedge.tasks.prompted.evaluation import evaluate_prompted, read_boxed
from kanedge.tasks.prompted.predictor import PromptedPredictor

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


def summarize(model: PromptedPredictor, request: EvalRequest) -> Summary:
    dataset, margin = scored_set(model, request), request.margin
    found = study(model, dataset, request.repeats, partial(read_boxed, margin=margin))
    boxed = evaluate_prompted(model, dataset, dataset.examples, margin)
    table = Table(
        "With a box around each image's largest lesion",
        ["", f"box {margin:g} px loose", f"0 to {2 * margin:g} px loose"],
        [
            (label, getattr(boxed.even, k), getattr(boxed.loose, k))
            for k, label in _BOX_SCORES.items()
        ],
    )
    summary = summary_of(model, dataset, found, [table])
    return replace(summary, facts=summary.facts | {"prompted": asdict(boxed)})
