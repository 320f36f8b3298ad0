"""An autoencoder's report: its five tasks, its latent map, and how its loss drifts."""

from dataclasses import asdict, astuple
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.reports import write_page
from kanedge.reports.tables import Table
from kanedge.tasks.interface import EvalRequest, Summary
from kanedge.tasks.signals.augment import gap
from kanedge.tasks.signals.dataset import KINDS, SignalSet, SignalWindow, open_signals
from kanedge.tasks.signals.evaluation import (
    GAP,
    NOISE,
    SignalEvaluation,
    evaluate_signals,
    every_nth,
    scored,
)
from kanedge.tasks.signals.predictor import SignalPredictor

COLOURS = {False: "#2a6fb0", True: "#d9642a", None: "#7d857a"}
_GIVEN, _MADE, _TRUE = "#a9b0a6", "#2a6fb0", "#20261f"
_MOST_SHOWN, _MOST_LISTED = 2000, 50
Panel = tuple[str, list[tuple[str, Array]]]


def _cells(*values: float | None) -> list[str]:
    return ["-" if v is None else str(v) if isinstance(v, int) else f"{v:.4f}" for v in values]


def signal_tables(result: SignalEvaluation) -> list[Table]:
    flags = ["windows", "abnormal", "flagged", "threshold", "AUROC", "sensitivity", "specificity"]
    errors = ["", "windows", "reconstruct", "denoise", "best low-pass", "fill", "interpolation"]
    tables = [
        Table("Flagging anomalies", flags, [_cells(*astuple(result.flagging))]),
        Table(
            f"Mean squared error, with noise of {NOISE} and a gap of {GAP:.0%}",
            errors,
            [[name, *_cells(*astuple(row))] for name, row in result.restoration.items()],
        ),
    ]
    if made := result.generating:
        headings = ["generated to real", "real to generated", "real to real"]
        title = "Generating: median squared distance to the nearest normal window"
        tables.append(Table(title, headings, [_cells(*astuple(made))]))
    return tables


def _map(latents: Array) -> Array:
    """(N, 2), along the two directions in which they differ most."""
    centred = np.pad(latents - latents.mean(0), ((0, 0), (0, 1)))
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]


def _tasks(model: SignalPredictor, example: SignalWindow) -> list[Panel]:
    z, rng = example.z, np.random.default_rng(0)
    noisy = z + rng.normal(0, NOISE, len(z))
    gaps = gap(len(z), round(GAP * len(z)), rng)
    panels: list[Panel] = [
        ("Reconstructed", [(_TRUE, z), (_MADE, model.predict(z).reconstruction)]),
        ("Denoised", [(_GIVEN, noisy), (_TRUE, z), (_MADE, model.denoise(noisy))]),
    ]
    if np.ptp(z[~gaps]) > 1e-3:
        filled = model.fill(np.where(gaps, np.nan, z))
        panels.append(("A gap filled", [(_MADE, filled), (_TRUE, z)]))
    return [(f"{task} ({KINDS[example.abnormal]})", lines) for task, lines in panels]


def _ranked(model: SignalPredictor, pairs: list[tuple[float, SignalWindow]]) -> list[Panel]:
    return [
        (f"{score:.3f}: {e.where}", [(_TRUE, e.z), (_MADE, model.predict(e.z).reconstruction)])
        for score, e in pairs[:6]
    ]


def write_signal_report(
    model: SignalPredictor, found: SignalSet, result: SignalEvaluation, out: Path
) -> Path:
    split, examples = found.scored()
    step = -(-len(examples) // _MOST_SHOWN)
    drift: dict[str, Any] = {}
    if split and (train := every_nth([e for e in found.train if not e.abnormal], _MOST_SHOWN // 2)):
        drift["train, normal only"] = train, scored(model, train)[0]
    drift[split or "all"] = examples[::step], result.scores[::step]
    logs = {name: (some_, np.log10(scores + 1e-6)) for name, (some_, scores) in drift.items()}
    limit = float(np.log10(model.threshold))
    every = np.concatenate([[limit], *(values for _, values in logs.values())])
    rising = sorted(zip(result.scores.tolist(), examples, strict=True), key=lambda pair: pair[0])
    normal, abnormal = ([p for p in rising if bool(p[1].abnormal) is k] for k in (False, True))
    usual = [kind[len(kind) // 2][1] for kind in (normal, abnormal) if kind]
    sheets = {
        "The tasks, on a usual window of each kind": [p for e in usual for p in _tasks(model, e)],
        "Generated windows": [("", [(_MADE, window)]) for window in model.generate(6)],
        "The highest scores that are not labelled abnormal": _ranked(model, normal[::-1]),
        "The lowest scores that are labelled abnormal": _ranked(model, abnormal),
    }
    return write_page(
        out,
        "eval",
        template="signals",
        model=model,
        found=found,
        split=split,
        tables=signal_tables(result),
        colours=COLOURS,
        points=_map(result.latents)[::step],
        examples=examples[::step],
        drift=logs,
        limit=limit,
        decades=range(int(np.floor(every.min())), int(np.floor(every.max())) + 2),
        sheets=sheets,
        inks={"true": _TRUE, "with noise": _GIVEN, "the model's": _MADE},
    )


def summarize(model: SignalPredictor, request: EvalRequest) -> Summary:
    if request.repeats or request.held_out:
        raise InputError(
            "--repeats and --held-out are for images. Put the signals to score in val/."
        )
    found = open_signals(data := request.data, model, request.lead)
    split, examples = found.scored()
    result = evaluate_signals(model, examples)
    facts = {
        "data": str(data),
        "split": split,
        "left_out": len(found.left_out),
        **asdict(result.flagging),
        "mending": {name: asdict(errors) for name, errors in result.restoration.items()},
        "generating": result.generating and asdict(result.generating),
    }
    line = f"{len(examples)} windows of {data}" + (f" ({split})" if split else "")
    unsplit = "Every window was scored. If the model was trained on them, the figures flatter it."
    cautions = [unsplit] * (not split) + [f"Left out: {f}" for f in found.left_out[:_MOST_LISTED]]
    page = partial(write_signal_report, model, found, result)
    return Summary(facts, [*signal_tables(result), line], bool(found.left_out), cautions, page)
