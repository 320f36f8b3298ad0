"""The cart's DICOM half, running: receiver, inbox, queue to the PACS and health."""

import logging
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import Any

from kanedge.arrays import Rgb
from kanedge.cart.archive import Archive
from kanedge.cart.commitment import CommitmentSCU
from kanedge.cart.detector import Detector
from kanedge.cart.examiner import Examiner
from kanedge.cart.forwarder import Forwarder
from kanedge.cart.health import Heartbeat
from kanedge.cart.inbox import Inbox
from kanedge.cart.patients import Patient
from kanedge.cart.peers import Peer, WebPeer
from kanedge.cart.results import Verifier, results
from kanedge.cart.settings import CartSettings
from kanedge.cart.site import Site
from kanedge.cart.spool import Spool
from kanedge.cart.stills import ultrasound_image
from kanedge.cart.store_scp import StoreSCP
from kanedge.cart.store_scu import StoreSCU
from kanedge.cart.stow import StowClient
from kanedge.cart.worker import Worker
from kanedge.cart.worklist import worklist
from kanedge.errors import InputError
from kanedge.fleet.broker import broker_at
from kanedge.fleet.messages import Values
from kanedge.fleet.topics import robot_name
from kanedge.io.dicom.redaction import redacting_phi
from kanedge.io.queue import DISK_FAULTS, UNADDRESSED, Backlog
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.prompted.examination import Examination

_log = logging.getLogger("kanedge.cart")


def _spelled(destination: str) -> str:
    """A spool may hold an address just as it was typed."""
    with suppress(InputError):
        return str(Peer.parse(destination))
    return destination


class Cart:
    """It runs from when it is made until it is closed. Any thread may call it."""

    def __init__(
        self, model: ImagePredictor, settings: CartSettings, detector: Detector | None = None
    ) -> None:
        s = self.settings = settings
        pacs, self._worklist = s.pacs_peer, s.worklist_peer
        self._tls, self._worklist_tls = s.outgoing_tls(pacs), s.outgoing_tls(self._worklist)
        link = s.mqtt_url, s.mqtt_prefix, s.mqtt_ca_file, s.mqtt_password_file
        broker, name = broker_at(*link) if s.mqtt_url else None, robot_name(s.cart_id)
        examiner = Examiner(model, detector)
        self.model, self.examine, self.propose = model, examiner.examine, examiner.propose
        self.examine_prompt = examiner.examine_prompt
        self._fell_back = examiner.fell_back
        self._more_health: list[Callable[[], Mapping[str, Any]]] = []
        with ExitStack() as stack:
            self._spool = spool = stack.enter_context(closing(Spool(s.spool_folder)))
            with suppress(sqlite3.OperationalError):  # A new spool on a full disk holds nothing.
                self._address_backlogs()
            self._forwarder, self._commitment = self._way_out(pacs)
            send = self._forwarder.advance if self._forwarder else bool
            self._sending = stack.enter_context(closing(Worker(send)))
            if self._forwarder:
                stack.enter_context(closing(Worker(self._forwarder.overtake)))
            self.inbox = Inbox(spool, examiner, s, self._sending.wake)
            self._examining = stack.enter_context(closing(Worker(self.inbox.advance)))
            self._scp = StoreSCP(s, spool, self._examining.wake, self._commitment)
            stack.callback(self._scp.close)
            if self._forwarder and self._commitment:  # The port is open for the PACS's report.
                asking = stack.enter_context(closing(Worker(self._commitment.advance)))
                self._forwarder.on_uncommitted = asking.wake
            if broker:
                stack.enter_context(closing(Heartbeat(broker, name, self.health)))
            self.close = stack.pop_all().close
        self.dicom_port, self.has_worklist = self._scp.port, self._worklist is not None

    def __enter__(self) -> "Cart":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _way_out(
        self, pacs: Peer | WebPeer | None
    ) -> tuple[Forwarder | None, CommitmentSCU | None]:
        s, spool = self.settings, self._spool
        if not pacs:
            return None, None
        archive: Archive = (
            StowClient(pacs, self._tls, s.pacs_password_file)
            if isinstance(pacs, WebPeer)
            else StoreSCU(pacs, s.ae_title, self._tls, s.commitment)
        )
        forwarder = Forwarder(spool, s.destination, archive)
        if isinstance(pacs, Peer) and s.commitment:
            return forwarder, CommitmentSCU(spool, forwarder, pacs, s, self._tls)
        with suppress(sqlite3.OperationalError):
            spool.send_again(s.destination)  # What awaited a commitment
        return forwarder, None

    def _address_backlogs(self) -> None:
        ours = self.settings.destination
        for backlog in self._spool.backlogs():
            if (theirs := backlog.destination) == ours:
                continue  # Addressing it again would write all of it again.
            if theirs == UNADDRESSED or self.settings.take_over or _spelled(theirs) == ours:
                self._spool.readdress(theirs, ours)
            else:
                _log.warning(
                    "%d objects wait for %s. Give that as --pacs, or add --take-over.",
                    backlog.unsent + backlog.awaiting_receipt,
                    backlog.destination,
                )

    def describe(self) -> str:
        """What it does, for whoever starts it."""
        s, which = self.settings, "all results" if self.settings.auto_send else "accepted results"
        where = f"{s.ae_title}@{s.host}:{self.dicom_port}"
        filing = f"go to {s.destination} ({'TLS' if self._tls else 'no TLS'})"
        return (
            f"Receiving DICOM as {where} ({'TLS' if s.tls_cert else 'no TLS'}).\n"
            f"{which.capitalize()} {filing if s.pacs else 'wait in the spool: there is no --pacs'}."
            "\nThis is not a certified medical device."
        )

    def worklist(self) -> list[Patient]:
        if not self._worklist:
            raise InputError("there is no worklist: start the cart with --worklist AE@HOST:PORT")
        return worklist(self._worklist, self.settings.ae_title, self._worklist_tls)

    def file_frame(
        self, patient: Patient, rgb: Rgb, examination: Examination, operator: str, side: str = ""
    ) -> None:
        """File a live frame that a person has accepted. It is on disk when this returns."""
        if not examination.lesions:
            raise InputError("there is no outline to accept. Draw a box first.")
        if examination.size != (rgb.shape[1], rgb.shape[0]):
            raise InputError("the outline is of another frame")
        verifier = Verifier.of(operator, self.settings.institution)
        examination = replace(examination, model=self.model.label)
        site = Site(side, self.settings.is_breast(patient.anatomy(self.settings.breast_words)))
        try:
            if self._spool.usage()[2] >= self.settings.spool_mb:
                raise InputError("not filed: the spool is full")
            with redacting_phi("not filed: its results cannot be made"):
                image = ultrasound_image(rgb, examination.regions, patient, side)
                made = [image, *results(image, rgb, examination, verifier, site)]
                self._spool.file(self.settings.destination, made, None)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"not filed: the spool cannot be written ({error})") from None
        _log.info("a live frame: filed as accepted")
        self._sending.wake()

    def add_health(self, values: Callable[[], Mapping[str, Any]]) -> None:
        self._more_health.append(values)

    def _queue_health(self, backlogs: list[Backlog]) -> Values:
        elsewhere = [b for b in backlogs if b.destination != self.settings.destination]
        ours = [backlog for backlog in backlogs if backlog not in elsewhere]
        strays = sum(backlog.unsent + backlog.awaiting_receipt for backlog in elsewhere)
        unsent = sum(backlog.unsent for backlog in ours)
        return {
            "results_waiting": unsent + strays,
            "results_refused": min(unsent, self._forwarder.refused) if self._forwarder else 0,
            "results_uncommitted": sum(backlog.awaiting_receipt for backlog in ours),
            "results_elsewhere": strays,
            "earlier_pacs": ", ".join(backlog.destination for backlog in elsewhere),
        }

    def health(self) -> Values:
        """Nothing of any patient."""
        forwarder, commitment = self._forwarder, self._commitment
        values: Values = {
            "model": self.model.label,
            "backend": self.model.backend.name,
            "stepped_down": self._fell_back,
            "auto_send": self.settings.auto_send,
            "received": self._scp.received,
            "refused": self._scp.refused,
            "sent": forwarder.sent if forwarder else 0,
            "committed": commitment.committed if commitment else 0,
            "pacs": forwarder.state if forwarder else "not set",
            "commitment": commitment.state if commitment else "off",
            "spool": self._examining.fault or self._sending.fault or "ok",
        }
        with suppress(*DISK_FAULTS):
            images, failed, megabytes = self._spool.usage()
            values |= {"images_waiting": images, "images_failed": failed}
            values |= self._queue_health(self._spool.backlogs())
            values["spool_mb"] = round(megabytes, 2)
            if self._scp.is_full or self._spool.has_unwritten():
                values["spool"] = "full"
        for more in self._more_health:
            values |= {key: value for key, value in more().items() if value is not None}
        return values
