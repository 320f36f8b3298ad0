"""The live examination: the newest frame, the operator's decisions, and the patient."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from kanedge.arrays import Box, Boxes, Rgb
from kanedge.cart.live.broadcast import Broadcast, Snapshot
from kanedge.cart.live.calibration import Line
from kanedge.cart.live.frames import RawFrame, View
from kanedge.cart.live.latency import LatencyMeter
from kanedge.cart.live.prompter import LivePrompter
from kanedge.cart.live.screen import Screen
from kanedge.cart.patients import Patient
from kanedge.cart.service import Cart
from kanedge.cart.worker import Worker
from kanedge.errors import InputError
from kanedge.tasks.prompted.examination import OTHER_ANATOMY, Origin
from kanedge.tasks.prompted.prompts import prompts
from kanedge.web.prompts import Edit
from kanedge.web.server import log_unexpected

STALE_S = 1.0
VISIT_IDLE_S = 1800.0
_WAITING = "waiting for a picture"
_CHANGED = "the picture has changed since it was shown. Look at it again."
_UNCONFIRMED = "the patient has changed. Confirm the scanner's screen on the page first."


class LiveSession:
    """Any thread may call it. `publish` gets each live view, and None when there is no more.

    Pixels cannot say whose picture they are. So after a change of patient the pages get the
    scanner's whole screen, and nothing is measured or published until the operator confirms it.
    """

    def __init__(
        self,
        cart: Cart,
        publish: Callable[[View | None], None],
        scan_area: Box | None = None,
        propose: bool = True,
    ) -> None:
        self._cart, self._publish = cart, publish
        self._prompter, self._screen = LivePrompter(cart, propose), Screen(scan_area)
        self._absence = _WAITING
        self._lock = threading.RLock()
        # Callers hold this too. The frame loop stops at it between frames, and so lets them in.
        self._turn = threading.RLock()
        self._pending: deque[RawFrame] = deque(maxlen=1)
        self._live: View | None = None
        self._frozen: View | None = None
        self._patient: Patient | None = None
        self._latency, self._last_filed = LatencyMeter(), ""
        self._confirmed = True
        self._unexamined: RawFrame | None = None
        self._frozen_screen: View | None = None
        # A scanner goes on showing its last patient while the cart restarts.
        self._marker = cart.settings.spool_folder / "had.patient"
        self._had_patient = self._marker.exists()
        self._still, self._filed, self._touched = False, 0, time.monotonic()
        self._broadcast = Broadcast(self._snapshot())
        self._worker = Worker(self.advance)
        self.close = self._worker.close

    def _snapshot(self) -> Snapshot:
        view = (self._frozen if self._confirmed else self._frozen_screen) or self._live
        return Snapshot(
            view,
            self._frozen is not None,
            self._absence,
            self._patient,
            self._filed,
            (view or self._screen).scale_state,
            self._confirmed,
        )

    def _tell(self) -> None:
        self._broadcast.tell(self._snapshot())

    def _go_live(self, view: View | None) -> None:
        before, self._live = self._live, view
        if self._confirmed and (view or before):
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
        self._unexamined = None
        self._screen.lapse()
        self._withhold(cause)

    def lose(self, cause: str) -> None:
        with self._turn, self._lock:
            self._lose(cause)

    def _take(self, raw: RawFrame) -> None:
        self._still = raw.still
        if self._confirmed:
            view, changed = self._screen.scan(raw)
            if changed:
                self._prompter.drop()
            alone = not self._live or raw.arrived - self._live.arrived > STALE_S
            self._go_live(self._prompter.examined(view, alone))
            self._latency.note(raw.arrived)
        else:
            self._unexamined, self._live = raw, View.of_screen(raw.screen(), raw.arrived)
        if not self._frozen:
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
                self._change_patient(None)
            return bool(self._pending)

    def _seen(self, id: str) -> View:
        """The view that the operator meant, which is not always the newest."""
        self._touched = time.monotonic()
        if not self._confirmed:
            raise InputError(_UNCONFIRMED)
        for view in [self._frozen] if self._frozen else self._broadcast.shown():
            if view.id == id:
                return view
        raise InputError("that result is already filed" if id == self._last_filed else _CHANGED)

    def _follow(self, view: View, box: Box | None, origin: Origin) -> None:
        if box:
            self._prompter.take(view, box, origin, time.monotonic())
        else:
            self._prompter.drop()
        if self._live and self._live.frame == view.frame:
            self._go_live(view)

    def edit(self, id: str, edit: Edit) -> None:
        """On a frozen frame it adds to the work so far, whichever page has seen that yet."""
        with self._turn, self._lock:
            same = self._frozen and id.partition(".")[0] == self._frozen.frame
            view = self._seen(self._frozen.id if self._frozen and same else id)
            size = view.rgb.shape[1], view.rgb.shape[0]
            history, other = view.prompt_history.edited(edit, size), self._prompter.other_anatomy
            examination = self._cart.examine_prompt(view.rgb, history, view.regions, other)
            view = replace(view, examination=examination, history=history, note=None)
            boxes, clicks = history.prompt.boxes, history.prompt.clicks
            last = prompts(size, boxes, clicks)[-1].box if boxes else None
            self._follow(view, last, history.origin)
            self._frozen = view if self._frozen else None
            self._tell()

    def prompt_from_link(self, place: Callable[[View], Boxes]) -> None:
        """`place` gives the box on the newest frame, or None to drop it."""
        with self._turn, self._lock:
            self.advance()
            if not self._confirmed:
                raise InputError(_UNCONFIRMED)
            if not self._live:
                raise InputError("there is no image for that box. Send the image first.")
            self._touched = time.monotonic()
            if (box := place(self._live)) is None:
                self._dismiss(self._live)
            else:
                found = self._prompter.examine(self._live, box, (), "openigtlink")
                view = replace(self._live, examination=found, history=None, note=None)
                self._follow(view, prompts(found.size, box)[-1].box, "openigtlink")
            self._tell()

    def _dismiss(self, view: View) -> None:
        self._prompter.dismiss(view, time.monotonic())
        if self._live:
            self._go_live(replace(self._live, examination=None, history=None))

    def freeze(self, id: str) -> None:
        with self._turn, self._lock:
            self._frozen = self._seen(id)
            self._tell()

    def resume(self) -> None:
        with self._turn, self._lock:
            self._frozen = self._frozen_screen = None
            self._broadcast.tell(self._snapshot(), afresh=not self._confirmed)

    def reject(self, id: str) -> None:
        with self._turn, self._lock:
            self._dismiss(self._seen(id))
            self._frozen = None
            self._forget_shown()

    def _forget_shown(self) -> None:
        """No command can name an earlier view again."""
        self._broadcast.tell(self._snapshot(), afresh=True)

    def accept(self, id: str, operator: str, side: str = "") -> None:
        """File exactly the frame and outline that were shown as `id`, for the patient shown."""
        with self._turn, self._lock:
            view = self._seen(id)
            if not self._patient:
                raise InputError("choose the patient first")
            if not self._frozen or not view.examination:
                raise InputError("freeze a frame with an outline first")
            self._cart.file_frame(self._patient, view.rgb, view.examination, operator, side)
            self._filed, self._last_filed = self._filed + 1, id
            self.reject(id)

    def _kept(self, view: View | None) -> View | None:
        """For a patient just named. Its id is new, so no page can accept it under another name."""
        if not view or not (found := view.examination):
            return view and replace(view)
        if self._prompter.other_anatomy and found.origin == "finder":
            return replace(view, examination=None, history=None)
        if self._prompter.other_anatomy and OTHER_ANATOMY not in found.marks:
            found = replace(found, marks=(OTHER_ANATOMY, *found.marks))
        return replace(view, examination=found)

    def _name(self, patient: Patient | None) -> None:
        self._patient, self._filed, self._touched = patient, 0, time.monotonic()
        anatomy = patient and patient.anatomy(self._cart.settings.breast_words)
        self._prompter.other_anatomy = anatomy == "other"
        self._frozen = self._kept(self._frozen)
        self._go_live(self._kept(self._live))
        unconfirmed = None if self._confirmed else self._frozen
        self._frozen_screen = unconfirmed.uncropped() if unconfirmed else None
        if patient and self._prompter.other_anatomy:
            self._prompter.drop()

    def _change_patient(self, patient: Patient | None) -> None:
        """Work that was frozen for nobody is kept, and its own screen is the one to confirm."""
        frozen = None if self._patient else self._frozen
        self._screen.forget_calibration()
        self._frozen = self._frozen_screen = None
        self._lose(_WAITING if self._live else self._absence)
        self._confirmed, self._frozen = False, frozen
        self._name(patient)
        self._forget_shown()

    def choose(self, patient: Patient | None, edits: str = "") -> int:
        """Name the patient, or end the visit with None.

        `edits` is the study UID of the visit whose form the operator has edited, if any. Gives
        the number of frames that were filed under a spelling which this corrects.
        """
        with self._turn, self._lock:
            before, filed = self._patient, self._filed
            if before and patient and before.is_corrected_by(patient, edits == before.study_uid):
                if patient == replace(before, study_uid=patient.study_uid, started=patient.started):
                    return 0
                self._name(patient)
                self._forget_shown()
                return filed
            if patient and not self._had_patient:
                self._had_patient = True
                with suppress(OSError):
                    self._marker.touch(0o600)
                self._name(patient)
                self._forget_shown()
            elif patient or before:
                self._change_patient(patient)
            return 0

    def confirm(self, id: str) -> None:
        """The operator has seen that the screen shown as `id` is the patient's."""
        with self._turn, self._lock:
            if self._confirmed:
                return
            shown = [self._frozen_screen] if self._frozen_screen else self._broadcast.shown()
            if not any(view.id == id for view in shown):
                raise InputError(_CHANGED)
            self._confirmed, self._live, self._frozen_screen = True, None, None
            self._absence, self._touched = _WAITING, time.monotonic()
            self._forget_shown()
            if self._unexamined and not self._pending:  # A still image does not come again.
                self.offer(self._unexamined)
            self._unexamined = None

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
