"""What an autoencoder takes, and what its outputs mean.

Its input's channels are the standardised signal, a mark on each missing sample, a nudge to add to
the latent, and a spare, since integer kernels take four. Its output is the rebuilt window, padded
to whole blocks, and then the latent.
"""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from kanedge.runtime.spec import MAX_SIDE, MID_GREY, Record, Spec

LEVELS_PER_UNIT = 16
"""So that 8 bits span 8 standard deviations each way."""
SHORTEST, BLOCK = 32, 8
EARLIEST = 0.8
"""Of the usual interval. It is the common rule for a premature beat, where none was fitted."""


def padded(length: int) -> int:
    return length + -length % BLOCK


class NormalStats(Record):
    """What was fitted on normal windows, once the weights were."""

    threshold: float = Field(gt=0)
    """A window that scores more is an anomaly."""
    usual_error: float = Field(gt=0)
    held_out: int
    """How many windows set those two. None of them trained the weights."""
    latent_mean: tuple[float, ...]
    latent_root: tuple[tuple[float, ...], ...]
    """The Cholesky factor of the latents' covariance."""

    @model_validator(mode="after")
    def _square(self) -> "NormalStats":
        if {len(self.latent_root), *map(len, self.latent_root)} != {len(self.latent_mean)}:
            raise ValueError("the latent's mean and root differ in size")
        if not all(row[index] > 0 for index, row in enumerate(self.latent_root)):
            raise ValueError("the latent's root must have a positive diagonal")
        return self


class BeatCut(Record):
    """How beats are cut from a recording: a window of one duration around each peak."""

    samples: float = Field(ge=8, le=1 << 20)
    """The window's length in the recording, before it is resampled to the network's."""
    peak: float = Field(ge=0, le=1)
    """The peak's place in it."""
    polarity: int = Field(ge=-1, le=1)
    earliest: float = Field(default=EARLIEST, gt=0, lt=1)
    """A beat that comes sooner than this share of the usual interval is an anomaly."""


class SignalSpec(Spec):
    takes: Literal["signals"] = "signals"
    size: tuple[Annotated[int, Field(ge=SHORTEST, le=MAX_SIDE)], Literal[1]]
    """A window is an image of one row."""
    aligned: bool = True
    """It learned from whole beats, each cut at the same point. Otherwise from sliding windows."""
    rate_hz: int | None = Field(default=None, gt=0)
    """Of the recordings that it learned from, where their files said."""
    cut: BeatCut | None = None
    """Where it learned from beats that were cut from recordings, at `rate_hz`."""
    lead: str | None = None
    """The one to take from a recording of several."""
    normal: NormalStats | None = None

    @property
    def length(self) -> int:
        return self.size[0]

    @property
    def earliest(self) -> float:
        return self.cut.earliest if self.cut else EARLIEST

    @property
    def scaling(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return (MID_GREY,) * 4, (LEVELS_PER_UNIT / 255,) * 4

    @property
    def dimensions(self) -> tuple[int, ...]:
        return self.size[:1]
