"""What a prompted model takes, and how the interval on an area is made."""

import math

from pydantic import Field, model_validator

from kanedge.runtime.spec import Record
from kanedge.tasks.images.spec import ImageSpec


class AreaInterval(Record):
    """How a finding's two doubts (see `findings.area_doubts`) make a 90% interval on its area."""

    token_weight: float = Field(ge=0)
    logit_weight: float = Field(ge=0)
    check_above: float
    """A finding whose reach is greater is flagged."""
    between_sites: float = Field(default=0, ge=0)
    """What another hospital's scanners and way of outlining add to every reach, in squares."""

    def reach(self, token_doubt: float, logit_doubt: float) -> float:
        """Half the interval's width, in the area's logarithm."""
        return math.hypot(self.token_weight * token_doubt, self.logit_weight * logit_doubt)


class Prompting(Record):
    context: float | None = Field(default=0.25, ge=0)
    """How much it sees past each side of the box, as a share of the box. None is everything."""
    interval: AreaInterval | None = None


class PromptedSpec(ImageSpec):
    """A model of images that outlines what is in a box."""

    needs_box = True
    classes: tuple[str, ...] = ("background", "lesion")
    needs_colour: bool = False
    prompting: Prompting = Prompting()

    @model_validator(mode="after")
    def _one_class(self) -> "PromptedSpec":
        if self.tiling or self.host or self.lesion or len(self.classes) != 2:
            raise ValueError("a prompted model has one class, no tiles, and gives no severity")
        return self

    @property
    def decode_size(self) -> None:
        return None

    @property
    def sees_patients(self) -> bool:
        return True

    @property
    def flip_axes(self) -> tuple[int, ...]:
        return (1,)  # A scan has a top, where the probe is.

    def fits_outputs(self, planes: int) -> bool:
        return planes > len(self.planes)

    def class_names_in(self, labelled: tuple[str, ...]) -> tuple[str, ...]:
        """It outlines whatever is in its box, by any name."""
        return self.classes

    def with_interval(self, interval: AreaInterval | None) -> "PromptedSpec":
        return self.updated(prompting=self.prompting.model_copy(update={"interval": interval}))
