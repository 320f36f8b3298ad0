"""A received image and its examination, as the spool stores them."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from kanedge.arrays import Size
from kanedge.metrics.lengths import Measures
from kanedge.metrics.scale import Region
from kanedge.tasks.prompted.examination import Examination, Lesion

_MEASURES, _REGIONS = TypeAdapter(Measures), TypeAdapter(tuple[Region, ...])


@dataclass(frozen=True, repr=False)
class Received:
    id: str
    patient_name: str
    patient_id: str
    received: float
    frames: int
    size: Size
    frame: int
    """The one that is examined, from 0."""
    revision: int = 0
    """How often it has been examined."""
    summary: dict[str, Any] | None = None
    error: str | None = None


def packed_masks(examination: Examination) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, *(lesion.mask for lesion in examination.lesions))
    return file.getvalue()


def unpacked(summary: dict[str, Any], masks: bytes) -> Examination:
    lesions = tuple(
        Lesion(tuple(one["box"]), mask, _MEASURES.validate_python(one["measures"]), one["check"])
        for one, mask in zip(summary["lesions"], np.load(io.BytesIO(masks)).values(), strict=True)
    )
    return Examination(
        tuple(summary["size"]),
        summary["origin"],
        lesions,
        tuple(summary["marks"]),
        _REGIONS.validate_python(summary["regions"]),
        summary["reason"],
        summary["model"],
    )
