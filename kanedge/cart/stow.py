"""DICOMweb's STOW-RS to the PACS (PS3.18, 10.5), one object to a request."""

import base64
import json
import secrets
import ssl
from contextlib import closing, nullcontext
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any

from kanedge.cart.archive import DUPLICATE, NoAnswer, Refused
from kanedge.cart.outgoing import Kind, sop_uids
from kanedge.cart.peers import ANSWER_SECONDS, CONNECT_SECONDS, Unreachable, WebPeer
from kanedge.io.queue import Item

_STORED, _FAILED, _INSTANCE, _REASON = "00081199", "00081198", "00081155", "00081197"
_LONGEST_ANSWER = 1 << 20  # bytes
_OF_EVERY_OBJECT = {
    **dict.fromkeys((301, 302, 307, 308, 404, 405), "check its URL"),
    **dict.fromkeys((401, 403), "check the user and --pacs-password-file"),
    **dict.fromkeys((429, 503), "it is busy"),
}


def _values(dataset: Any, tag: str) -> list[Any]:
    return list(dataset.get(tag, {}).get("Value", []))


def _is_stored(answer: bytes, uid: str) -> bool:
    """Only if the answer names it. A proxy's login page comes with status 200 too."""
    try:
        dataset = json.loads(answer)
        repeats = [it for it in _values(dataset, _FAILED) if _values(it, _REASON) == [DUPLICATE]]
        return any(_values(it, _INSTANCE) == [uid] for it in _values(dataset, _STORED) + repeats)
    except (ValueError, AttributeError, TypeError):
        return False


class StowClient:
    """It follows no redirect and uses no proxy, so results go only where they are addressed."""

    def __init__(self, pacs: WebPeer, tls: ssl.SSLContext | None, password_file: str) -> None:
        self._pacs, self._tls, self._password_file = pacs, tls, password_file
        self.kinds, self.commits = set(Kind), False
        self._authorization()

    def connect(self) -> nullcontext["StowClient"]:
        return nullcontext(self)

    def _authorization(self) -> dict[str, str]:
        """The file is read each time, since tokens expire."""
        secret = self._pacs.password
        if self._password_file:
            try:
                secret = Path(self._password_file).read_text("utf-8-sig").strip("\r\n")
            except (OSError, UnicodeError):
                raise Unreachable(f"{self._password_file} cannot be read as text") from None
        if self._pacs.user:
            pair = base64.b64encode(f"{self._pacs.user}:{secret}".encode()).decode()
            return {"Authorization": f"Basic {pair}"}
        if not (secret.isascii() and secret.isprintable()):
            raise Unreachable(f"{self._password_file} must hold a token, on one line")
        return {"Authorization": f"Bearer {secret.strip()}"} if secret else {}

    def _connected(self) -> HTTPConnection:
        pacs = self._pacs
        link = (
            HTTPSConnection(pacs.host, pacs.port, timeout=CONNECT_SECONDS, context=self._tls)
            if pacs.secure
            else HTTPConnection(pacs.host, pacs.port, timeout=CONNECT_SECONDS)
        )
        try:
            link.connect()
        except OSError:
            link.close()
            raise Unreachable(f"{pacs} does not answer" + ", or TLS failed" * pacs.secure) from None
        link.sock.settimeout(ANSWER_SECONDS)
        return link

    def store(self, item: Item) -> None:
        boundary = secrets.token_hex(16)
        headers = self._authorization() | {
            "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
            "Accept": "application/dicom+json",
        }
        start = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
        body = start + item.payload + f"\r\n--{boundary}--\r\n".encode()
        with closing(self._connected()) as link:
            try:
                link.request("POST", f"{self._pacs.path}/studies", body, headers)
                response = link.getresponse()
                status, answer = response.status, response.read(_LONGEST_ANSWER)
            except (OSError, HTTPException):
                raise NoAnswer from None
        if advice := _OF_EVERY_OBJECT.get(status):
            raise Unreachable(f"{self._pacs} answers with HTTP status {status}: {advice}")
        if not _is_stored(answer, sop_uids(item)[1]):
            unnamed = ", with no word that it is stored" * (status < HTTPStatus.MULTIPLE_CHOICES)
            raise Refused(f"HTTP status {status}{unnamed}")
