import pytest

import kanedge
from kanedge.cart.service import Cart
from kanedge.cart.settings import CartSettings
from kanedge.tools.demo.scanner import SyntheticScanner


@pytest.fixture(scope="session")
def model():
    return kanedge.load("ultrasound", threads=1, brief=True)


@pytest.fixture(scope="session")
def scanner():
    return SyntheticScanner()


class Pointing:
    """In the detector's place, so that these tests do not hang on its judgement of a drawing."""

    box = None

    def propose(self, rgb):
        return self.box


@pytest.fixture
def detector():
    return Pointing()


@pytest.fixture
def cart(model, detector):
    with Cart(model, CartSettings(dicom_port=0, spool_dir="spool"), detector) as cart:
        yield cart
