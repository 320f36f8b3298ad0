"""Where a prompted model's boxes come from: a person, or the detector. Some scans must get none."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from kanedge.arrays import Boxes, Click
from kanedge.cart.detector import Detector
from kanedge.io.photos import Photo
from kanedge.io.resize import part
from kanedge.metrics.scale import Region
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.result import Result
from kanedge.tasks.prompted.examination import UNFAMILIAR
from kanedge.tasks.prompted.panes import panes
from kanedge.tasks.prompted.predictor import worst


def outline(
    model: ImagePredictor,
    photo: Photo,
    box: Boxes,
    clicks: Sequence[Click] = (),
    regions: Sequence[Region] = (),
) -> Result:
    return model.predict_photo(photo, box, clicks, panes(photo.size, regions))


def _joined(one: Result, other: Result) -> Result:
    """Two panes' results, as if their boxes had been given together."""
    return replace(
        one,
        network_mask=one.network_mask | other.network_mask,
        reason=other.reason and one.reason,
        findings=one.findings + other.findings,
        other_panes=(*one.other_panes, other.pixels),
        ood_score=worst([one.ood_score, other.ood_score]),
    )


def propose(
    model: ImagePredictor,
    detector: Detector,
    photo: Photo,
    regions: Sequence[Region] = (),
    other_anatomy: bool = False,
) -> Result:
    """At most one lesion for each pane of the image. With none, the result gives the reason."""
    nothing = np.zeros(photo.size[::-1], np.uint8)
    declined = Result(model.spec, photo.size, photo.rgb, None, nothing, None, None)
    if other_anatomy:
        reason = "its tags name other anatomy or no breast, and the model knows only breasts"
        return replace(declined, reason=reason)
    boxes = [
        np.add(box, pane[:2] * 2).tolist()
        for pane in panes(photo.size, regions)
        if (box := detector.propose(np.ascontiguousarray(part(photo.rgb, pane))))
    ]
    if not boxes:
        reason = "no lesion was proposed, or the scan is unlike the training data"
        return replace(declined, reason=reason)
    # One strange pane must not cost the others their findings.
    each = (outline(model, photo, box, (), regions) for box in boxes)
    if not (kept := [result for result in each if UNFAMILIAR not in result.quality]):
        return replace(declined, reason="the scan is unlike the model's training data")
    return reduce(_joined, kept)
