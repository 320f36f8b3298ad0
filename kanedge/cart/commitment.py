"""Storage Commitment (PS3.4, annex J): a stored result is erased once the PACS answers for it."""

import logging
import ssl
import threading
import time
from collections import deque
from dataclasses import dataclass

from pydicom import Dataset
from pynetdicom import evt

from kanedge.cart.forwarder import Forwarder
from kanedge.cart.identity import new_uid
from kanedge.cart.outgoing import sop_uids
from kanedge.cart.peers import COMMITMENT, NotOffered, Peer, Unreachable
from kanedge.cart.settings import CartSettings
from kanedge.cart.spool import Spool
from kanedge.io.queue import Key

_INSTANCE = "1.2.840.10008.1.20.1.1"  # the class's well-known one
_REQUEST = 1
_UNRECOGNISED = 0x0211
_BATCH, _TRANSACTIONS = 200, 10_000
FIRST_WAIT, _LONGEST_WAIT = 10.0, 600.0  # seconds, until a request is repeated
_PAUSE = 5  # seconds, after a PACS that is down
_LINGER = 1  # seconds, for a report on the request's own association
_log = logging.getLogger("kanedge.cart")


@dataclass
class _Request:
    key: Key
    sop_class: str
    sop_instance: str
    asked: int = 0
    due: float = 0.0

    def reference(self) -> Dataset:
        item = Dataset()
        item.ReferencedSOPClassUID = self.sop_class
        item.ReferencedSOPInstanceUID = self.sop_instance
        return item


class CommitmentSCU:
    """It asks until it hears. A report may come on any association, and to an earlier request."""

    def __init__(
        self,
        spool: Spool,
        forwarder: Forwarder,
        pacs: Peer,
        settings: CartSettings,
        tls: ssl.SSLContext | None,
    ) -> None:
        self._spool, self._forwarder = spool, forwarder
        self._pacs, self._title, self._tls = pacs, settings.ae_title, tls
        self._unanswered = f"no report yet: check that the PACS can call {self._title}"
        if settings.is_loopback:
            self._unanswered += f", which listens only on {settings.host} (--host)"
        self._requests: dict[Key, _Request] = {}
        self._transactions: deque[str] = deque(maxlen=_TRANSACTIONS)
        self._lock, self._next_call = threading.Lock(), 0.0
        self.state, self.committed = "not asked yet", 0
        self.addresses = {pacs.host}
        """Where the PACS has been found, and so may call from."""

    def _say(self, state: str) -> None:
        if state not in (self.state, "ok"):
            _log.warning("storage commitment: %s", state)
        self.state = state

    def on_report(self, event: evt.Event) -> tuple[int, None]:
        """An N-EVENT-REPORT. Only the PACS knows a transaction's random UID."""
        report = event.event_information
        with self._lock:
            if report.get("TransactionUID") not in self._transactions:
                return _UNRECOGNISED, None
            keys = {request.sop_instance: key for key, request in self._requests.items()}

            def named(sequence: str) -> list[Key]:
                uids = (item.get("ReferencedSOPInstanceUID") for item in report.get(sequence) or [])
                return [keys.pop(uid) for uid in uids if uid in keys]

            failed, committed = named("FailedSOPSequence"), named("ReferencedSOPSequence")
            self._forwarder.send_again(failed, "it did not commit to an object, which goes again")
            self._forwarder.erase(committed)
            self.committed += len(committed)
            for key in failed + committed:
                del self._requests[key]
            self._say("ok")
        return 0, None

    def _due(self) -> list[_Request]:
        with self._lock:
            due, now = list[_Request](), time.monotonic()
            for key in self._spool.keys(str(self._pacs), sent=True):
                if key not in self._requests and (item := self._spool.item(key, sent=True)):
                    self._requests[key] = _Request(key, *sop_uids(item))
                if key in self._requests and self._requests[key].due <= now:
                    due.append(self._requests[key])
                if len(due) == _BATCH:
                    break
            return due

    def _ask(self, due: list[_Request]) -> None:
        action = Dataset()
        action.TransactionUID = new_uid()
        action.ReferencedSOPSequence = [request.reference() for request in due]
        handlers = [(evt.EVT_N_EVENT_REPORT, self.on_report)]
        with self._pacs.called(self._title, [COMMITMENT], self._tls, handlers) as link:
            self.addresses = self.addresses | {str(link.acceptor.address)}
            with self._lock:
                self._transactions.append(action.TransactionUID)
                if any(request.asked for request in due):
                    self._say(self._unanswered)
                for request in due:
                    wait = min(FIRST_WAIT * 2 ** min(request.asked, 16), _LONGEST_WAIT)
                    request.asked, request.due = request.asked + 1, time.monotonic() + wait
            try:
                status = link.send_n_action(action, _REQUEST, COMMITMENT, _INSTANCE)[0]
            except RuntimeError:  # The association has ended.
                status = Dataset()
            if status.get("Status") == 0:
                time.sleep(_LINGER)
            elif "Status" in status:
                self._say(f"the PACS refuses the request: check that it knows {self._title}")

    def advance(self) -> bool:
        """Ask about some of what is stored. False if nothing more is due."""
        if time.monotonic() < self._next_call or not (due := self._due()):
            return False
        try:
            self._ask(due)
        except NotOffered:
            with self._lock:
                for request in due:
                    self._requests.pop(request.key, None)
            self._forwarder.send_again([r.key for r in due], "it offers no commitment now")
        except Unreachable:
            self._next_call = time.monotonic() + _PAUSE
            return False
        return True
