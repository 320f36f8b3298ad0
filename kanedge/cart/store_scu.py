"""From the spool's queue to the PACS. An object leaves the queue only once the PACS has it."""

import io
import logging
import ssl
import time
from collections import Counter

from pydicom import dcmread
from pynetdicom.association import Association

from kanedge.cart.outgoing import SOP_CLASSES
from kanedge.cart.peers import Peer, Unreachable
from kanedge.cart.spool import Spool
from kanedge.io.queue import Item

_BATCH = 12
_LONGEST_PAUSE, _LONGEST_REFUSAL = 8, 300  # seconds
_DUPLICATE = 0x0111
_MOST_BREAKS = 3
_log = logging.getLogger("kanedge.cart")


class _BrokeOff(Exception):
    """The PACS took the call, and gave no answer to an object."""


def _is_stored(status: int) -> bool:
    return status in (0, _DUPLICATE) or status >> 12 == 0xB  # Bxxx is stored with a warning.


class StoreSCU:
    """What the PACS refuses is set aside and offered again, so it holds up nothing else."""

    def __init__(self, spool: Spool, pacs: Peer, title: str, tls: ssl.SSLContext | None) -> None:
        self._spool, self._pacs, self._title, self._tls = spool, pacs, title, tls
        self._pause = self._patience = 1.0
        self._next_call = self._next_offer = 0.0
        self._refusal: str | None = None
        self._stored: str | None = None
        self._breaks: Counter[str] = Counter()
        self.state, self.sent = "not called yet", 0

    def _say(self, state: str) -> None:
        if state != self.state:
            _log.log(logging.INFO if state == "ok" else logging.WARNING, "PACS: %s", state)
        self.state = state

    def _offer(self, link: Association, item: Item) -> str | None:
        """Why the PACS did not take it, if so."""
        try:
            status = link.send_c_store(dcmread(io.BytesIO(item.payload))).get("Status")
        except RuntimeError:  # The association has ended.
            status = None
        except ValueError:
            return f"a {item.kind.name} cannot be encoded for it, and waits in the spool"
        if status is None:
            raise _BrokeOff
        return None if _is_stored(status) else f"it refuses a {item.kind.name}: status {status:04X}"

    def _settle(self) -> None:
        """Until the disk has taken this, nothing more is sent, so nothing is sent twice."""
        if self._stored:
            self._spool.delivered(self._stored)
            self._stored = None

    def _set_aside(self, item: Item, refusal: str) -> None:
        self._refusal = refusal
        self._spool.settle(str(self._pacs), [(item.id, item.kind)], (), ())

    def _send(self, items: list[Item]) -> None:
        with self._pacs.called(self._title, SOP_CLASSES, self._tls) as link:
            taken = {
                SOP_CLASSES[c.abstract_syntax] for c in link.accepted_contexts if c.abstract_syntax
            }
            # Many a PACS takes no segmentations, and they pile up. One call must do for them all.
            for kind in {item.kind for item in items} - taken:
                self._refusal = f"it takes no {kind.name} objects, which wait in the spool"
                self._spool.set_aside(str(self._pacs), kind)
            for item in (item for item in items if item.kind in taken):
                try:
                    refusal = self._offer(link, item)
                except _BrokeOff:
                    self._pause = 1.0  # It is not down.
                    self._breaks[item.id] += 1
                    if self._breaks[item.id] < _MOST_BREAKS:
                        raise Unreachable(f"{self._pacs} broke off") from None
                    self._set_aside(item, f"it keeps breaking off at a {item.kind.name}")
                    return
                if refusal:
                    self._set_aside(item, refusal)
                else:
                    del self._breaks[item.id]
                    self.sent += 1
                    self._stored = item.id
                    self._settle()

    def advance(self) -> bool:
        """Send some of what is due. False if nothing more is."""
        destination, now = str(self._pacs), time.monotonic()
        self._settle()
        if now < self._next_call:
            return False
        backlog = self._spool.backlog(destination)
        if not backlog.awaiting_receipt and not backlog.unsent:
            self._patience = 1.0
        elif now >= self._next_offer and not backlog.unsent:
            self._spool.send_again(destination)
            self._patience = min(2 * self._patience, _LONGEST_REFUSAL)
            self._next_offer = now + self._patience
        if not (items := self._spool.unsent(destination, _BATCH)):
            return False
        try:
            self._send(items)
        except Unreachable as fault:
            self._say(str(fault))
            self._next_call = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
            return False
        self._pause = 1.0
        refused = self._spool.backlog(destination).awaiting_receipt and self._refusal
        self._say(refused or "ok")
        return True
