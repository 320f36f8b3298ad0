from contextlib import ExitStack

import pytest

import kanedge
from kanedge.cart.service import Cart
from kanedge.cart.settings import CartSettings
from tests import dcmtk
from tests.cart.carts import BOX, Pointing
from tests.samples import need


@pytest.fixture(scope="session")
def model():
    return kanedge.load("ultrasound", threads=1, brief=True)


@pytest.fixture
def start(model):
    """Starts a cart whose detector always proposes `BOX`."""
    need(dcmtk.INSTALLED, "DCMTK and dicom3tools")
    with ExitStack() as stack:

        def started(**settings):
            given = CartSettings(**{"dicom_port": 0, "spool_dir": "spool"} | settings)
            return stack.enter_context(Cart(model, given, Pointing(BOX)))

        yield started


@pytest.fixture
def pacs():
    need(dcmtk.INSTALLED, "DCMTK and dicom3tools")
    with dcmtk.Pacs("pacs") as server:
        yield server
