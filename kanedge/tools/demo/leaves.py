"""Synthetic leaves whose true severity is known, measured and pictured."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from kanedge.arrays import Rgb
from kanedge.data.synthetic.leaves import draw_leaves
from kanedge.figures import write_figure
from kanedge.metrics.severity import severity_pct
from kanedge.tasks.images.overlay import overlay
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.result import Result

_SEVERITIES = [[0.0], [2.5], [9.0], [22.0], []]
_SIZE = (512, 512)


@dataclass(frozen=True)
class Specimen:
    rgb: Rgb
    true_severity: float | None
    result: Result


def _caption(result: Result) -> str:
    if result.severity_pct is None:
        return str(result.reason)
    return f"measured {result.severity_pct:.1f}%: {result.grade}\nlesions: {result.lesion_count}"


def _picture(specimens: list[Specimen], milliseconds: float) -> Figure:
    figure = Figure(figsize=(2.6 * len(specimens), 6.7), layout="constrained")
    figure.suptitle(f"kanedge leaf, INT8: {milliseconds:.1f} ms a frame on one core", fontsize=15)
    columns = figure.subplots(2, len(specimens)).T
    for specimen, (top, bottom) in zip(specimens, columns, strict=True):
        result, true = specimen.result, specimen.true_severity
        top.imshow(specimen.rgb)
        top.set_title("bare soil" if true is None else f"true severity {true:.1f}%", fontsize=11)
        bottom.imshow(overlay(specimen.rgb, result.mask, result.spec))
        bottom.set_xlabel(_caption(result), fontsize=11)
        for axes in (top, bottom):
            axes.set(xticks=[], yticks=[], frame_on=False)
    figure.supxlabel(
        "Synthetic leaves show the path at work. They are no evidence of accuracy.", fontsize=9
    )
    return figure


def measure_synthetic_leaves(
    model: ImagePredictor, milliseconds: float, picture: Path
) -> list[Specimen]:
    rng, specimens = np.random.default_rng(4), []
    for severities in _SEVERITIES:
        rgb, truth = draw_leaves(_SIZE, severities, rng)
        specimens.append(Specimen(rgb, severity_pct(truth, model.spec), model.predict(rgb)))
    write_figure(_picture(specimens, milliseconds), picture)
    return specimens
