"""Received images, from their automatic examination to a person's decision."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from kanedge.arrays import Boxes, Click, Rgb
from kanedge.cart.examiner import Examiner
from kanedge.cart.received import Received, packed_masks, unpacked
from kanedge.cart.results import Verifier, results
from kanedge.cart.settings import CartSettings
from kanedge.cart.spool import STALE, Spool
from kanedge.cart.stills import frame_of_loop
from kanedge.errors import InputError
from kanedge.io.dicom.redaction import redacting_phi
from kanedge.io.dicom.scan import Scan
from kanedge.tasks.prompted.examination import Examination

_log = logging.getLogger("kanedge.cart")


@dataclass(frozen=True)
class Review:
    frame: int
    revision: int
    examination: Examination | None


class Inbox:
    def __init__(
        self, spool: Spool, examiner: Examiner, settings: CartSettings, filed: Callable[[], None]
    ) -> None:
        self._spool, self._examiner, self._settings, self._filed = spool, examiner, settings, filed

    def images(self, most: int | None = None) -> list[Received]:
        """The oldest first."""
        return self._spool.images(most)

    def _scan(self, id: str) -> Scan:
        try:
            return Scan(self._spool.path(self._spool.image(id)[0].id), self._settings.breast_words)
        except FileNotFoundError:
            raise InputError("that image's file is no longer in the spool") from None

    def picture(self, id: str, frame: int) -> Rgb:
        return self._scan(id).picture(frame)

    def review(self, id: str) -> Review:
        image, masks = self._spool.image(id)
        examination = unpacked(image.summary, masks) if image.summary and masks else None
        return Review(image.frame, image.revision, examination)

    def _store(self, image: Received, frame: int, examination: Examination) -> Review:
        revision, summary = image.revision + 1, examination.summary()
        revised = replace(image, frame=frame, revision=revision, summary=summary, error=None)
        self._spool.revise(revised, packed_masks(examination))
        return Review(frame, revision, examination)

    def correct(self, id: str, frame: int, box: Boxes, clicks: Sequence[Click] = ()) -> Review:
        scan = self._scan(id)
        examination = self._examiner.examine(
            scan.picture(frame), box, clicks, "operator", scan.regions, scan.other_anatomy
        )
        return self._store(self._spool.image(id)[0], frame, examination)

    def _file(self, image: Received, review: Review, verifier: Verifier | None) -> None:
        assert review.examination is not None
        scan = self._scan(image.id)
        rgb, source, made = scan.picture(review.frame), scan.header, []
        with redacting_phi("its results cannot be made"):
            if scan.frames > 1 and review.examination.lesions:
                made.append(source := frame_of_loop(rgb, source, review.frame))
            made += results(source, rgb, review.examination, verifier)
            self._spool.file(self._settings.destination, made, image)
        _log.info("image %.8s: filed %s", image.id, "as accepted" if verifier else "unverified")
        self._filed()

    def accept(self, id: str, revision: int, operator: str = "") -> None:
        """File the revision that the operator saw, or nothing."""
        image, review = self._spool.image(id)[0], self.review(id)
        if review.revision != revision:
            raise InputError(STALE)
        if not review.examination or not review.examination.lesions:
            raise InputError("there is no outline to accept. Draw a box, or reject the image.")
        verifier = Verifier.of(operator, self._settings.institution)
        self._file(replace(image, revision=revision), review, verifier)

    def reject(self, id: str) -> None:
        self._spool.erase(id)
        _log.info("image %.8s: rejected", id)

    def _examine(self, image: Received) -> None:
        scan = self._scan(image.id)
        with redacting_phi("it cannot be examined"):
            rgb = scan.picture(image.frame)
            examination = self._examiner.propose(rgb, scan.regions, scan.other_anatomy)
        self._store(image, image.frame, examination)
        _log.info("image %.8s: %s", image.id, examination.reason or "a lesion is proposed")

    def advance(self) -> bool:
        """Take the next step that needs no person. False if there is none."""
        due, before = None, time.time() - self._settings.hold_s
        if self._settings.auto_send:
            due = self._spool.next_untouched_since(before)
        if not (image := due or self._spool.next_to_examine()):
            return False
        try:
            if due:
                self._file(image, self.review(image.id), None)
            else:
                self._examine(image)
        except InputError as error:
            # Where an operator has just decided or corrected, there is nothing to write down.
            with suppress(InputError):
                failed = replace(image, revision=image.revision + 1, error=str(error))
                self._spool.revise(failed, self._spool.image(image.id)[1])
                _log.warning("image %.8s: %s", image.id, error)
        return True
