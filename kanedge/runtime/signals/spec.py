"""What an autoencoder takes, and what its outputs mean."""

from typing import Literal

from kanedge.runtime.spec import MID_GREY, Spec


class SignalSpec(Spec):
    takes: Literal["signals"] = "signals"
    size: tuple[int, Literal[1]]
    """A window is an image of one row."""

    @property
    def scaling(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return (MID_GREY,) * 3, (16 / 255,) * 3

    @property
    def dimensions(self) -> tuple[int, ...]:
        return self.size[:1]
