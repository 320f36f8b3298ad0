"""A frame and boxes in, an outline for each box out."""

from collections.abc import Sequence

import numpy as np

from kanedge.arrays import Box, Boxes, Click
from kanedge.io.photos import Photo
from kanedge.io.resize import part
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.result import Result
from kanedge.tasks.images.screening import unmeasurable
from kanedge.tasks.images.texture import thumbnail
from kanedge.tasks.prompted.findings import NOTHING, Finding
from kanedge.tasks.prompted.prompts import prompts, view
from kanedge.tasks.prompted.spec import PromptedSpec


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
        small = {pane: thumbnail(part(photo.rgb, pane) if pane else photo.rgb) for pane in seen}
        doubts = {pane: photo.doubt or unmeasurable(small[pane], spec) for pane in seen}
        findings = []
        for prompt in asked:
            blank = doubts[prompt.pane]
            outputs = NOTHING if blank else self.backend.logits(view(photo.rgb, prompt, spec))
            findings.append(finding := Finding(spec, photo.size, prompt, outputs))
            part(mask, finding.window)[finding.window_mask] = 1
        reason = doubts[asked[0].pane] if all(doubts.values()) else None
        first, *others = small.values()
        return Result(spec, photo.size, first, None, mask, None, reason, (*findings,), (*others,))
