"""`run`, `eval` and `check` for signals."""

import sys
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

from kanedge.cli import tables
from kanedge.cli.options import RunRequest
from kanedge.errors import InputError

if TYPE_CHECKING:
    from kanedge.tasks.signals.predictor import SignalPredictor

_MOST_LISTED = 50


def run(predictor: "SignalPredictor", request: RunRequest) -> int:
    """Gives the number of inputs that failed."""
    from kanedge.tasks.signals.run import Form, run_signals

    form: Form = "json" if request.json else "csv" if request.csv else "table"
    return run_signals(
        predictor, request.sources, form, sys.stdout, request.out, request.most, request.link
    )


def evaluate(
    predictor: "SignalPredictor",
    model: str,
    data: Path,
    out: Path | None,
    json: bool,
    held_out: bool,
) -> int:
    """Gives the number of windows and files that were left out."""
    from kanedge.progress import say
    from kanedge.tasks.signals.dataset import open_signals
    from kanedge.tasks.signals.evaluation import evaluate_signals
    from kanedge.tasks.signals.report import signal_tables, write_signal_report

    if held_out:
        raise InputError("--held-out is for images. Put the signals to score in val/.")
    found = open_signals(data, predictor.spec)
    split, examples = found.scored()
    result = evaluate_signals(predictor, examples)
    if json:
        facts = {"model": model, "data": str(data), "split": split, "left_out": len(found.left_out)}
        more = {
            "mending": {name: asdict(errors) for name, errors in result.mending.items()},
            "generating": result.generating and asdict(result.generating),
        }
        print(dumps(facts | asdict(result.flagging) | more))
    else:
        for title, headings, rows in signal_tables(result):
            print(title)
            tables.show(headings, rows)
            print()
        print(f"{len(examples)} windows of {data}" + (f" ({split})" if split else ""))
    if not split:
        say("Every window was scored. If the model was trained on them, the figures flatter it.")
    for fault in found.left_out[:_MOST_LISTED]:
        say(f"Left out: {fault}")
    if out:
        say(f"Wrote {write_signal_report(predictor, found, result, out)}")
    return len(found.left_out)


def check(data: Path, json: bool) -> bool | None:
    """Whether the set passes. None where it holds no signals."""
    from kanedge.tasks.signals.audit import audit_signals
    from kanedge.tasks.signals.dataset import KINDS

    if not (report := audit_signals(data)):
        return None
    found, levels = report.found, {"error": report.errors, "warning": report.warnings}
    form = "beats" if found.aligned else "sliding windows"
    if json:
        facts = {"data": str(data), "passed": not report.errors, "format": form}
        sizes = {"windows": len(found.examples), "length": found.length, "splits": report.counts}
        findings = [{"level": k, "message": text} for k, texts in levels.items() for text in texts]
        print(dumps(facts | sizes | {"findings": findings}))
        return not report.errors
    print(f"{data}: {len(found.examples)} {form} of {found.length} samples")
    rows = [(split, *map(str, kinds.values())) for split, kinds in report.counts.items()]
    tables.show(["split", *KINDS.values()], rows)
    for level, texts in levels.items():
        for text in texts[:_MOST_LISTED]:
            print(f"{level}: {text}")
        if texts[_MOST_LISTED:]:
            print(f"and {len(texts) - _MOST_LISTED} more, which --json lists")
    print("It has errors to mend." if report.errors else "No errors.")
    return not report.errors
