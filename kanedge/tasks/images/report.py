"""The page of a model's scores, with its worst images."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from kanedge.arrays import Mask
from kanedge.io.photos import read_photo
from kanedge.metrics.segmentation import IGNORE
from kanedge.metrics.severity import grade
from kanedge.reports import write_page
from kanedge.reports.pictures import SIDE, legend, thumbnail
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.evaluation.assessment import Assessment
from kanedge.tasks.images.evaluation.cases import read_case
from kanedge.tasks.images.evaluation.match import ClassMatch
from kanedge.tasks.images.evaluation.study import Scored
from kanedge.tasks.images.evaluation.tables import score_tables
from kanedge.tasks.images.predictor import ImagePredictor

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


def _pair(model: ImagePredictor, dataset: Dataset, image: Scored, margin: float) -> _Pair:
    spec, match = model.spec, ClassMatch(dataset, model.spec)
    case = read_case(dataset, image.example, spec, margin)
    assert case is not None
    predicted = match.in_set_classes(model.predict_photo(case.photo, case.box).mask)
    masks = [match.in_model_classes(mask) for mask in (case.truth, predicted)]
    part = _of_interest(*masks)
    rgb = read_photo(image.example.image).rgb[part]
    true, found = (thumbnail(rgb, np.ascontiguousarray(mask[part]), spec) for mask in masks)
    return _Pair(
        dataset.name_of(image.example), image, true, found, rgb.shape[:2] != predicted.shape
    )


def write_scores(model: ImagePredictor, scores: Assessment, out: Path) -> Path:
    spec, dataset, study = model.spec, scores.dataset, scores.study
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
        caution=scores.caution,
        tables=score_tables(study, scores.prompted),
        # A large set is thinned evenly, starting from its largest error.
        points=points[:: -(len(points) // _MOST_POINTS + 1)],
        measured=len(points),
        top=1.05 * max([value or 0 for point in points for value in point[1:]] + [0.01]),
        same_grade=sum(grade(true, spec) == grade(got, spec) for true, got in both),
        bias=float(np.mean([got - true for true, got in both])) if both else None,
        legend={n: colour for n, colour in legend(spec).items() if n in study.boundaries},
        worst=[_pair(model, dataset, image, study.margin_px) for image in study.worst],
    )
