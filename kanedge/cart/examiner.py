"""The cart's two models, from a frame to an examination."""

from collections.abc import Sequence

from kanedge.arrays import Boxes, Click, Rgb
from kanedge.cart.detector import Detector
from kanedge.errors import InputError
from kanedge.io.photos import Photo
from kanedge.metrics.scale import Region
from kanedge.runtime.backends import GPU_FP16, NAMES
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.prompted.examination import Examination, Origin, from_result
from kanedge.tasks.prompted.prompting import outline, propose
from kanedge.web.prompts import PromptHistory


def _photo(rgb: Rgb) -> Photo:
    return Photo(rgb, (rgb.shape[1], rgb.shape[0]))


def _detector_beside(model: ImagePredictor) -> Detector:
    """On the model's back end. After a fallback or an automatic GPU choice, it picks its own."""
    backend = model.backend
    settled = backend.name in NAMES and not backend.fallback_reasons
    chosen = settled or (backend.name == GPU_FP16 and backend.was_named)
    return Detector(threads=1, backend=backend.name if chosen else None)


class Examiner:
    def __init__(self, model: ImagePredictor, detector: Detector | None) -> None:
        if not model.spec.needs_box:
            raise InputError("the cart needs a model that takes a box, such as ultrasound")
        self.fell_back = bool(model.backend.fallback_reasons)
        if detector is None:
            detector = _detector_beside(model)
            self.fell_back |= bool(detector.backend.fallback_reasons)
        self.model, self._detector = model, detector

    def examine(
        self,
        rgb: Rgb,
        box: Boxes,
        clicks: Sequence[Click] = (),
        origin: Origin = "operator",
        regions: Sequence[Region] = (),
        other_anatomy: bool = False,
    ) -> Examination:
        result = outline(self.model, _photo(rgb), box, clicks, regions)
        return from_result(result, origin, regions, other_anatomy, self.model.label)

    def examine_prompt(
        self, rgb: Rgb, history: PromptHistory, regions: Sequence[Region], other_anatomy: bool
    ) -> Examination:
        prompt, origin = history.prompt, history.origin
        if not prompt.boxes:
            reason = "the operator left no box on it"
            return Examination(_photo(rgb).size, origin, reason=reason, model=self.model.label)
        return self.examine(rgb, prompt.boxes, prompt.clicks, origin, regions, other_anatomy)

    def propose(
        self, rgb: Rgb, regions: Sequence[Region] = (), other_anatomy: bool = False
    ) -> Examination:
        result = propose(self.model, self._detector, _photo(rgb), regions, other_anatomy)
        return from_result(result, "finder", regions, other_anatomy, self.model.label)
