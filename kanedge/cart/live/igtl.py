"""OpenIGTLink: calling an image server, and being called by those who want masks."""

import ipaddress
import socket
import threading
from collections.abc import Callable, Sequence

from kanedge.cart.addresses import Network, endpoint
from kanedge.cart.live.frames import View
from kanedge.cart.live.igtl_connection import IgtlConnection
from kanedge.cart.live.session import LiveSession
from kanedge.errors import InputError
from kanedge.web.server import listen

MAX_CALLERS = 4


class IgtlHub:
    def __init__(self) -> None:
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._open: dict[IgtlConnection, bool] = {}
        """Whether each gets masks."""
        self._threads: list[threading.Thread] = []
        self._last: View | None = None
        self._listener: socket.socket | None = None

    def publish(self, view: View | None) -> None:
        with self._lock:
            shown, self._last = view or self._last, view
            for connection, wanted in self._open.items():
                if shown and wanted:
                    connection.show(shown, gone=view is None)

    def _start(self, job: Callable[..., None], *arguments: object) -> None:
        thread = threading.Thread(target=job, args=arguments, daemon=True)
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def _add(self, connection: IgtlConnection, gets_masks: bool) -> IgtlConnection:
        with self._lock:
            self._open[connection] = gets_masks
            if self._stop.is_set():
                connection.stop()
        return connection

    def _run(self, connection: IgtlConnection) -> None:
        try:
            connection.run()
        finally:
            with self._lock:
                del self._open[connection]

    def call(self, server: str, session: LiveSession, gets_masks: bool) -> None:
        """Take images from `server`, and call it again whenever it is gone."""
        if not (address := endpoint(server)):
            raise InputError(
                f"--igtl-source takes HOST:PORT, such as localhost:18944, not '{server}'"
            )

        def keep_calling() -> None:
            while not self._stop.is_set():
                try:
                    link = socket.create_connection(address, timeout=3)
                except OSError:
                    session.lose("the OpenIGTLink server does not answer")
                else:
                    self._run(self._add(IgtlConnection(link, session, "stream"), gets_masks))
                self._stop.wait(1)

        self._start(keep_calling)

    def serve(
        self,
        host: str,
        port: int,
        allowed: Sequence[Network],
        session: LiveSession,
        take_images: bool,
    ) -> int:
        """Gives the port. Only `allowed` networks may call, or with none, anyone on loopback."""
        listener = self._listener = listen(host, port, "OpenIGTLink")
        bound, port = listener.getsockname()[:2]
        private = ipaddress.ip_address(bound).is_loopback
        if not private and not allowed:
            raise InputError(f"to serve OpenIGTLink on {host}, list who may call: --igtl-allow")
        listener.settimeout(0.2)

        def keep_answering() -> None:
            while not self._stop.is_set():
                try:
                    link, (caller, *_) = listener.accept()
                except OSError:
                    continue
                listed = not allowed or any(ipaddress.ip_address(caller) in n for n in allowed)
                if listed and sum(self._open.copy().values()) < MAX_CALLERS:
                    connection = IgtlConnection(link, session, "stills" if take_images else None)
                    self._start(self._run, self._add(connection, True))
                else:
                    link.close()

        self._start(keep_answering)
        return int(port)

    def close(self) -> None:
        with self._lock:
            self._stop.set()
            for connection in self._open:
                connection.stop()
        for thread in self._threads:
            thread.join()
        if self._listener:
            self._listener.close()
