"""How a cart is set up. Everything is checked before anything starts."""

import ipaddress
import ssl
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from platformdirs import user_state_path

from kanedge.cart.addresses import checked_host
from kanedge.cart.peers import Peer, Sender, WebPeer, checked_title, parse_pacs
from kanedge.cart.validation import checked_text, tidied
from kanedge.errors import InputError
from kanedge.fleet.topics import DEFAULT_PREFIX
from kanedge.io.dicom.organs import Anatomy
from kanedge.io.queue import UNADDRESSED


@dataclass(frozen=True)
class CartSettings:
    """An empty string means not set."""

    host: str = "127.0.0.1"
    dicom_port: int = 11112
    ae_title: str = "KANEDGE"
    senders: tuple[str, ...] = ()
    pacs: str = ""
    """AE@HOST:PORT, or a DICOMweb URL."""
    pacs_password_file: str = ""
    commitment: bool = True
    """Ask for storage commitment where the PACS offers it."""
    take_over: bool = False
    """Send this PACS what was queued for another."""
    worklist: str = ""
    auto_send: bool = False
    hold_s: float = 0.0
    """How long an operator has to step in before a result is sent by itself."""
    institution: str = ""
    breast_words: tuple[str, ...] = ()
    """This clinic's own names for a breast scan, in descriptions and orders."""
    breast_only: bool = False
    """A scan whose tags name no anatomy is of a breast."""
    spool_dir: str | Path = ""
    spool_mb: float = 10_000.0
    object_mb: float = 2000.0
    tls_cert: str = ""
    tls_key: str = ""
    tls_ca: str = ""
    pacs_tls: bool | None = None
    """For the worklist too. By default, whenever a certificate or a CA is given."""
    mqtt_url: str = ""
    mqtt_prefix: str = DEFAULT_PREFIX
    mqtt_ca_file: str = ""
    mqtt_password_file: str = ""
    cart_id: str = ""

    def __post_init__(self) -> None:
        tidy = {
            "host": checked_host(self.host),
            "ae_title": checked_title(self.ae_title),
            "institution": checked_text(self.institution, "the institution"),
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        if not all(map(tidied, self.breast_words)):
            raise InputError("--breast-word cannot be empty")
        try:
            loopback = self.is_loopback
        except ValueError:
            raise InputError(f"listen on an address such as 0.0.0.0, not '{self.host}'") from None
        if not self.listed and not loopback:
            raise InputError(f"to listen on {self.host}, list who may send: --sender AE@HOST")
        if not 0 <= self.dicom_port < 65536:
            raise InputError(f"{self.dicom_port} is not a port")
        if not (0 < self.spool_mb < 1e9 and 0 < self.object_mb < 1e9 and 0 <= self.hold_s < 1e9):
            raise InputError("the size limits must be above 0, and the hold time 0 or more")
        if self.tls_key and not self.tls_cert:
            raise InputError("--tls-key needs --tls-cert")
        if self.take_over and not self.pacs:
            raise InputError("--take-over needs --pacs, which gets the waiting results")
        web = pacs if isinstance(pacs := self.pacs_peer, WebPeer) else None
        if self.pacs_password_file and (not web or web.password):
            raise InputError("--pacs-password-file needs a DICOMweb --pacs that holds no password")
        if web and self.pacs_tls and not web.secure:
            raise InputError("--pacs-tls needs a URL that starts with https://")

    @property
    def is_loopback(self) -> bool:
        return self.host == "localhost" or ipaddress.ip_address(self.host).is_loopback

    def is_breast(self, anatomy: Anatomy) -> bool:
        return anatomy == "breast" or (anatomy == "unnamed" and self.breast_only)

    @cached_property
    def listed(self) -> tuple[Sender, ...]:
        return tuple(map(Sender.parse, self.senders))

    @property
    def pacs_peer(self) -> Peer | WebPeer | None:
        return parse_pacs(self.pacs) if self.pacs else None

    @property
    def destination(self) -> str:
        """What results are addressed to."""
        return str(self.pacs_peer or UNADDRESSED)

    @property
    def worklist_peer(self) -> Peer | None:
        return Peer.parse(self.worklist) if self.worklist else None

    @property
    def spool_folder(self) -> Path:
        return Path(self.spool_dir or user_state_path("kanedge") / "spool").expanduser()

    @property
    def tls_files(self) -> tuple[str, str] | None:
        return (self.tls_cert, self.tls_key or self.tls_cert) if self.tls_cert else None

    def _tls(self, purpose: ssl.Purpose) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(purpose, cafile=self.tls_ca or None)
            if self.tls_files:
                # With no password given, OpenSSL would stop to ask for one.
                context.load_cert_chain(*self.tls_files, password="")
        except OSError as error:
            files = ", ".join(filter(None, (self.tls_cert, self.tls_key, self.tls_ca)))
            raise InputError(
                f"{files}: TLS needs PEM files, and a matching, unencrypted key ({error.strerror})"
            ) from None
        return context

    def incoming_tls(self) -> ssl.SSLContext | None:
        if not self.tls_cert:
            return None
        context = self._tls(ssl.Purpose.CLIENT_AUTH)
        context.verify_mode = ssl.CERT_REQUIRED if self.tls_ca else ssl.CERT_NONE
        return context

    def outgoing_tls(self, peer: Peer | WebPeer | None) -> ssl.SSLContext | None:
        wanted = bool(self.tls_cert or self.tls_ca) if self.pacs_tls is None else self.pacs_tls
        wanted = peer.secure if isinstance(peer, WebPeer) else wanted
        return self._tls(ssl.Purpose.SERVER_AUTH) if wanted else None
