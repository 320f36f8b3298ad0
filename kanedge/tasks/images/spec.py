"""What a model of images takes, and what its outputs mean."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from kanedge.errors import InputError
from kanedge.runtime.spec import MAX_CLASSES, MAX_SIDE, MID_GREY, Record, Spec, class_name

LEAST_SHARPNESS = 0.03
_Side = Annotated[int, Field(ge=16, le=MAX_SIDE)]
_Spread = Annotated[float, Field(gt=0)]
Features = Literal["colour", "texture"]


class FeatureStatistics(Record):
    """Formats 1 to 3 store this in place of a learned score. See `statistics`."""

    features: Features = "colour"
    mean: tuple[float, ...]
    whitener: tuple[tuple[float, ...], ...]
    limit: float
    least_sharpness: float = LEAST_SHARPNESS


class Tiling(Record):
    scale: float = Field(gt=0, le=1)
    """Frames shrink by this much, whatever their size, and are then cut into tiles."""
    overlap: int = Field(default=48, ge=16)
    """The least that neighbouring tiles share, in their own pixels."""


class ImageSpec(Spec):
    takes: Literal["images"] = "images"
    classes: tuple[str, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    size: tuple[_Side, _Side] = (256, 256)
    """Width and height of the network's input. Frames are squashed to it, so nothing is padded."""
    mean: tuple[float, float, float] = (MID_GREY, MID_GREY, MID_GREY)
    std: tuple[_Spread, _Spread, _Spread] = (0.25, 0.25, 0.25)
    """The network sees (RGB / 255 - mean) / std."""
    resize: Literal["area", "supersample", "linear"] = "area"
    grey: bool = False
    """Frames are turned grey first, so that a scanner's tint changes nothing."""
    needs_colour: bool = True
    host: tuple[str, ...] = ()
    """Healthy tissue. With none, severity is measured against the frame."""
    lesion: tuple[str, ...] = ()
    """Damage. With none, the model gives no severity."""
    grade_limits: tuple[float, float, float] = (0.1, 5.0, 15.0)
    """Severities, in percent, at which mild, moderate and severe begin."""
    min_host_pct: float = 0.5
    """A leaf that covers less of the frame is too small to measure."""
    unfamiliar_above: float | None = None
    """Set where the network's last plane is an out-of-distribution score: the limit on its mean."""
    least_sharpness: float = LEAST_SHARPNESS
    """Below it a frame is blurred. It is lower where the training images were soft themselves."""
    familiar: FeatureStatistics | None = None
    tiling: Tiling | None = None
    trained_on: str = Field(default="", repr=False)
    """Short digests of the training files of sets with no val split. `eval` leaves those out."""

    @field_validator("grade_limits")
    @classmethod
    def _rising(cls, limits: tuple[float, float, float]) -> tuple[float, float, float]:
        if not 0 < limits[0] < limits[1] < limits[2] <= 100:
            raise ValueError("give three rising percentages above 0, such as 0.1,5,15")
        return limits

    @model_validator(mode="after")
    def _roles_name_classes(self) -> "ImageSpec":
        if len(set(self.classes)) < len(self.classes) or not all(self.classes):
            raise ValueError(f"class names must be distinct: {', '.join(self.classes)}")
        roles = self.host + self.lesion
        if len(set(roles)) < len(roles) or not set(roles) <= set(self.classes[1:]):
            raise ValueError(
                f"host and lesion must be different classes among {', '.join(self.classes[1:])}"
            )
        if self.tiling and any(s % 8 or s < 2 * self.tiling.overlap for s in self.size):
            raise ValueError(
                f"a tile's sides must be multiples of 8, and at least {2 * self.tiling.overlap}"
            )
        return self

    @property
    def scaling(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return self.mean, self.std

    @property
    def planes(self) -> tuple[str, ...]:
        """The out-of-distribution score has the empty name, which no class can."""
        return self.classes if self.unfamiliar_above is None else (*self.classes, "")

    @property
    def dimensions(self) -> tuple[int, ...]:
        return (len(self.planes),)

    @property
    def absent_if_healthy(self) -> tuple[str, ...]:
        """Its lesion classes. With no roles at all, whatever it finds."""
        return self.lesion or (() if self.host else self.classes[1:])

    @property
    def decode_size(self) -> tuple[int, int] | None:
        """The least that a photo may be decoded to. Linear resizing samples the full pixels."""
        return self.size if self.resize != "linear" and not self.tiling else None

    @property
    def sees_patients(self) -> bool:
        """Whether its inputs may be medical scans, as those of any grey model of masks may be."""
        return not self.lesion and not self.needs_colour

    def class_names_in(self, labelled: tuple[str, ...]) -> tuple[str, ...]:
        """The names by which a data set's classes are matched to the model's."""
        return labelled

    @property
    def flip_axes(self) -> tuple[int, ...]:
        return 0, 1

    def indices(self, names: tuple[str, ...]) -> list[int]:
        return [self.classes.index(name) for name in names]


def spec_for(
    classes: tuple[str, ...],
    host: tuple[str, ...] | None = None,
    lesion: tuple[str, ...] | None = None,
    **settings: Any,
) -> ImageSpec:
    """A spec whose roles, where not given, follow from the class names.

    `leaf` is the host, and beside a host every other class but the background is a lesion.
    With no host, only a class called `lesion` is one: guessing would grade a healthy organ.
    """
    if unknown := settings.keys() - ImageSpec.model_fields.keys():
        raise InputError(
            f"no setting {min(unknown)}. There are: {', '.join(ImageSpec.model_fields)}"
        )
    if any(isinstance(names, str) for names in (classes, host, lesion)):
        raise InputError("give classes, host and lesion as lists of names, not as one string")
    classes = tuple(map(class_name, classes))
    host = tuple(map(class_name, host)) if host else tuple(c for c in classes[1:] if c == "leaf")
    if lesion:
        lesion = tuple(map(class_name, lesion))
    elif lesion is not None and not host:
        lesion = ()
    elif host:
        lesion = tuple(name for name in classes[1:] if name not in host)
    else:
        lesion = tuple(name for name in classes[1:] if name == "lesion")
    given = {key: value for key, value in settings.items() if value is not None}
    return ImageSpec.checked(
        "settings", {"classes": classes, "host": host, "lesion": lesion, **given}
    )
