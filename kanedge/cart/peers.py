"""The other DICOM devices: how they are named, who may send, and how we call them."""

import ipaddress
import re
import socket
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, evt
from pynetdicom.association import Association

from kanedge.cart.addresses import Network, checked_host, endpoint, network
from kanedge.cart.validation import tidied
from kanedge.errors import InputError
from kanedge.io.dicom.redaction import silence_libraries

ANSWER_SECONDS = 30
_CONNECT_SECONDS = 5


class Unreachable(InputError):
    pass


def checked_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", tidied(title)):
        raise InputError(f"an AE title is 1 to 16 ASCII characters, no backslash: not {title!r}")
    return tidied(title)


def application(title: str) -> AE:
    silence_libraries()
    entity = AE(title)
    entity.connection_timeout = _CONNECT_SECONDS
    entity.acse_timeout = entity.dimse_timeout = ANSWER_SECONDS
    return entity


def _looked_up(name: str) -> tuple[Network, ...]:
    try:
        found = socket.getaddrinfo(name, None)
    except OSError:
        raise InputError(f"the sender's host '{name}' is no address or known name") from None
    return tuple(dict.fromkeys(ipaddress.ip_network(address[0]) for *_, address in found))


@dataclass(frozen=True)
class Sender:
    title: str
    networks: tuple[Network, ...]

    @classmethod
    def parse(cls, text: str) -> "Sender":
        """AE@ADDRESS, AE@NETWORK/BITS, or AE@NAME, which is looked up once."""
        title, _, host = tidied(text).partition("@")
        if not host or "@" in host:
            raise InputError(f"a sender is one AE@HOST, such as US1@192.168.1.20, not '{text}'")
        title, known = checked_title(title), network(host)
        return cls(title, (known,) if known else _looked_up(checked_host(host)))

    def is_at(self, address: str) -> bool:
        seen = ipaddress.ip_address(address)
        return any((getattr(seen, "ipv4_mapped", None) or seen) in n for n in self.networks)


@dataclass(frozen=True)
class Peer:
    title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Peer":
        title, _, rest = tidied(text).partition("@")
        if not (where := endpoint(rest)):
            raise InputError(f"'{text}' is not AE@HOST:PORT, such as PACS@192.168.1.5:104")
        return cls(checked_title(title), *where)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.title}@{host}:{self.port}"

    @contextmanager
    def called(
        self, our_title: str, services: Iterable[str], tls: ssl.SSLContext | None
    ) -> Iterator[Association]:
        entity = application(our_title)
        for service in services:
            entity.add_requested_context(service, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
        try:
            link = entity.associate(
                self.host,
                self.port,
                ae_title=self.title,
                tls_args=(tls, self.host) if tls else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, tune_socket)],
            )
        except OSError:
            raise Unreachable(f"{self}: its name cannot be looked up") from None
        if link.is_rejected:
            raise Unreachable(f"{self} rejects us: check that it knows the AE title {our_title}")
        if link.rejected_contexts and not link.accepted_contexts:
            raise Unreachable(f"{self} does not offer the service that we ask for")
        if not link.is_established:
            raise Unreachable(f"{self} does not answer" + (", or TLS failed" if tls else ""))
        try:
            yield link
        finally:
            link.release()


def tune_socket(event: evt.Event) -> None:
    """pynetdicom would wait for ever on a peer that stalls, and 40 ms on each short message."""
    connection = event.assoc.dul.socket.socket  # type: ignore[union-attr]
    assert connection is not None
    connection.settimeout(ANSWER_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
