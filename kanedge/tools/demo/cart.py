"""A synthetic scanner, the real cart and a small PACS, with the operator's part played once."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import cv2
from matplotlib.figure import Figure
from pydicom import dcmread
from pydicom.uid import UltrasoundImageStorage

from kanedge.arrays import Rgb
from kanedge.cart.live.calibration import Line
from kanedge.cart.live.frames import View
from kanedge.cart.live.serving import LiveSettings, live_half
from kanedge.cart.live.session import LiveSession
from kanedge.cart.patients import Patient
from kanedge.cart.peers import Peer
from kanedge.cart.service import Cart
from kanedge.cart.settings import CartSettings
from kanedge.cart.stills import ultrasound_image
from kanedge.errors import CheckFailed, InputError
from kanedge.figures import check_figure_destination, write_figure
from kanedge.loading import load_for_images
from kanedge.metrics.lengths import Measures, measure
from kanedge.metrics.scale import Region, Scale
from kanedge.tools.demo.clinic import embedded_clinic
from kanedge.tools.demo.scanner import PERIOD, RATE, SCREEN, SyntheticScanner
from kanedge.web.prompts import Edit

T = TypeVar("T")


@dataclass(frozen=True)
class Shown:
    url: str
    true: Measures
    measured: Measures
    filed: list[Path]
    picture: Path


def _awaited(what: str, check: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + 60
    while not (found := check()):
        if time.monotonic() > deadline:
            raise CheckFailed(f"the demo waited a minute for {what}")
        time.sleep(0.02)
    return found


def film(scanner: SyntheticScanner, path: Path) -> Path:
    """One sway of the scanner's screen, as video that loops."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), RATE, SCREEN)
    for index in range(PERIOD):
        writer.write(cv2.cvtColor(scanner.screen(index), cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def _index(scanner: SyntheticScanner, view: View) -> int:
    """Which of the scanner's frames this is. An operator would simply see where the lesion is."""
    return min(range(PERIOD), key=lambda i: cv2.norm(scanner.scan(i), view.rgb, cv2.NORM_L1))


def _next_step(session: LiveSession, scanner: SyntheticScanner) -> View | None:
    """Calibrate, or draw a box, or freeze and give a frame on which the box has followed.

    A busy machine may hold up the video and so lose either, which the operator then does again.
    """
    if not (view := session.watch(-1, 0).view):
        return None
    with suppress(InputError):
        if not view.regions:
            session.begin_calibration()
            session.calibrate([Line(ends=scanner.scale_line, mm=scanner.depth_mm)])
        elif not view.examination or view.examination.origin == "finder":
            session.edit(view.id, Edit(action="box", points=scanner.box(_index(scanner, view))))
        elif view.examination.origin == "followed":
            session.freeze(view.id)
            return view
    return None


def _operate(session: LiveSession, scanner: SyntheticScanner, patient: Patient) -> Measures:
    session.choose(patient)
    view = _awaited("a calibrated outline", lambda: _next_step(session, scanner))
    session.accept(view.id, "Demo", "L")
    assert view.examination is not None
    return view.examination.lesions[0].measures


def _send_a_still(cart: Cart, patient: Patient) -> None:
    """So that the page has something to review."""
    other = SyntheticScanner(seed=4)
    scale = Scale((other.mm_per_px, other.mm_per_px), surface_y=0)
    image = ultrasound_image(other.scan(0), [Region((0, 0, *other.size), scale)], patient)
    peer = Peer(cart.settings.ae_title, "127.0.0.1", cart.dicom_port)
    with peer.called("SCANNER", [UltrasoundImageStorage], None) as link:
        if link.send_c_store(image).get("Status") != 0:
            raise CheckFailed("the cart refused the demo's image")


def _picture(screen: Rgb, capture: Rgb) -> Figure:
    figure = Figure(figsize=(13, 5.0), layout="constrained")
    titles = "The scanner's video", "The capture that the PACS got"
    both = figure.subplots(1, 2, width_ratios=(1.7, 1))
    for axes, image, title in zip(both, (screen, capture), titles, strict=True):
        axes.imshow(image)
        axes.set(title=title, xticks=[], yticks=[], frame_on=False, anchor="N")
    figure.supxlabel(
        "A synthetic scan shows the path at work. It is no evidence of accuracy.", size=9
    )
    return figure


@contextmanager
def cart_demo(out: Path) -> Iterator[Shown]:
    """The cart and its page run on until the block ends."""
    scanner, picture = SyntheticScanner(), out / "kanedge-cart.png"
    check_figure_destination(picture)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        clinic, stored = stack.enter_context(embedded_clinic(out / "pacs"))
        settings = CartSettings(
            dicom_port=0, pacs=clinic, worklist=clinic, spool_dir=scratch / "spool"
        )
        cart = stack.enter_context(
            Cart(load_for_images("ultrasound", threads=1, brief=True), settings)
        )
        video = film(scanner, scratch / "scanner.avi")
        live = stack.enter_context(live_half(cart, LiveSettings(video=str(video))))
        first, second = cart.worklist()
        measured = _operate(live.session, scanner, first)
        _send_a_still(cart, second)
        filed = _awaited("the PACS", lambda: stored[:] if len(stored) == 4 else None)
        capture = next(path for path in filed if path.stem.endswith("OT"))
        write_figure(_picture(scanner.screen(0), dcmread(capture).pixel_array), picture)
        true = measure(scanner.lesion(0), Scale((scanner.mm_per_px, scanner.mm_per_px)))
        assert true is not None and live.url is not None
        yield Shown(live.url, true, measured, filed, picture)
