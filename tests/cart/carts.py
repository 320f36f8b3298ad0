"""Working a cart, and reading what it files."""

import io
from pathlib import Path

from pydicom import dcmread

from kanedge.cart.patients import Patient
from kanedge.web.prompts import Edit
from tests.scanner import drawn_scan
from tests.waiting import until

RGB, _, BOX = drawn_scan()
SIZE = RGB.shape[1::-1]


class Pointing:
    """In the detector's place, so that tests do not hang on its judgement of a synthetic scan."""

    def __init__(self, box=None):
        self.box = box

    def propose(self, rgb):
        return self.box


def boxed(box):
    return Edit(action="box", points=box)


def file_a_frame(cart, patient=None):
    cart.file_frame(patient or Patient.typed("A", "1"), RGB, cart.examine(RGB, BOX), "Sono, Sam")


def examined(cart, count=1):
    return until(lambda: [i for i in cart.inbox.images() if i.revision][count - 1 :])[0]


def delivered(cart, count):
    until(lambda: cart.health()["sent"] == count and not cart.health()["results_waiting"])


def holds_a_patient(folder):
    return any(b"MRN4471902" in path.read_bytes() for path in Path(folder).iterdir())


def take_queued(cart):
    """What a cart with no PACS has filed since the last call."""
    items = cart._spool.unsent("", 1000)
    cart._spool.delivered([item.id for item in items])
    return [dcmread(io.BytesIO(item.payload)) for item in items]


def reported(report, name):
    """Each lesion's value and unit for a measurement."""
    found = []
    report.walk(lambda item, part: part.keyword == "MeasuredValueSequence" and found.append(item))
    items = (i for i in found if i.ConceptNameCodeSequence[0].CodeMeaning.lower() == name)
    values = (item.MeasuredValueSequence[0] for item in items)
    return [(float(v.NumericValue), v.MeasurementUnitsCodeSequence[0].CodeValue) for v in values]
