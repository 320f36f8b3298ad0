import pytest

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


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser
