"""The accuracy gate: what it measures and how much it allows. Each task has a subclass."""

from collections.abc import Sequence

from pydantic import Field

from kanedge.arrays import Rgb
from kanedge.compiler.validation.data import ValidationSet
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.spec import Record


class Limits(Record):
    dice: float = Field(default=0.5, gt=0)
    """Dice points that any class may lose on any set."""
    severity: float = Field(default=0.25, gt=0)
    """Mean absolute change of an image's severity, in points."""


class Score(Record):
    """How a compiled model did on one set."""

    name: str

    def tolerance_ratios(self, limits: Limits) -> dict[str, float]:
        """Each figure in words, and as a multiple of its limit."""
        raise NotImplementedError

    def summary(self) -> dict[str, str | float | None]:
        """A table's row, by heading."""
        raise NotImplementedError


def tolerance_ratio(scores: Sequence[Score], limits: Limits) -> tuple[float, str]:
    """The worst figure as a multiple of its limit, and in words. Up to 1 passes."""
    return max(
        (ratio, f"{what} on {score.name}")
        for score in scores
        for what, ratio in score.tolerance_ratios(limits).items()
    )


class AccuracyGate:
    """Made from a spec, a reference back end and sets, it compares others with that reference."""

    score_type: type[Score]
    sets: list[ValidationSet]

    def evaluate(self, backend: Backend) -> Sequence[Score]:
        """A score for each set."""
        raise NotImplementedError

    def require_informative(self) -> None:
        """Raises `CheckFailed` if the sets would pass any bundle."""
        raise NotImplementedError

    def predict(self, backend: Backend, pixels: Rgb) -> object:
        """The work on one input that the export's report times."""
        return backend.logits(pixels)
