"""A page and its routes, served from a thread of their own."""

import ipaddress
import json
import logging
import secrets
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import uvicorn
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route, Router
from starlette.staticfiles import StaticFiles

from kanedge.errors import InputError, KanedgeError
from kanedge.web.addresses import reachable
from kanedge.web.guard import Guard, refusal, too_large

PAGES = Path(__file__).with_name("page")
_REQUEST_LIMIT = 10**6
_UPLOADS_AT_ONCE = 8
_USUAL_PORT = 8080


def log_unexpected(error: Exception) -> None:
    """The kind and the place, but not the message, which may quote a patient's data."""
    place = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("kanedge").error("unexpected %s\n%s", type(error).__name__, place)


def route(line: str, handle: Callable[[Request, bytes], Any], upload: bool = False) -> Route:
    """`line` is like `GET /path`. `handle` may block, and gives a response or data for JSON."""
    method, path = line.split()
    busy = 0

    async def endpoint(request: Request) -> Response:
        nonlocal busy
        if not upload and int(request.headers.get("content-length", 0)) > _REQUEST_LIMIT:
            return refusal(413, too_large(_REQUEST_LIMIT))
        if upload and busy >= _UPLOADS_AT_ONCE:
            return refusal(429, f"more than {_UPLOADS_AT_ONCE} uploads at once")
        busy += 1
        try:
            answer = await run_in_threadpool(handle, request, await request.body())
            return answer if isinstance(answer, Response) else JSONResponse(answer)
        except ClientDisconnect:
            return refusal(400, "the request was cut short")
        except KanedgeError as error:
            return PlainTextResponse(str(error), 422)
        except Exception as error:
            log_unexpected(error)
            return PlainTextResponse(f"kanedge met an unexpected {type(error).__name__}", 500)
        finally:
            busy -= 1

    return Route(path, endpoint, methods=[method])


def packet(facts: dict[str, Any], jpeg: bytes) -> bytes:
    """A picture and what was found in it, as one message, so that a page cannot mismatch them."""
    text = json.dumps(facts).encode()
    return len(text).to_bytes(4, "big") + text + jpeg


def new_token() -> str:
    return secrets.token_urlsafe(18)


def listen(host: str, port: int, job: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).split(" (while")[0]
        raise InputError(f"{job} cannot listen on {host}, port {port}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _listen_for_page(host: str, port: int | None) -> socket.socket:
    if port is None:
        with suppress(InputError):
            return listen(host, _USUAL_PORT, "the page")
    return listen(host, port or 0, "the page")


def _own_address(family: socket.AddressFamily) -> str:
    """A phone can seldom look up a machine's name."""
    return next(iter(reachable(family)), "::1" if family == socket.AF_INET6 else "127.0.0.1")


@contextmanager
def until_signal() -> Iterator[None]:
    """Run the block, and then wait for Ctrl+C or SIGTERM."""
    heard: list[int] = []
    numbers = signal.SIGINT, signal.SIGTERM
    before = [signal.signal(number, lambda which, _: heard.append(which)) for number in numbers]
    try:
        yield
        while not heard:  # A signal that lands on another thread would not end a long wait.
            time.sleep(0.1)
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


@contextmanager
def serving(
    page: Path,
    routes: Sequence[BaseRoute],
    host: str,
    port: int | None,
    upload_limit: int = _REQUEST_LIMIT,
    tls: tuple[str | Path, str | Path] | None = None,
    token: str | None = None,
) -> Iterator[str]:
    """Yields the page's URL, with its token: other users of the machine can reach loopback too.

    With no `port` it takes 8080, or else a free one. `tls` is a certificate and its key.
    """
    app = Router(
        [
            route("GET /", lambda *_: FileResponse(page)),
            Mount("/page", StaticFiles(directory=PAGES)),
            *routes,
        ]
    )
    with _listen_for_page(host, port) as listener:
        bound, port = listener.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        public = not address.is_loopback
        token = token or new_token()
        config = uvicorn.Config(
            Guard(app, host, port, public, token, upload_limit),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=3,
            ssl_certfile=tls[0] if tls else None,
            ssl_keyfile=tls[1] if tls else None,
        )
        try:
            config.load()
        except OSError as error:
            raise InputError(f"the certificate or its key cannot be used: {error}") from None
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        name = _own_address(listener.family) if address.is_unspecified else host
        origin = f"http{'s' if tls else ''}://{f'[{name}]' if ':' in name else name}:{port}/"
        try:
            yield f"{origin}?token={token}"
        finally:
            server.should_exit = True
            thread.join()
