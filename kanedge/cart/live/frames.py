"""A frame as it arrives, and as it is shown."""

import secrets
import time
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kanedge.arrays import Array, Rgb
from kanedge.io.resize import squash
from kanedge.metrics.scale import Region, Scale
from kanedge.tasks.prompted.examination import Examination
from kanedge.web.prompts import PromptHistory
from kanedge.web.studio.pictures import jpeg

MAX_SIDE = 4096


@dataclass(frozen=True, eq=False)
class Pose:
    """Where an OpenIGTLink image lies in the world, so that its mask can lie there too."""

    shape: tuple[int, ...]
    """k, j, i. One of them is 1."""
    matrix: Array
    """4x4, from i, j, k."""
    system: str
    timestamp: float


@dataclass(frozen=True, eq=False)
class RawFrame:
    rgb: Rgb
    """Perhaps a view of BGR, which is turned only if the frame is not dropped."""
    source: object = None
    """Differs between two devices or connections, so that nothing is followed across them."""
    pose: Pose | None = None
    """None from a grabber, whose frames are a scanner's whole screen."""
    scale: Scale | None = None
    still: bool = False
    """Sent to us, so it may well be the only one."""
    arrived: float = field(default_factory=time.monotonic)

    def screen(self) -> Rgb:
        return squash(self.rgb, (self.rgb.shape[1], self.rgb.shape[0]))


@dataclass(frozen=True, eq=False)
class View:
    """A scan and what was found in that very scan. They are only ever shown and filed together."""

    rgb: Rgb
    regions: tuple[Region, ...]
    arrived: float
    pose: Pose | None
    screen: Array | None = None
    """The scanner's whole screen with its banner, in grey to save memory. It is never filed."""
    scale_state: str = "none"
    examination: Examination | None = None
    history: PromptHistory | None = None
    """None until the operator edits this frame."""
    note: str | None = None
    frame: str = field(default_factory=lambda: secrets.token_hex(6))
    """Shared by all views of one picture."""
    _edition: str = field(default_factory=lambda: secrets.token_hex(6), init=False)

    @classmethod
    def of_screen(cls, screen: Rgb, arrived: float) -> "View":
        return cls(screen, (), arrived, None)

    def uncropped(self) -> "View":
        whole = self.rgb if self.screen is None else np.dstack([self.screen] * 3)
        return View.of_screen(whole, self.arrived)

    @property
    def nbytes(self) -> int:
        return self.rgb.nbytes + (0 if self.screen is None else self.screen.nbytes)

    @property
    def id(self) -> str:
        """New with each `replace`."""
        return f"{self.frame}.{self._edition}"

    @property
    def prompt_history(self) -> PromptHistory:
        if self.history or not (found := self.examination):
            return self.history or PromptHistory()
        return PromptHistory.starting((lesion.box for lesion in found.lesions), found.origin)

    @cached_property
    def jpeg(self) -> bytes:
        return jpeg(self.rgb, subsampling="420")
