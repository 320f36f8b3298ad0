"""Starting the live half beside a running cart."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from kanedge.arrays import Box
from kanedge.cart.addresses import Network, checked_host, network
from kanedge.cart.live.grabber import Grabber
from kanedge.cart.live.igtl import IgtlHub
from kanedge.cart.live.routes.inbox import inbox_routes
from kanedge.cart.live.routes.patients import patient_routes
from kanedge.cart.live.routes.video import live_routes
from kanedge.cart.live.session import LiveSession
from kanedge.cart.service import Cart
from kanedge.errors import InputError
from kanedge.files import write_whole
from kanedge.web.server import new_token, serving

_PAGE = Path(__file__).with_name("page")
_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class LiveSettings:
    """An empty string means not set."""

    video: str = ""
    scan_area: str = ""
    igtl_source: str = ""
    igtl_port: int | None = None
    igtl_host: str = _LOOPBACK
    igtl_allowed: tuple[str, ...] = ()
    propose: bool = True
    page: bool = True
    page_host: str = _LOOPBACK
    page_port: int | None = None

    def __post_init__(self) -> None:
        if self.video and self.igtl_source:
            raise InputError("give --video or --igtl-source, not both")
        if self.area and not self.video:
            raise InputError("--scan-area crops --video, and there is none")

    @property
    def networks(self) -> list[Network]:
        found = [known for known in map(network, self.igtl_allowed) if known]
        if len(found) < len(self.igtl_allowed):
            raise InputError("--igtl-allow takes an address, or a network: 10.1.2.0/24")
        return found

    @property
    def area(self) -> Box | None:
        if not self.scan_area:
            return None
        if match := re.fullmatch(",".join([r"\s*(\d{1,4})\s*"] * 4), self.scan_area):
            x0, y0, x1, y1 = map(int, match.groups())
            if min(x1 - x0, y1 - y0) >= 32:
                return x0, y0, x1, y1
        raise InputError("--scan-area takes X0,Y0,X1,Y1 in pixels, at least 32 apart")


@dataclass(frozen=True)
class Live:
    session: LiveSession
    url: str | None
    igtl_port: int | None

    def describe(self) -> str:
        page = f"The page is {self.url}\n" if self.url else ""
        return page + (f"OpenIGTLink is on port {self.igtl_port}\n" if self.igtl_port else "")


def _token(cart: Cart) -> str:
    """Other users share loopback. It lasts in the private spool, so a kiosk's link does too."""
    path = cart.settings.spool_folder / "page.token"
    if not path.exists() or not re.fullmatch(rb"[\w-]{24,}\s*", path.read_bytes()):
        token = new_token()
        with suppress(OSError):  # On a full disk, it lasts for this run alone.
            write_whole(path, token.encode())
            path.chmod(0o600)
        return token
    return path.read_text().strip()


@contextmanager
def live_half(cart: Cart, settings: LiveSettings) -> Iterator[Live]:
    s, hub, port, url = settings, IgtlHub(), None, None
    cv2.setNumThreads(1)  # Decoding, examining and serving already have a thread each.
    fed = bool(s.video or s.igtl_source)
    with ExitStack() as stack:
        session = stack.enter_context(closing(LiveSession(cart, hub.publish, s.area, s.propose)))
        stack.enter_context(closing(hub))
        if s.igtl_port is not None:
            host = checked_host(s.igtl_host)
            port = hub.serve(host, s.igtl_port, s.networks, session, take_images=not fed)
        if s.igtl_source:
            hub.call(s.igtl_source, session, gets_masks=port is None)
        if s.video:
            stack.enter_context(closing(Grabber(s.video, session)))
        if fed or port:
            cart.add_health(session.health)
        if s.page:
            routes = [
                *live_routes(session),
                *patient_routes(session, cart),
                *inbox_routes(cart, has_source=bool(fed or port)),
                Mount("/cart", StaticFiles(directory=_PAGE)),
            ]
            # The cart's certificate is for its name on the network, and not for loopback.
            host = checked_host(s.page_host)
            tls = cart.settings.tls_files if host != _LOOPBACK else None
            page = serving(
                _PAGE / "cart.html", routes, host, s.page_port, tls=tls, token=_token(cart)
            )
            url = stack.enter_context(page)
        yield Live(session, url, port)
