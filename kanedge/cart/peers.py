"""The other DICOM devices: how they are named, who may send, and how we call them."""

import ipaddress
import re
import socket
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, evt
from pynetdicom.association import Association

from kanedge.cart.addresses import Network, checked_host, endpoint, network
from kanedge.cart.validation import tidied
from kanedge.errors import InputError
from kanedge.io.dicom.redaction import silence_libraries

ANSWER_SECONDS = 30
CONNECT_SECONDS = 5
COMMITMENT = UID("1.2.840.10008.1.20.1")
"""The Storage Commitment Push Model."""


class Unreachable(InputError):
    pass


class NotOffered(Unreachable):
    pass


def checked_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", tidied(title)):
        raise InputError(f"an AE title is 1 to 16 ASCII characters, no backslash: not {title!r}")
    return tidied(title)


def application(title: str) -> AE:
    silence_libraries()
    entity = AE(title)
    entity.connection_timeout = CONNECT_SECONDS
    entity.acse_timeout = entity.dimse_timeout = ANSWER_SECONDS
    return entity


def _looked_up(name: str) -> tuple[Network, ...]:
    try:
        found = socket.getaddrinfo(name, None)
    except OSError:
        raise InputError(f"the sender's host '{name}' is no address or known name") from None
    return tuple(dict.fromkeys(ipaddress.ip_network(address[0]) for *_, address in found))


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def plain_address(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """A socket that takes both families shows an IPv4 caller in IPv6 form."""
    seen = ipaddress.ip_address(address)
    return getattr(seen, "ipv4_mapped", None) or seen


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
        return any(plain_address(address) in known for known in self.networks)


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
        return f"{self.title}@{_bracketed(self.host)}:{self.port}"

    @contextmanager
    def called(
        self,
        our_title: str,
        services: Iterable[str],
        tls: ssl.SSLContext | None,
        handlers: Iterable[Any] = (),
    ) -> Iterator[Association]:
        entity = application(our_title)
        for service in services:
            entity.add_requested_context(service, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
        opening = (evt.EVT_CONN_OPEN, tune_socket), (evt.EVT_CONN_OPEN, keep_responses)
        try:
            link = entity.associate(
                self.host,
                self.port,
                ae_title=self.title,
                tls_args=(tls, self.host) if tls else None,
                evt_handlers=[*opening, *handlers],
            )
        except OSError:
            raise Unreachable(f"{self}: its name cannot be looked up") from None
        if link.is_rejected:
            raise Unreachable(f"{self} rejects us: check that it knows the AE title {our_title}")
        if link.rejected_contexts and not link.accepted_contexts:
            raise NotOffered(f"{self} does not offer the service that we ask for")
        if not link.is_established:
            raise Unreachable(f"{self} does not answer" + (", or TLS failed" if tls else ""))
        try:
            yield link
        finally:
            link.release()


@dataclass(frozen=True)
class WebPeer:
    """A DICOMweb server. As text it is its base URL, without the user or password."""

    secure: bool
    host: str
    port: int
    path: str
    user: str
    password: str = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "WebPeer":
        fault = InputError("a DICOMweb URL is like https://USER@HOST:PORT/dicom-web, with no query")
        try:
            url = urlsplit(tidied(text))
            port = url.port
        except ValueError:
            raise fault from None
        unescaped = url.query or url.fragment or "@" in url.path  # as a password may leave it
        if url.scheme not in ("http", "https") or not url.hostname or unescaped:
            raise fault
        secure, path = url.scheme == "https", url.path.rstrip("/").removesuffix("/studies")
        where = checked_host(url.hostname), port or (443 if secure else 80), quote(path, "/%:")
        return cls(secure, *where, unquote(url.username or ""), unquote(url.password or ""))

    def __str__(self) -> str:
        return f"http{'s' * self.secure}://{_bracketed(self.host)}:{self.port}{self.path}"


def parse_pacs(text: str) -> Peer | WebPeer:
    return WebPeer.parse(text) if ":/" in text else Peer.parse(text)


def keep_responses(event: evt.Event) -> None:
    """On a busy machine pynetdicom's polling thread may take a response, which it then drops.

    The request would time out and be repeated. An association of ours has nothing to poll for.
    """
    provider: Any = event.assoc.dimse
    take = provider.get_msg
    provider.get_msg = lambda block=False: take(True) if block else (None, None)


def tune_socket(event: evt.Event) -> None:
    """pynetdicom would wait for ever on a peer that stalls, and 40 ms on each short message."""
    connection = event.assoc.dul.socket.socket  # type: ignore[union-attr]
    assert connection is not None
    connection.settimeout(ANSWER_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
