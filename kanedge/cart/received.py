"""A received image and its examined frames, as the spool stores them."""

import io
import json
from dataclasses import dataclass

import numpy as np
from pydantic import TypeAdapter

from kanedge.arrays import Size
from kanedge.metrics.lengths import Measures
from kanedge.metrics.scale import Region
from kanedge.tasks.prompted.examination import Examination, Lesion
from kanedge.web.prompts import PromptHistory

_MEASURES, _REGIONS = TypeAdapter(Measures), TypeAdapter(tuple[Region, ...])


@dataclass(frozen=True, repr=False)
class ReceivedImage:
    id: str
    patient_name: str
    patient_id: str
    received: float
    frames: int
    size: Size
    frame: int
    """The one that was examined last, or is to be first. They count from 0."""
    revision: int = 0
    """How often any of its frames has been examined."""
    touched: float | None = None
    """When it was last examined. None if it may not be filed without an Accept."""
    error: str | None = None
    resent: bool = False
    """It came again with other tags, after results had been filed for it."""
    lesions: int = 0
    """On all of its frames."""


@dataclass(frozen=True)
class Digests:
    """Those by which an image is known when it comes again."""

    instance: bytes
    """Of its UID and pixels. Scanners have been known to reuse a UID."""
    whole: tuple[bytes, bytes]
    """Also of the tags that results depend on, and the same as a version 1 spool took it."""


@dataclass(frozen=True)
class ExaminedFrame:
    examination: Examination
    history: PromptHistory

    @classmethod
    def starting(cls, examination: Examination) -> "ExaminedFrame":
        boxes = (lesion.box for lesion in examination.lesions)
        return cls(examination, PromptHistory.starting(boxes, examination.origin))

    def packed(self) -> tuple[str, bytes, str]:
        masks = io.BytesIO()
        np.savez_compressed(masks, *(lesion.mask for lesion in self.examination.lesions))
        summary = json.dumps(self.examination.summary())
        return summary, masks.getvalue(), self.history.model_dump_json()

    @classmethod
    def unpacked(cls, text: str, masks: bytes, history: str | None) -> "ExaminedFrame":
        summary, arrays = json.loads(text), np.load(io.BytesIO(masks)).values()
        lesions = tuple(
            Lesion(tuple(it["box"]), mask, _MEASURES.validate_python(it["measures"]), it["check"])
            for it, mask in zip(summary["lesions"], arrays, strict=True)
        )
        examination = Examination(
            tuple(summary["size"]),
            summary["origin"],
            lesions,
            tuple(summary["marks"]),
            _REGIONS.validate_python(summary["regions"]),
            summary["reason"],
            summary["model"],
        )
        if history is None:  # Version 1 kept no clicks.
            return cls.starting(examination)
        return cls(examination, PromptHistory.model_validate_json(history))
