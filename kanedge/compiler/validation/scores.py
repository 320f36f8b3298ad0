"""What a gate finds, and how much it allows."""

from collections.abc import Sequence

from pydantic import Field

from kanedge.runtime.spec import Record


class Limits(Record):
    dice: float = Field(default=0.5, gt=0)
    """Dice points that any class may lose on any set."""
    severity: float = Field(default=0.25, gt=0)
    """Mean absolute change of an image's severity, in points."""


class Score(Record):
    """How a compiled model did on one set."""

    name: str

    def demands(self, limits: Limits) -> dict[str, float]:
        """Each figure in words, and how many times its allowance it is."""
        raise NotImplementedError

    def summary(self) -> dict[str, str | float | None]:
        """A table's row, by heading."""
        raise NotImplementedError


def strain(scores: Sequence[Score], limits: Limits) -> tuple[float, str]:
    """The worst figure as a multiple of its allowance, and in words. Up to 1 passes."""
    return max(
        (times, f"{what} on {score.name}")
        for score in scores
        for what, times in score.demands(limits).items()
    )
