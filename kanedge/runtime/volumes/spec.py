"""What a model of volumes takes, and what its outputs mean."""

from typing import Literal

from pydantic import Field

from kanedge.runtime.spec import MAX_CLASSES, MID_GREY, Spec


class VolumeSpec(Spec):
    takes: Literal["volumes"] = "volumes"
    classes: tuple[str, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    size: tuple[int, int, int]
    """Of the window, in voxels."""
    modalities: tuple[str, ...] = Field(min_length=1)

    @property
    def scaling(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return (MID_GREY,) * len(self.modalities), (32 / 255,) * len(self.modalities)

    @property
    def dimensions(self) -> tuple[int, ...]:
        return len(self.classes), len(self.modalities)
