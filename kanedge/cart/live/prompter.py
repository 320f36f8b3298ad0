"""Which box each live frame is examined with: a person's, followed, or else the detector's."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2

from kanedge.arrays import Array, Box, Boxes, Click
from kanedge.cart.live.frames import View
from kanedge.cart.live.tracker import Tracker
from kanedge.cart.service import Cart
from kanedge.tasks.prompted.examination import UNFAMILIAR, Examination, Origin

_PATIENCE_S = 0.5  # for a lesion that is hidden for a moment. Nothing is shown meanwhile.
_PROPOSE_EVERY_S = 0.25
_LOST = "The lesion was lost. Draw its box again."


def _grey(view: View) -> Array:
    return cv2.cvtColor(view.rgb, cv2.COLOR_RGB2GRAY)


class LivePrompter:
    def __init__(self, cart: Cart, propose: bool) -> None:
        self._cart, self._propose = cart, propose
        self.other_anatomy = False
        """The order is for another organ: nothing is proposed, and a drawn box is marked."""
        self.drop()

    def examine(
        self, view: View, box: Boxes, clicks: Sequence[Click], origin: Origin
    ) -> Examination:
        return self._cart.examine(view.rgb, box, clicks, origin, view.regions, self.other_anatomy)

    def drop(self) -> None:
        self._tracker: Tracker | None = None
        self._origin: Origin | None = None
        """None while following a lesion that has been decided on."""
        self._seen = self._asked = -math.inf
        self._note: str | None = None

    def take(self, view: View, box: Box, origin: Origin | None, now: float) -> None:
        self._tracker, self._origin = Tracker(_grey(view), box), origin
        self._seen, self._note = now, None

    def dismiss(self, view: View, now: float) -> None:
        """Show its lesion no more, and do not propose it again while it stays in sight."""
        self.drop()
        if view.examination and view.examination.lesions:
            self.take(view, view.examination.lesions[-1].box, None, now)

    def _follow(self, view: View) -> Box | None:
        if self._tracker and (box := self._tracker.follow(_grey(view))):
            self._seen = view.arrived
            return box
        if self._tracker and view.arrived - self._seen > _PATIENCE_S:
            self._note = None if self._origin in (None, "finder") else _LOST
            self._tracker = None
        return None

    def _proposed(self, view: View) -> View:
        self._asked, self._tracker = view.arrived, None
        examination = self._cart.propose(view.rgb, view.regions, self.other_anatomy)
        if not examination.lesions:
            return replace(view, note=self._note)
        self.take(view, examination.lesions[0].box, "finder", view.arrived)
        return replace(view, examination=examination)

    def examined(self, view: View, still: bool) -> View:
        box = self._follow(view)
        if still and not box:
            self._tracker = None
        free = self._tracker is None or self._origin == "finder"
        if self._propose and free and (still or view.arrived - self._asked >= _PROPOSE_EVERY_S):
            return self._proposed(view)
        if not box or not self._origin:
            return replace(view, note=self._note)
        origin: Origin = "followed" if self._origin == "operator" else self._origin
        examination = self.examine(view, box, (), origin)
        if origin == "finder" and UNFAMILIAR in examination.marks:
            return view
        return replace(view, examination=examination)
