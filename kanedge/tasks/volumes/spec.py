"""What a model of volumes takes, and what its outputs mean."""

import math
from typing import Annotated, Literal

from pydantic import Field, model_validator

from kanedge.io.volumes.scan import MAX_MODALITIES
from kanedge.runtime.spec import MAX_CLASSES, MID_GREY, Spec

MIDDLE, LEVELS_PER_DEVIATION = 128, 32
"""A network's input has its mean at this level, and reaches four deviations to each side."""
MAX_LABEL = 65535
_MAX_WINDOW = 1 << 24  # voxels
_Side = Annotated[int, Field(ge=8, le=512)]
_Positive = Annotated[float, Field(gt=0)]


class VolumeSpec(Spec):
    takes: Literal["volumes"] = "volumes"
    classes: tuple[str, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    size: tuple[_Side, _Side, _Side]
    """Of the window, in voxels: left to right, back to front, and foot to head."""
    modalities: tuple[str, ...] = Field(min_length=1, max_length=MAX_MODALITIES)
    voxel_mm: tuple[_Positive, _Positive, _Positive] = (1.0, 1.0, 1.0)
    """Every scan is resampled to this, along the same axes."""
    extent_mm: tuple[_Positive, _Positive, _Positive] | None = None
    """The most that a training scan's body spanned."""
    fixed_levels: tuple[tuple[float, _Positive] | None, ...] = ()
    """For a modality whose values are absolute, as CT's are: its mean and deviation."""
    label_values: tuple[Annotated[int, Field(ge=0, le=MAX_LABEL)], ...] = ()
    """Each class's value in a label file, where that is not its index."""

    @model_validator(mode="after")
    def _consistent(self) -> "VolumeSpec":
        for names in (self.classes, self.modalities):
            if len(set(names)) < len(names) or not all(names):
                raise ValueError(f"names must be distinct: {', '.join(names)}")
        if self.label_values and len(set(self.label_values)) != len(self.classes):
            raise ValueError("each class needs a label value of its own")
        if self.fixed_levels and len(self.fixed_levels) != len(self.modalities):
            raise ValueError("give fixed levels for each modality, or for none")
        if any(side % 8 for side in self.size) or math.prod(self.size) > _MAX_WINDOW:
            raise ValueError(
                "a window needs sides that are multiples of 8, and at most 256^3 voxels"
            )
        return self

    @property
    def scaling(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        count = len(self.modalities)
        return (MID_GREY,) * count, (LEVELS_PER_DEVIATION / 255,) * count

    @property
    def dimensions(self) -> tuple[int, ...]:
        return len(self.classes), len(self.modalities)

    @property
    def labels(self) -> dict[str, int]:
        """Each class's value in the label files that it learned from, and in those it writes."""
        return dict(zip(self.classes, self.label_values or range(len(self.classes)), strict=True))
