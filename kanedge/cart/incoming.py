"""An object on its way in. It goes to the spool as it arrives, and never sits in memory."""

import io
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydicom.uid import UID
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.pdu_primitives import P_DATA

from kanedge.cart.peers import COMMITMENT
from kanedge.cart.spool import Spool
from kanedge.io.queue import DISK_FAULTS

_LONGEST_PDU = 1 << 24  # bytes, which is far more than we ask senders to keep to
_LONGEST_REPORT = 1 << 24
NO_ROOM, UNWRITABLE = "too large, or the spool is full", "the spool cannot be written"


class IncomingObject(io.BytesIO):
    """Takes the place of the buffer in which pynetdicom gathers a data set.

    pynetdicom's own way to disk has no size limit, and leads to the shared temporary folder.
    """

    def __init__(self, spool: Spool, room: Callable[[], float], meta: Callable[[], bytes]) -> None:
        super().__init__()
        self.id, self._room, self._meta = secrets.token_hex(16), room, meta
        self.path, self._left = spool.path(self.id), 0.0
        self._file: io.BufferedWriter | None = None
        self.fault: str | None = None
        self.size = 0

    def write(self, content: Any) -> int:
        self.size += len(content)
        if self.fault:  # The rest is read and dropped, so that the sender gets a status.
            return len(content)
        try:
            if not self._file:
                self._left = self._room()
                self._file = open(self.path, "xb", opener=lambda p, f: os.open(p, f, 0o600))  # noqa: SIM115
                self._file.write(bytes(128) + b"DICM" + self._meta())
            self._left -= len(content)
            if self._left >= 0:
                return self._file.write(content)
            self.fault = NO_ROOM
        except DISK_FAULTS:
            self.fault = UNWRITABLE
        self.discard()
        return len(content)

    def finish(self) -> None:
        """It is on disk when this returns."""
        self.write(b"")
        if self._file and not self.fault:
            with self._file as file:
                file.flush()
                os.fsync(file.fileno())

    def discard(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
            self.path.unlink(missing_ok=True)


class _Report(io.BytesIO):
    """A commitment report stays in memory, since it is what makes room on a full disk."""

    def write(self, content: Any) -> int:
        return super().write(content) if self.tell() < _LONGEST_REPORT else len(content)


class SpoolingProvider(DIMSEServiceProvider):
    def __init__(self, link: Association, spool: Spool, room: Callable[[], float]) -> None:
        super().__init__(link)
        self._spool, self._room = spool, room
        self._unclaimed: dict[str, IncomingObject] = {}

    def _meta(self) -> bytes:
        assert self.message is not None
        contexts = {context.context_id: context for context in self.assoc.accepted_contexts}
        context = contexts[self.message.context_id]
        meta = create_file_meta(
            sop_class_uid=context.abstract_syntax,  # type: ignore[arg-type]
            sop_instance_uid=UID(self.message.command_set.get("AffectedSOPInstanceUID") or "0"),
            transfer_syntax=context.transfer_syntax[0],
        )
        incoming: Any = self.message.data_set
        self._unclaimed[incoming.id] = incoming
        return encode_file_meta(meta)

    def receive_primitive(self, primitive: P_DATA) -> None:
        if self.message is None:
            self.message = DIMSEMessage()
            reports = (c for c in self.assoc.accepted_contexts if c.abstract_syntax == COMMITMENT)
            ids = {id for id, _ in primitive.presentation_data_value_list[:1]}
            self.message.data_set = (
                _Report()
                if any(context.context_id in ids for context in reports)
                else IncomingObject(self._spool, self._room, self._meta)
            )
        super().receive_primitive(primitive)

    def claim(self, incoming: IncomingObject) -> None:
        """From now on the connection's end, which another thread sees, leaves it alone."""
        if not self._unclaimed.pop(incoming.id, None):
            incoming.fault = incoming.fault or "the sender has gone"

    def discard_unclaimed(self) -> None:
        with suppress(KeyError):
            while True:
                self._unclaimed.popitem()[1].discard()


def limit_pdus(link: Association) -> None:
    """pynetdicom reads a PDU into memory, however long it says that it is."""
    connection: Any = link.dul.socket
    receive = connection.recv

    def limited(length: int) -> bytearray:
        if length > _LONGEST_PDU:
            raise OSError("the PDU is too long")
        return receive(length)

    connection.recv = limited
