"""Who may talk to a page's server. Every request passes here before any of its body is read."""

import ipaddress
import secrets
import socket
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Pictures of patients must not reach the browser's cache on disk.
    "Cache-Control": "no-store",
}


def too_large(limit: int) -> str:
    return f"larger than the limit of {limit // 10**6} MB"


def refusal(status: int, cause: str) -> Response:
    # Closing spares us the rest of a body that we will not use.
    return PlainTextResponse(cause, status, {"Connection": "close"})


class Guard:
    """Unless the server is `public`, only a loopback Host is taken."""

    def __init__(
        self, app: ASGIApp, host: str, port: int, public: bool, token: str, limit: int
    ) -> None:
        self._app, self._token, self._limit, self._public = app, token, limit, public
        own = socket.gethostname().lower()
        self._names = {"localhost", host.lower(), *([own, f"{own}.local"] if public else [])}
        self._cookie = f"kanedge-{port}"  # Browsers share cookies between a host's ports.

    def _is_ours(self, host: str) -> bool:
        """Another site can point its own name at this machine, but it cannot be an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name in self._names:
                return True
            return ipaddress.ip_address(name).is_loopback or self._public
        except ValueError:
            return False

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self._token.encode())

    def _answer(self, request: Request) -> Response | None:
        """None lets the request in."""
        headers, scope = request.headers, request.scope
        host = headers.get("host", "")
        if not self._is_ours(host):
            return refusal(403, "This server does not answer to that name. Use its address.")
        own = f"{scope['scheme']}://{host}"
        arriving = request.method == "GET" and scope["path"] == "/"
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not arriving
        if foreign or headers.get("origin", own) != own:
            return refusal(403, "Requests from other sites are refused.")
        if arriving and self._is_token(request.query_params.get("token", "")):
            welcome = RedirectResponse("/", 303)
            secure = scope["scheme"] == "https"
            welcome.set_cookie(self._cookie, self._token, httponly=True, secure=secure)
            return welcome
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        if not any(map(self._is_token, (bearer, request.cookies.get(self._cookie, "")))):
            return refusal(401, "Open the link that kanedge printed: it holds the token.")
        if "transfer-encoding" in headers:
            return refusal(411, "An upload must state its length.")
        if int(headers.get("content-length", 0)) > self._limit:
            return refusal(413, too_large(self._limit))
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._answer(Request(scope)) or self._app)(scope, receive, send_marked)
