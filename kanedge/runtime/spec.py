"""What a model takes and what its outputs mean. Checkpoints and bundles both store this."""

from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from kanedge.errors import InputError

MAX_CLASSES = 128
MAX_SIDE = 4096
MID_GREY = 128 / 255
R = TypeVar("R", bound="Record")
S = TypeVar("S", bound="Spec")


class Record(BaseModel):
    """Stored data, checked once as it is read."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls: type[R], origin: str, values: dict[str, Any] | str | bytes) -> R:
        """Validate a dict or JSON text, blaming `origin` for any fault."""
        try:
            if isinstance(values, dict):
                return cls.model_validate(values)
            return cls.model_validate_json(values)
        except ValidationError as error:
            first = error.errors()[0]
            where = "".join(f"{part}: " for part in first["loc"][:2])
            cause = first["msg"].removeprefix("Value error, ")
            raise InputError(f"{origin}: {where}{cause}") from None


class Spec(Record):
    """What the training loop, the compiler and the back ends know of any model.

    Every network takes uint8 (..., C), so a volume's window and a signal's are `pixels` too.
    """

    needs_box: ClassVar[bool] = False
    """Whether `predict` must be given a box, so that a page must let its user draw one."""
    takes: str
    classes: tuple[str, ...] = ()
    size: tuple[int, ...]
    """Of the network's input. Width comes first, which is the reverse of the array's axes."""

    @property
    def scaling(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Each channel's mean and std. The network sees (pixels / 255 - mean) / std."""
        raise NotImplementedError

    @property
    def dimensions(self) -> tuple[int, ...]:
        """What an architecture is given before its options."""
        raise NotImplementedError

    @property
    def planes(self) -> tuple[str, ...]:
        """What each row of the network's classifier stands for."""
        return self.classes

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.size[::-1], len(self.scaling[0])

    @property
    def flip_axes(self) -> tuple[int, ...]:
        """The axes along which a mirrored input is as likely as the input."""
        return ()

    def fits_outputs(self, planes: int) -> bool:
        """Whether its network may give so many planes. Those of the classes come first."""
        return planes == self.dimensions[0] if self.classes else planes > 0

    def as_kind(self, kind: type[S]) -> S:
        if not isinstance(self, kind):
            wanted = kind.model_fields["takes"].default + " with a box" * kind.needs_box
            raise InputError(f"this needs a model of {wanted}, and that one takes {self.takes}")
        return self

    def updated(self: S, **changes: Any) -> S:
        """A checked copy. A change of None keeps the present value."""
        given = {key: value for key, value in changes.items() if value is not None}
        if unknown := given.keys() - type(self).model_fields.keys():
            raise InputError(f"a model of {self.takes} has no {min(unknown).replace('_', ' ')}")
        return self.checked("settings", self.model_dump() | given)


def class_name(typed: str) -> str:
    """`Rust` and `rust ` are one class."""
    name = " ".join(typed.split()).casefold()
    return "background" if name.strip("_") in ("background", "bg") else name
