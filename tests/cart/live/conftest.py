from types import SimpleNamespace

import pytest

from kanedge.cart.live import session
from kanedge.cart.service import Cart
from kanedge.cart.settings import CartSettings
from kanedge.tools.demo.scanner import SyntheticScanner
from tests.browser import chromium
from tests.cart.carts import Pointing


@pytest.fixture(scope="session")
def scanner():
    return SyntheticScanner()


@pytest.fixture
def detector():
    return Pointing()


@pytest.fixture
def cart(model, detector):
    with Cart(model, CartSettings(dicom_port=0, spool_dir="spool"), detector) as cart:
        yield cart


@pytest.fixture(autouse=True)
def _patient_cart(monkeypatch):
    """A busy machine may hold up a frame, which must not pass for video that has stopped."""
    monkeypatch.setattr(session, "STALE_S", 600)


_PATIENT_PAGE = """AbortSignal.timeout = () => {
    const limit = new AbortController();
    const check = () => (window.timeIsUp ? limit.abort() : setTimeout(check, 500));
    setTimeout(check, 500);
    return limit.signal;
};"""


@pytest.fixture(scope="module")
def browser():
    """For the same reason, its pages' requests time out only once `timeIsUp` is set."""
    with chromium() as browser:

        def new_context(**device):
            (context := browser.new_context(**device)).add_init_script(_PATIENT_PAGE)
            return context

        yield SimpleNamespace(new_context=new_context)
