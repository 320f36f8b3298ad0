"""The cart's DICOM port. An image is checked and on disk before it is acknowledged."""

import hashlib
import logging
import socketserver
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import evt
from pynetdicom.transport import ThreadedAssociationServer

from kanedge.cart.commitment import CommitmentSCU
from kanedge.cart.identity import STUDY_KEYWORDS
from kanedge.cart.incoming import NO_ROOM, UNWRITABLE, IncomingObject, SpoolingProvider, limit_pdus
from kanedge.cart.peers import ANSWER_SECONDS, COMMITMENT, application, plain_address, tune_socket
from kanedge.cart.received import Digests, ReceivedImage
from kanedge.cart.settings import CartSettings
from kanedge.cart.spool import Spool
from kanedge.errors import InputError
from kanedge.io.dicom.redaction import redacting_phi
from kanedge.io.dicom.scan import SYNTAXES, NotAnImage, Scan, TooLarge
from kanedge.io.dicom.tags import laterality, pixel_aspect
from kanedge.io.queue import DISK_FAULTS

OUT_OF_RESOURCES, WRONG_KIND, CANNOT_UNDERSTAND = 0xA700, 0xA900, 0xC000
_VERIFICATION = "1.2.840.10008.1.1"
_IMAGES = (
    uid.UltrasoundImageStorage,
    uid.UltrasoundMultiFrameImageStorage,
    "1.2.840.10008.5.1.4.1.1.6",  # The two retired forms, which old scanners send.
    "1.2.840.10008.5.1.4.1.1.3",
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
_PERMANENT_UNKNOWN_CALLER = (1, 1, 3)
_log = logging.getLogger("kanedge.cart")


class _WrongKind(InputError):
    pass


class _Server(ThreadedAssociationServer):
    daemon_threads = True

    def __init__(
        self,
        *arguments: Any,
        admits: Callable[[str], bool],
        tls: ssl.SSLContext | None,
        **options: Any,
    ) -> None:
        self._admits, self._tls = admits, tls
        super().__init__(*arguments, **options)

    def verify_request(self, request: Any, address: Any) -> bool:
        if not self._admits(address[0]):
            _log.warning("turned away %s, which is not a listed sender", address[0])
            return False
        return True

    def finish_request(self, request: Any, address: Any) -> None:
        # Here, on the caller's own thread, a stalled handshake holds up no one else.
        request.settimeout(ANSWER_SECONDS)
        if self._tls:
            request = self._tls.wrap_socket(request, server_side=True)
        super().finish_request(request, address)

    def handle_error(self, request: Any, address: Any) -> None:
        _log.warning("no connection with %s: check its TLS settings", address[0])


def _frame_to_examine(scan: Scan) -> int:
    """The one that the scanner calls representative, or else the middle one."""
    named = scan.header.get("RepresentativeFrameNumber")
    return named - 1 if named and 0 < named <= scan.frames else scan.frames // 2


def _digests(scan: Scan, name: str, id: str, pixels: bytes) -> Digests:
    header = scan.header
    uids = [str(header.get(keyword)) for keyword in _UIDS]
    digest = hashlib.sha256(repr([name, id, *uids]).encode() + pixels)
    untagged, study = digest.digest(), [str(header.get(key) or "") for key in STUDY_KEYWORDS]
    facts = study, scan.frames, scan.regions, scan.anatomy, laterality(header), pixel_aspect(header)
    digest.update(repr(facts).encode())
    instance = hashlib.sha256(uids[-1].encode() + pixels).digest()
    return Digests(instance, (digest.digest(), untagged))


def _results_bytes(image: ReceivedImage) -> int:
    """At most about this: a capture in RGB with its text, a mask, and a loop's frame."""
    width, height = image.size
    capture = 3 * max(width, 480) * (height + max(width, 700) // 4)
    return capture + width * height * (4 if image.frames > 1 else 1)


def _checked(
    incoming: IncomingObject, breast_words: Sequence[str]
) -> tuple[ReceivedImage, Digests]:
    with redacting_phi("damaged DICOM object"):
        try:
            scan = Scan(incoming.path, breast_words)
        except NotAnImage:
            raise _WrongKind("not an ultrasound image") from None
        header = scan.header
        announced = header.file_meta.MediaStorageSOPClassUID
        if header.get("Modality") != "US" or header.get("SOPClassUID") != announced:
            raise _WrongKind("not an ultrasound image")
        if not all(header.get(keyword) for keyword in _UIDS):
            raise _WrongKind("it lacks a study, series or instance UID")
        name, id = (str(header.get(keyword) or "") for keyword in ("PatientName", "PatientID"))
        frame = _frame_to_examine(scan)
        if scan.is_video:  # Only decoding tells whether a stream holds all of its frames.
            scan.picture(scan.frames - 1)
        image = ReceivedImage(incoming.id, name, id, time.time(), scan.frames, scan.size, frame)
        return image, _digests(scan, name, id, scan.picture(frame).tobytes())


class StoreSCP:
    def __init__(
        self,
        settings: CartSettings,
        spool: Spool,
        arrived: Callable[[], None],
        commitment: CommitmentSCU | None,
    ) -> None:
        self._settings, self._spool, self._arrived = settings, spool, arrived
        self.received = self.refused = 0
        self._commitment, self._too_little = commitment, 0.0
        entity = application(settings.ae_title)
        entity.require_called_aet, entity.maximum_pdu_size = True, 1 << 17
        entity.add_supported_context(_VERIFICATION)
        for kind in _IMAGES:
            entity.add_supported_context(kind, list(SYNTAXES))
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, tune_socket),
            (evt.EVT_CONN_OPEN, self._on_open),
            (evt.EVT_REQUESTED, self._on_request),
            (evt.EVT_REJECTED, self._on_rejected),
            (evt.EVT_C_STORE, self._on_store),
            (evt.EVT_CONN_CLOSE, lambda event: event.assoc.dimse.discard_unclaimed()),
        ]
        if commitment:
            entity.add_supported_context(COMMITMENT, scu_role=False, scp_role=True)
            handlers.append((evt.EVT_N_EVENT_REPORT, commitment.on_report))
        options: Any = {"admits": self._admits, "tls": settings.incoming_tls()}
        address = settings.host, settings.dicom_port
        try:
            self._server = entity.make_server(
                address, evt_handlers=handlers, server_class=_Server, **options
            )
        except OSError as error:
            raise InputError(
                "cannot listen on {}:{}: {}".format(*address, error.strerror)
            ) from None
        self.port: int = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()

    def _room(self) -> float:
        """In bytes."""
        allowed = 1e6 * (self._settings.spool_mb - self._spool.usage()[2])
        return min(allowed, self._spool.free_bytes())

    def _limit(self) -> float:
        return min(1e6 * self._settings.object_mb, self._room())

    @property
    def is_full(self) -> bool:
        """There is no room, or too little for the object that was last refused for want of it."""
        return self._room() <= self._too_little

    def _is_pacs(self, address: str) -> bool:
        return bool(self._commitment and str(plain_address(address)) in self._commitment.addresses)

    def _admits(self, address: str) -> bool:
        listed = self._settings.listed
        return not listed or any(s.is_at(address) for s in listed) or self._is_pacs(address)

    def _on_open(self, event: evt.Event) -> None:
        event.assoc.dimse = SpoolingProvider(event.assoc, self._spool, self._limit)
        limit_pdus(event.assoc)

    def _on_request(self, event: evt.Event) -> None:
        caller, listed = event.assoc.requestor, self._settings.listed
        title = caller.primitive.calling_ae_title  # type: ignore[union-attr]
        if not listed or any(s.title == title and s.is_at(str(caller.address)) for s in listed):
            return
        if self._is_pacs(str(caller.address)):  # It may report, and may not send images.
            ours = event.assoc.acceptor
            ours.supported_contexts = [
                c for c in ours.supported_contexts if c.abstract_syntax not in _IMAGES
            ]
        else:
            event.assoc.acse.send_reject(*_PERMANENT_UNKNOWN_CALLER)
            self._on_rejected(event)
            event.assoc.kill()

    def _on_rejected(self, event: evt.Event) -> None:
        caller: Any = event.assoc.requestor
        titles = caller.primitive.calling_ae_title, caller.primitive.called_ae_title
        _log.warning("turned away %s, calling as %r for %r", caller.address, *titles)

    def _admit(self, incoming: IncomingObject) -> tuple[int, str]:
        try:
            incoming.finish()
            if incoming.fault == NO_ROOM and incoming.size < 1e6 * self._settings.object_mb:
                self._too_little = incoming.size
            if incoming.fault:
                return OUT_OF_RESOURCES, incoming.fault
            image, digests = _checked(incoming, self._settings.breast_words)
        except InputError as error:
            statuses = {_WrongKind: WRONG_KIND, TooLarge: OUT_OF_RESOURCES}
            return statuses.get(type(error), CANNOT_UNDERSTAND), str(error)
        # An image whose results would not fit on the disk could never leave it.
        if self._spool.free_bytes() < _results_bytes(image):
            self._too_little = incoming.size + _results_bytes(image)
            return OUT_OF_RESOURCES, "the spool's disk is full"
        self._too_little = 0
        if self._spool.admit(image, digests):
            self.received += 1
            _log.info("image %.8s: received", image.id)
            self._arrived()
        else:
            incoming.discard()
            _log.info("an image came again, and is not filed twice")
        return 0, ""

    def _on_store(self, event: evt.Event) -> Dataset:
        incoming, provider = event.request.DataSet, event.assoc.dimse  # type: ignore[union-attr]
        assert isinstance(incoming, IncomingObject) and isinstance(provider, SpoolingProvider)
        provider.claim(incoming)
        try:
            status, cause = self._admit(incoming)
        except DISK_FAULTS:
            status, cause = OUT_OF_RESOURCES, UNWRITABLE
        answer = Dataset()
        answer.Status = status
        if status:
            incoming.discard()
            self.refused += 1
            answer.ErrorComment = cause[:64]
            _log.warning("refused an object with status %04X: %s", status, cause)
        return answer

    def close(self) -> None:
        socketserver.BaseServer.shutdown(self._server)
        self._server.server_close()
        for link in self._server.active_associations:
            link.abort()
