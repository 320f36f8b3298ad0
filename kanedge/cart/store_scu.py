"""C-STORE to the PACS."""

import io
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pydicom import dcmread
from pynetdicom.association import Association

from kanedge.cart.archive import DUPLICATE, NoAnswer, Refused
from kanedge.cart.outgoing import SOP_CLASSES
from kanedge.cart.peers import COMMITMENT, Peer
from kanedge.io.queue import Item


class _Upload:
    def __init__(self, link: Association) -> None:
        accepted = {context.abstract_syntax for context in link.accepted_contexts}
        self.kinds = {kind for uid, kind in SOP_CLASSES.items() if uid in accepted}
        self.commits, self._link = COMMITMENT in accepted, link

    def store(self, item: Item) -> None:
        try:
            status = self._link.send_c_store(dcmread(io.BytesIO(item.payload))).get("Status")
        except RuntimeError:  # The association has ended.
            status = None
        except ValueError:
            raise Refused("it cannot be encoded for this PACS") from None
        if status is None:
            raise NoAnswer
        if status not in (0, DUPLICATE) and status >> 12 != 0xB:  # Bxxx is a warning.
            raise Refused(f"status {status:04X}")


@dataclass(frozen=True)
class StoreSCU:
    pacs: Peer
    title: str
    tls: ssl.SSLContext | None
    commitment: bool

    @contextmanager
    def connect(self) -> Iterator[_Upload]:
        services = [*SOP_CLASSES, *[COMMITMENT] * self.commitment]
        with self.pacs.called(self.title, services, self.tls) as link:
            yield _Upload(link)
