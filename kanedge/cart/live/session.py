"""The live examination: the newest frame, the operator's decisions, and the patient."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from kanedge.arrays import Box, Boxes, Click, Rgb
from kanedge.cart.live.broadcast import Broadcast, Snapshot
from kanedge.cart.live.calibration import Line
from kanedge.cart.live.frames import RawFrame, View
from kanedge.cart.live.latency import LatencyMeter
from kanedge.cart.live.leftovers import Leftovers
from kanedge.cart.live.prompter import LivePrompter
from kanedge.cart.live.screen import Screen
from kanedge.cart.patients import Patient
from kanedge.cart.service import Cart
from kanedge.cart.worker import Worker
from kanedge.errors import InputError
from kanedge.io.dicom.organs import may_be_another_organ
from kanedge.tasks.prompted.examination import Origin
from kanedge.tasks.prompted.prompts import prompts
from kanedge.web.server import log_unexpected

STALE_S = 1.0
VISIT_IDLE_S = 1800.0
_WAITING = "waiting for a picture"


class Session:
    """Any thread may call it. `publish` gets each live view, and None when there is no more."""

    def __init__(
        self,
        cart: Cart,
        publish: Callable[[View | None], None],
        scan_area: Box | None = None,
        propose: bool = True,
    ) -> None:
        self._cart, self._publish = cart, publish
        self._prompter, self._screen, self._absence = (
            LivePrompter(cart, propose),
            Screen(scan_area),
            _WAITING,
        )
        self._lock = threading.RLock()
        # Callers hold this too. The frame loop stops at it between frames, and so lets them in.
        self._turn = threading.RLock()
        self._pending: deque[RawFrame] = deque(maxlen=1)
        self._live: View | None = None
        self._frozen: View | None = None
        self._patient: Patient | None = None
        self._leftovers, self._latency = Leftovers(), LatencyMeter()
        self._still, self._filed, self._touched = False, 0, time.monotonic()
        self._broadcast = Broadcast(self._snapshot())
        self._worker = Worker(self.advance)
        self.close = self._worker.close

    def _snapshot(self) -> Snapshot:
        view, frozen = self._frozen or self._live, self._frozen is not None
        return Snapshot(
            view, frozen, self._absence, self._patient, self._filed, self._screen.scale_state
        )

    def _tell(self) -> None:
        self._broadcast.tell(self._snapshot())

    def _go_live(self, view: View | None) -> None:
        before, self._live = self._live, view
        if view or before:
            self._publish(view)

    def watch(self, after: int, seconds: float) -> Snapshot:
        """What to show, once it is other than version `after`, or else after `seconds`."""
        if (now := self._broadcast.watch(after, seconds)).version == after:
            self._worker.wake()  # The picture may have stopped.
        return now

    def offer(self, raw: RawFrame) -> None:
        """It never waits. A frame that was not taken in time is dropped, so delay cannot grow."""
        self._pending.append(raw)
        self._worker.wake()

    def _withhold(self, cause: str) -> None:
        self._prompter.drop()
        self._absence = cause
        self._go_live(None)
        self._tell()

    def _lose(self, cause: str) -> None:
        self._pending.clear()
        self._screen.lapse()
        self._withhold(cause)

    def lose(self, cause: str) -> None:
        with self._turn, self._lock:
            self._lose(cause)

    def _take(self, raw: RawFrame) -> None:
        view, changed = self._screen.scan(raw)
        if changed:
            self._prompter.drop()
        if self._leftovers.is_anothers(view.glimpse, self._patient):
            raise InputError("the scanner still shows an earlier patient's picture")
        self._leftovers.see(view.glimpse)
        alone = not self._live or raw.arrived - self._live.arrived > STALE_S
        self._still = raw.still
        self._go_live(self._prompter.examined(view, alone))
        self._latency.note(raw.arrived)
        if not self._frozen or self._broadcast.now.scale_state != self._screen.scale_state:
            self._tell()

    def advance(self) -> bool:
        """Examine the newest frame, and let go of whatever has grown stale. True if more waits."""
        with self._turn:
            pass
        with self._lock:
            now = time.monotonic()
            try:
                if self._pending:
                    self._take(self._pending.pop())
                elif self._live and not self._still and now - self._live.arrived > STALE_S:
                    self._lose("the picture has stopped")
            except InputError as error:
                self._withhold(str(error))
            except Exception as error:  # One frame must not end the service, or leave its overlay.
                log_unexpected(error)
                self._lose("a frame could not be examined")
            if self._patient and now - self._touched > VISIT_IDLE_S:
                self._choose(None)
            return bool(self._pending)

    def _seen(self, id: str) -> View:
        """The frame that the operator meant, which is not always the newest."""
        self._touched = time.monotonic()
        for view in [self._frozen] if self._frozen else self._broadcast.shown():
            if view.id == id:
                return view
        raise InputError("the picture has changed since it was shown. Try again.")

    def _prompted(self, view: View, boxes: Boxes, clicks: Sequence[Click], origin: Origin) -> View:
        examination = self._prompter.examine(view, boxes, clicks, origin)
        view = replace(view, examination=examination, clicks=tuple(clicks), note=None)
        box = prompts(examination.size, boxes, clicks)[-1].box
        self._prompter.take(view, box, origin, time.monotonic())
        if self._live and self._live.rgb is view.rgb:
            self._go_live(view)
        return view

    def prompt(self, id: str, boxes: Boxes, clicks: Sequence[Click] = ()) -> None:
        with self._turn, self._lock:
            view = self._prompted(self._seen(id), boxes, clicks, "operator")
            self._frozen = view if self._frozen else None
            self._tell()

    def prompt_from_link(self, place: Callable[[View], Boxes]) -> None:
        """`place` gives the box on the newest frame, or None to drop it."""
        with self._turn, self._lock:
            self.advance()
            if not self._live:
                raise InputError("there is no image for that box. Send the image first.")
            if (box := place(self._live)) is None:
                self._dismiss(self._live)
            else:
                self._prompted(self._live, box, (), "openigtlink")
            self._tell()

    def _dismiss(self, view: View) -> None:
        self._prompter.dismiss(view, time.monotonic())
        if self._live:
            self._go_live(replace(self._live, examination=None, clicks=()))

    def freeze(self, id: str) -> None:
        with self._turn, self._lock:
            self._frozen = self._seen(id)
            self._tell()

    def resume(self) -> None:
        with self._turn, self._lock:
            self._frozen = None
            self._tell()

    def reject(self, id: str) -> None:
        with self._turn, self._lock:
            self._dismiss(self._seen(id))
            self._forget_shown()

    def _forget_shown(self) -> None:
        self._frozen = None
        self._broadcast.tell(self._snapshot(), afresh=True)

    def accept(self, id: str, operator: str = "") -> None:
        """File exactly the frame and outline that were shown as `id`."""
        with self._turn, self._lock:
            view = self._seen(id)
            if not self._patient:
                raise InputError("choose the patient first")
            if not self._frozen or not view.examination:
                raise InputError("freeze a frame with an outline first")
            self._cart.file_frame(self._patient, view.rgb, view.examination, operator)
            self._filed += 1
            self._leftovers.file(view.glimpse)
            self.reject(id)

    def _choose(self, patient: Patient | None) -> None:
        self._leftovers.end_visit(self._patient)
        self._patient, self._filed, self._touched = patient, 0, time.monotonic()
        ordered = [patient.description] if patient else []
        self._prompter.other_anatomy = may_be_another_organ(
            ordered, self._cart.settings.breast_words
        )
        self._screen.forget_calibration()
        self._frozen = None
        self._lose(_WAITING if self._live else self._absence)
        self._forget_shown()

    def choose(self, patient: Patient | None) -> None:
        """Nothing is kept from before: no frame, box or calibration."""
        with self._turn, self._lock:
            self._choose(patient)

    def begin_calibration(self) -> Rgb:
        with self._turn, self._lock:
            return self._screen.begin_calibration()

    def calibrate(self, lines: Sequence[Line]) -> None:
        with self._turn, self._lock:
            self._screen.calibrate(lines)
            self._tell()

    def health(self) -> dict[str, float | bool]:
        return self._latency.figures() | {
            "live_picture": self._live is not None,
            "live_calibrated": self._screen.scale_state in ("calibrated", "sent"),
        }
