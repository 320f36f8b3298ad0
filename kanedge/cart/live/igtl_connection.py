"""One OpenIGTLink connection.

pyigtl packs and unpacks the messages. Its own sockets are not used: they poll, take bodies of
any size from anyone, and install signal handlers.
"""

import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from pyigtl import MessageBase, StringMessage

from kanedge.cart.live.frames import View
from kanedge.cart.live.igtl_messages import ERROR, MASK, SCAN, box_of, frame_of, messages_of
from kanedge.cart.live.session import STALE_S, LiveSession
from kanedge.cart.worker import Worker
from kanedge.errors import InputError
from kanedge.web.server import log_unexpected

MAX_BODY = 64 * 10**6
_MAX_BOX_BODY = 10**5
# A peer that loses its power or cable says nothing, and the system would wait two hours for it.
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}


def _wanted(header: dict[str, str]) -> bool:
    kind, name = header["message_type"], header["device_name"]
    if kind == "IMAGE":
        return name not in (MASK, SCAN)
    return kind in ("STRING", "POINT") and "box" in name.lower()


class IgtlConnection:
    """`images` is `stream` from a server that we called, `stills` from a caller, or None."""

    def __init__(self, link: socket.socket, session: LiveSession, images: str | None) -> None:
        link.settimeout(None)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option in _KEEPALIVE.keys() & vars(socket):  # Not every system has them all.
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), _KEEPALIVE[option])
        self._link, self._session, self._images = link, session, images
        self._views: deque[Callable[[], list[MessageBase]]] = deque(maxlen=1)
        self._errors: deque[Callable[[], list[MessageBase]]] = deque(maxlen=1)
        self._device, self._heard = None, 0.0
        self._sender = Worker(self._send)

    def show(self, view: View, gone: bool) -> None:
        """It never waits: a slow receiver misses views, and holds nothing up."""
        self._views.append(partial(messages_of, view, gone))
        self._sender.wake()

    def _complain(self, error: InputError) -> None:
        self._errors.append(lambda: [StringMessage(str(error), device_name=ERROR)])
        self._sender.wake()

    def _send(self) -> bool:
        for waiting in (self._errors, self._views):
            if waiting:
                with suppress(OSError):
                    self._link.sendall(b"".join(message.pack() for message in waiting.pop()()))
        return False

    def _bodies(self, file: BinaryIO) -> Iterator[tuple[dict[str, str], bytes]]:
        size = MessageBase.IGTL_HEADER_SIZE
        while len(start := file.read(size)) == size:
            try:
                header = MessageBase.parse_header(start)
            except UnicodeDecodeError:
                return
            if header["header_version"] not in (1, 2, 3) or header["body_size"] > MAX_BODY:
                return
            if len(body := file.read(header["body_size"])) == header["body_size"]:
                yield header, body

    def _take_image(self, message: MessageBase) -> None:
        if not self._images:
            raise InputError("this cart takes its images from another source")
        # A server may send several streams. The first is kept for as long as it goes on.
        other = self._device not in (None, message.device_name)
        if self._images == "stream" and other and time.monotonic() - self._heard < STALE_S:
            return
        self._device, self._heard = message.device_name, time.monotonic()
        self._session.offer(frame_of(message, (self, self._device), self._images == "stills"))

    def _take(self, header: dict[str, str], body: bytes) -> None:
        kind = header["message_type"]
        if kind != "IMAGE" and len(body) > _MAX_BOX_BODY:
            raise InputError("that is too long for a box")
        message = MessageBase.create_message(kind)
        try:
            message.unpack(header, body)
        except Exception:  # pyigtl has no error of its own for a damaged or partial message.
            raise InputError(f"a {kind} message is damaged, or is only part of one") from None
        if kind == "IMAGE":
            self._take_image(message)
        else:
            self._session.prompt_from_link(partial(box_of, message))

    def _receive(self, file: BinaryIO) -> None:
        for header, body in self._bodies(file):
            try:
                if _wanted(header):
                    self._take(header, body)
            except InputError as error:
                self._complain(error)
                if self._images and header["message_type"] == "IMAGE":
                    self._session.lose(str(error))

    def run(self) -> None:
        """Until either end closes it, or it sends what is not OpenIGTLink or is over the limit."""
        with self._link, self._link.makefile("rb") as file:
            try:
                with suppress(OSError):
                    self._receive(file)
            except Exception as error:  # Only this connection ends, and a server is called again.
                log_unexpected(error)
            self.stop()
            self._sender.close()
        if self._device is not None:
            self._session.lose("the OpenIGTLink sender has gone")

    def stop(self) -> None:
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)
