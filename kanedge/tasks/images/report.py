"""`kanedge eval` for a model of images: its scores, and a page with its worst images."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from kanedge.arrays import Mask
from kanedge.io.photos import read_photo
from kanedge.metrics.segmentation import IGNORE
from kanedge.metrics.severity import grade
from kanedge.reports import write_page
from kanedge.reports.pictures import SIDE, thumbnail
from kanedge.reports.tables import Table
from kanedge.tasks.images.dataset import Dataset, open_held_out, open_scored
from kanedge.tasks.images.evaluation.cases import CaseReader
from kanedge.tasks.images.evaluation.match import ClassMatch
from kanedge.tasks.images.evaluation.study import Scored, Study, study
from kanedge.tasks.images.evaluation.tables import score_tables
from kanedge.tasks.images.folder_report import FolderReport
from kanedge.tasks.images.overlay import legend
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.provenance import unseen
from kanedge.tasks.interface import EvalRequest, Summary

_MOST_POINTS = 2000


@dataclass(frozen=True)
class _Pair:
    name: str
    image: Scored
    true: str
    found: str
    cropped: bool


def _of_interest(truth: Mask, found: Mask) -> tuple[slice, slice]:
    """Rows and columns around all that either mask marks, so that small lesions can be seen."""
    x, y, width, height = cv2.boundingRect(
        (((truth > 0) & (truth != IGNORE)) | (found > 0)).view(np.uint8)
    )
    spans = []
    for start, length, side, share in ((y, height, len(truth), 0.7), (x, width, truth.shape[1], 1)):
        wanted = min(side, round(max(1.3 * length, share * max(SIDE, 1.3 * max(width, height)))))
        first = int(np.clip(start + (length - wanted) // 2, 0, side - wanted))
        spans.append(slice(first, first + wanted))
    return spans[0], spans[1]


def _pair(model: ImagePredictor, dataset: Dataset, image: Scored, read: CaseReader) -> _Pair:
    spec, match = model.spec, ClassMatch(dataset, model.spec)
    case = read(dataset, image.example, spec)
    assert case is not None
    predicted = match.in_set_classes(model.predict_photo(case.photo, case.box).mask)
    masks = [match.in_model_classes(mask) for mask in (case.truth, predicted)]
    part = _of_interest(*masks)
    rgb = read_photo(image.example.image).rgb[part]
    true, found = (thumbnail(rgb, np.ascontiguousarray(mask[part]), spec) for mask in masks)
    return _Pair(
        dataset.name_of(image.example), image, true, found, rgb.shape[:2] != predicted.shape
    )


def _caution(dataset: Dataset) -> str | None:
    if dataset.flatters:
        return "The model was trained on every one of these images, so the scores flatter it."
    if dataset.scored_split or dataset.trained_on:
        return None
    return "Every image was scored. If the model was trained on this folder, use --held-out."


def _write_page(
    model: ImagePredictor,
    dataset: Dataset,
    study: Study,
    tables: list[Table],
    folders: FolderReport | None,
    out: Path,
) -> Path:
    spec = model.spec
    points = [
        (dataset.name_of(image.example), image.score.true_severity, image.score.severity)
        for image in study.images
        if image.score.true_severity is not None or image.score.severity is not None
    ]
    both = [(true, got) for _, true, got in points if true is not None and got is not None]
    points.sort(key=lambda point: abs((point[1] or 0) - (point[2] or 0)))
    return write_page(
        out,
        "eval",
        model=model,
        dataset=dataset,
        study=study,
        caution=_caution(dataset),
        tables=tables,
        folders=folders,
        # A large set is thinned evenly, starting from its largest error.
        points=points[:: -(len(points) // _MOST_POINTS + 1)],
        measured=len(points),
        top=1.05 * max([value or 0 for point in points for value in point[1:]] + [0.01]),
        same_grade=sum(grade(true, spec) == grade(got, spec) for true, got in both),
        bias=float(np.mean([got - true for true, got in both])) if both else None,
        legend={n: colour for n, colour in legend(spec).items() if n in study.boundaries},
        worst=[_pair(model, dataset, image, study.read) for image in study.worst],
    )


def scored_set(model: ImagePredictor, request: EvalRequest) -> Dataset:
    opened = (open_held_out if request.held_out else open_scored)(request.data)
    return unseen(opened, model.spec.trained_on)


def summary_of(
    model: ImagePredictor,
    dataset: Dataset,
    found: Study,
    more: Sequence[Table] = (),
    folders: FolderReport | None = None,
) -> Summary:
    whole, split, overall = dataset.folder, dataset.scored_split, found.overall
    folder = whole / split if split and (whole / split).is_dir() else whole
    facts = {
        "data": str(folder),
        "split": split,
        "left_out": dataset.left_out,
        "trained_on": dataset.trained_on,
        "caution": (caution := _caution(dataset)),
        **asdict(overall),
        "boundaries": {name: asdict(score) for name, score in found.boundaries.items()},
        "robustness": found.robustness and asdict(found.robustness),
        "prompted": None,
        "worst": [{"source": str(i.example.source), "dice": i.dice} for i in found.worst],
    }
    lines = [
        f"{overall.images} images of {folder}" + f" ({split})" * bool(split and folder == whole)
    ]
    if overall.severity_error is not None:
        lines.append(f"Severity error: {overall.severity_error:.2f} points")
    if overall.severity_missed:
        lines.append(f"{overall.severity_missed} with a true severity got none, and count as 0%")
    page = partial(_write_page, model, dataset, found, tables := score_tables(found, more), folders)
    also = folders.summary() if folders else Summary({}, [])
    return Summary(
        facts | also.facts,
        [*tables, *lines, *also.blocks],
        dataset.left_out > 0 or also.failed,
        [caution] if caution else [],
        page,
    )


def summarize(model: ImagePredictor, request: EvalRequest) -> Summary:
    dataset, folders = scored_set(model, request), request.folders
    photos = FolderReport.of(model, folders) if folders else None
    return summary_of(model, dataset, study(model, dataset, request.repeats), folders=photos)
