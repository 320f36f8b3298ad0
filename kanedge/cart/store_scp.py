"""C-ECHO and C-STORE. An image is checked and on disk before it is acknowledged."""

import logging
import socketserver
import threading
import time
from collections.abc import Callable
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import evt
from pynetdicom.transport import ThreadedAssociationServer

from kanedge.cart.incoming import IncomingObject, SpoolingProvider, limit_pdus
from kanedge.cart.peers import ANSWER_SECONDS, application, tune_socket
from kanedge.cart.received import Received
from kanedge.cart.settings import CartSettings
from kanedge.cart.spool import Spool
from kanedge.errors import InputError
from kanedge.io.dicom.redaction import redacting_phi
from kanedge.io.dicom.scan import SYNTAXES, NotAnImage, Scan, TooLarge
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

    def __init__(self, *arguments: Any, settings: CartSettings, **options: Any) -> None:
        self._listed, self._tls = settings.listed, settings.incoming_tls()
        super().__init__(*arguments, **options)

    def verify_request(self, request: Any, address: Any) -> bool:
        if self._listed and not any(sender.is_at(address[0]) for sender in self._listed):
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


def _checked(incoming: IncomingObject) -> tuple[Received, bytes]:
    """The image, and what tells it from any other even if a scanner reuses a UID."""
    with redacting_phi("damaged DICOM object"):
        try:
            scan = Scan(incoming.path)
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
        identity = repr([name, id, *(str(header.get(keyword)) for keyword in _UIDS)]).encode()
        image = Received(incoming.id, name, id, time.time(), scan.frames, scan.size, frame)
        return image, identity + scan.picture(frame).tobytes()


class StoreSCP:
    def __init__(self, settings: CartSettings, spool: Spool, arrived: Callable[[], None]) -> None:
        self._settings, self._spool, self._arrived = settings, spool, arrived
        self.received = self.refused = 0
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
        address = settings.host, settings.dicom_port
        try:
            self._server = entity.make_server(
                address, evt_handlers=handlers, server_class=_Server, settings=settings
            )
        except OSError as error:
            raise InputError(
                "cannot listen on {}:{}: {}".format(*address, error.strerror)
            ) from None
        self.port: int = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=[0.1], daemon=True).start()

    def _room(self) -> float:
        """In bytes."""
        settings = self._settings
        return 1e6 * min(settings.object_mb, settings.spool_mb - self._spool.usage()[2])

    def _on_open(self, event: evt.Event) -> None:
        event.assoc.dimse = SpoolingProvider(event.assoc, self._spool, self._room)
        limit_pdus(event.assoc)

    def _on_request(self, event: evt.Event) -> None:
        caller, listed = event.assoc.requestor, self._settings.listed
        title = caller.primitive.calling_ae_title  # type: ignore[union-attr]
        if listed and not any(s.title == title and s.is_at(str(caller.address)) for s in listed):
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
            if incoming.fault:
                return OUT_OF_RESOURCES, incoming.fault
            image, identity = _checked(incoming)
        except InputError as error:
            statuses = {_WrongKind: WRONG_KIND, TooLarge: OUT_OF_RESOURCES}
            return statuses.get(type(error), CANNOT_UNDERSTAND), str(error)
        if self._spool.admit(image, identity):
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
            status, cause = OUT_OF_RESOURCES, "the spool cannot be written"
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
