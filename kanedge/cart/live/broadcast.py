"""What the pages are shown, and which views they may still have on their screens."""

import threading
from collections import deque
from dataclasses import dataclass, replace

from kanedge.cart.live.frames import View
from kanedge.cart.patients import Patient

_SHOWN, _SHOWN_BYTES = 30, 10**8


@dataclass(frozen=True)
class Snapshot:
    view: View | None
    frozen: bool
    absence: str
    """Why there is no view."""
    patient: Patient | None
    filed: int
    scale_state: str
    """Of the view, if there is one."""
    confirmed: bool
    """Until then the view is the scanner's whole screen, for the operator to check."""
    version: int = 0


class Broadcast:
    """Any thread may call it."""

    def __init__(self, first: Snapshot) -> None:
        self.now, self._news = first, threading.Condition()
        self._shown: deque[View] = deque(maxlen=_SHOWN)

    def tell(self, snapshot: Snapshot, afresh: bool = False) -> None:
        """With `afresh`, no earlier view can be named again."""
        with self._news:
            if afresh:
                self._shown.clear()
            self.now = replace(snapshot, version=self.now.version + 1)
            self._news.notify_all()

    def watch(self, after: int, seconds: float) -> Snapshot:
        """What to show, once it is other than version `after`, or else after `seconds`."""
        with self._news:
            self._news.wait_for(lambda: self.now.version != after, seconds)
            if (view := self.now.view) and view not in self._shown:
                self._shown.append(view)
                while len(self._shown) > max(2, _SHOWN_BYTES // view.nbytes):
                    self._shown.popleft()
            return self.now

    def shown(self) -> list[View]:
        with self._news:
            return list(self._shown)
