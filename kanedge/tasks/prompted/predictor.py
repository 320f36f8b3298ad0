"""A frame and boxes in, an outline for each box out."""

from collections.abc import Sequence

import cv2
import numpy as np

from kanedge.arrays import Box, Boxes, Click
from kanedge.io.photos import Photo
from kanedge.io.resize import part, squash
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.quality import split_score
from kanedge.tasks.images.result import Result
from kanedge.tasks.images.screening import unmeasurable
from kanedge.tasks.prompted.findings import NOTHING, Finding
from kanedge.tasks.prompted.prompts import prompts, view
from kanedge.tasks.prompted.spec import PromptedSpec

_THUMBNAIL = (128, 128)


def worst(scores: Sequence[float | None]) -> float | None:
    return max((score for score in scores if score is not None), default=None)


class PromptedPredictor(ImagePredictor):
    spec: PromptedSpec

    def predict_photo(
        self,
        photo: Photo,
        box: Boxes = None,
        clicks: Sequence[Click] | None = None,
        panes: Sequence[Box] = (),
    ) -> Result:
        asked = prompts(photo.size, box, clicks, panes)
        spec, mask = self.spec, np.zeros(photo.size[::-1], np.uint8)
        seen = dict.fromkeys(prompt.pane for prompt in asked)
        # Only statistics of texture need every pixel to count.
        shrink = squash if spec.familiar else cv2.resize
        small = {
            pane: shrink(part(photo.rgb, pane) if pane else photo.rgb, _THUMBNAIL).copy()
            for pane in seen
        }
        doubts = {pane: photo.doubt or unmeasurable(small[pane], spec) for pane in seen}
        findings, scores = [], []
        for prompt in asked:
            outputs = NOTHING
            if not doubts[prompt.pane]:
                planes = self.backend.logits(view(photo.rgb, prompt, spec))
                outputs, score = split_score(planes, spec)
                scores.append(score)
            findings.append(finding := Finding(spec, photo.size, prompt, outputs))
            part(mask, finding.window)[:] |= finding.window_mask.view(np.uint8)
        reason = doubts[asked[0].pane] if all(doubts.values()) else None
        first, *others = small.values()
        return Result(
            spec,
            photo.size,
            first,
            None,
            mask,
            None,
            reason,
            (*findings,),
            (*others,),
            worst(scores),
        )
