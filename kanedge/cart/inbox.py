"""Received images, from their automatic examination to a person's decision."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from pydicom import Dataset

from kanedge.arrays import Rgb
from kanedge.cart.examiner import Examiner
from kanedge.cart.received import ExaminedFrame, ReceivedImage
from kanedge.cart.results import Verifier, results
from kanedge.cart.settings import CartSettings
from kanedge.cart.site import Site
from kanedge.cart.spool import STALE, Spool
from kanedge.cart.stills import frame_of_loop
from kanedge.errors import InputError
from kanedge.io.dicom.redaction import redacting_phi
from kanedge.io.dicom.scan import Scan
from kanedge.io.dicom.tags import laterality
from kanedge.tasks.prompted.examination import OTHER_ANATOMY, Examination
from kanedge.web.prompts import Edit, PromptHistory

_log = logging.getLogger("kanedge.cart")
_NOT_BREAST = "its tags do not name a breast, and the model knows only breasts"


@contextmanager
def _while_spooled() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError("that image's file is no longer in the spool") from None


class _SpooledScan(Scan):
    """Another page, or a corrected image, may take its file away at any moment."""

    def picture(self, index: int = 0) -> Rgb:
        with _while_spooled():
            return super().picture(index)


@dataclass(frozen=True)
class Review:
    """One revision of an image, with each frame that has been examined."""

    image: ReceivedImage
    frames: dict[int, ExaminedFrame]

    @property
    def outlined(self) -> dict[int, Examination]:
        """What Accept files."""
        found = {number: frame.examination for number, frame in self.frames.items()}
        return {number: one for number, one in found.items() if one.lesions}


class Inbox:
    """Any thread may call it."""

    def __init__(
        self, spool: Spool, examiner: Examiner, settings: CartSettings, filed: Callable[[], None]
    ) -> None:
        self._spool, self._examiner, self._settings, self._filed = spool, examiner, settings, filed
        self._lock = threading.Lock()

    def images(self, most: int | None = None) -> list[ReceivedImage]:
        """The oldest first."""
        return self._spool.images(most)

    def scan(self, id: str) -> Scan:
        path = self._spool.path(self._spool.image(id).id)
        with _while_spooled():
            return _SpooledScan(path, self._settings.breast_words)

    def review(self, id: str) -> Review:
        return Review(*self._spool.examined(id))

    def seconds_held(self, image: ReceivedImage) -> float | None:
        """Until it is filed unverified. None if it will not be."""
        if not self._settings.auto_send or not image.revision or image.error or not image.touched:
            return None
        return max(0.0, image.touched + self._settings.hold_s - time.time())

    def _store(
        self, image: ReceivedImage, frame: int, work: ExaminedFrame, held: bool = False
    ) -> None:
        touched = None if held else time.time()
        self._spool.revise(replace(image, frame=frame, touched=touched, error=None), work)

    def edit(self, id: str, frame: int, edit: Edit) -> Review:
        """Apply it to the frame's boxes and clicks as they now are, whichever page made those."""
        with self._lock:
            review, scan = self.review(id), self.scan(id)
            before = review.frames[frame].history if frame in review.frames else PromptHistory()
            history = before.edited(edit, scan.size)
            examination = self._examiner.examine_prompt(
                scan.picture(frame), history, scan.regions, scan.other_anatomy
            )
            # Such work may not be sent unverified, and must not be dropped either.
            held = not self._settings.is_breast(scan.anatomy)
            self._store(review.image, frame, ExaminedFrame(examination, history), held)
            return self.review(id)

    def _file(
        self,
        image: ReceivedImage,
        found: dict[int, Examination],
        verifier: Verifier | None,
        side: str,
    ) -> None:
        scan, made = self.scan(image.id), list[Dataset]()
        site = Site(laterality(scan.header) or side, self._settings.is_breast(scan.anatomy))
        with redacting_phi("its results cannot be made"):
            for frame, examination in found.items():
                rgb, source = scan.picture(frame), scan.header
                if scan.frames > 1 and examination.lesions:
                    made.append(source := frame_of_loop(rgb, source, frame, site.side))
                made += results(source, rgb, examination, verifier, site)
            self._spool.file(self._settings.destination, made, image)
        _log.info("image %.8s: filed %s", image.id, "as accepted" if verifier else "unverified")
        self._filed()

    def accept(self, id: str, revision: int, operator: str, side: str = "") -> None:
        """File every outlined frame of the revision that the operator saw, or nothing.

        `side` is L or R, for an image whose own tags give none.
        """
        with self._lock:
            review = self.review(id)
            if review.image.revision != revision:
                raise InputError(STALE)
            if not review.outlined:
                raise InputError("there is no outline to accept. Draw a box, or reject the image.")
            verifier = Verifier.of(operator, self._settings.institution)
            self._file(review.image, review.outlined, verifier, side)

    def reject(self, id: str) -> None:
        self._spool.erase(id)
        _log.info("image %.8s: rejected", id)

    def _file_unverified(self, image: ReceivedImage) -> None:
        review, anatomy = self.review(image.id), self.scan(image.id).anatomy
        last = review.frames[image.frame].examination
        found = review.outlined or {image.frame: last}
        if review.outlined and not self._settings.is_breast(anatomy):
            if any(one.origin != "finder" for one in found.values()):
                return self._spool.revise(replace(image, touched=None))
            marks = (OTHER_ANATOMY,) * (anatomy == "other")
            found = {image.frame: replace(last, lesions=(), marks=marks, reason=_NOT_BREAST)}
        return self._file(image, found, None, "")

    def _examine(self, image: ReceivedImage) -> None:
        scan = self.scan(image.id)
        with redacting_phi("it cannot be examined"):
            rgb = scan.picture(image.frame)
            examination = self._examiner.propose(rgb, scan.regions, scan.other_anatomy)
        self._store(image, image.frame, ExaminedFrame.starting(examination))
        _log.info("image %.8s: %s", image.id, examination.reason or "a lesion is proposed")

    def advance(self) -> bool:
        """Take the next step that needs no person. False if there is none."""
        with self._lock:
            due, before = None, time.time() - self._settings.hold_s
            if self._settings.auto_send:
                due = self._spool.next_untouched_since(before)
            if not (image := due or self._spool.next_to_examine()):
                return False
            try:
                (self._file_unverified if due else self._examine)(image)
            except InputError as error:
                # Where the image has just been rejected, there is nothing to write down.
                with suppress(InputError):
                    self._spool.revise(replace(image, error=str(error)))
                    _log.warning("image %.8s: %s", image.id, error)
        time.sleep(0.001)  # A lock is not fair, and an operator may be waiting for this one.
        return True
