"""A PACS that misbehaves, as no real one does on demand."""

import json
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydicom import Dataset, uid
from pynetdicom import evt
from pynetdicom.association import Association

from kanedge.cart import commitment, forwarder, peers
from kanedge.cart.forwarder import Forwarder
from kanedge.cart.outgoing import SOP_CLASSES
from kanedge.cart.peers import COMMITMENT, WebPeer, keep_responses
from kanedge.cart.settings import CartSettings
from kanedge.cart.spool import Spool
from kanedge.cart.store_scu import StoreSCU
from kanedge.cart.stow import StowClient
from kanedge.errors import InputError
from tests.cart.carts import RGB, delivered, file_a_frame
from tests.cart.processes import archive
from tests.dcmtk import storescu
from tests.scanner import image, written
from tests.waiting import until

SEG, SR = uid.SegmentationStorage, uid.ComprehensiveSRStorage


@pytest.fixture
def spool():
    with closing(Spool(Path("spool"))) as spool:
        yield spool


def tiny(kind):
    return image(RGB[:8, :8, 0], SOPClassUID=kind)


def test_what_the_pacs_refuses_waits_and_holds_nothing_up(start):
    stored, refusing = [], {"SR"}

    def store(event):
        if event.dataset.Modality in refusing:
            return 0xA700
        stored.append(event.dataset.Modality)
        return 0xB000

    with archive((SR, uid.SecondaryCaptureImageStorage), (evt.EVT_C_STORE, store)) as pacs:
        cart = start(pacs=str(pacs), auto_send=True, breast_only=True)
        storescu(cart.dicom_port, written(image(), "a"))
        until(lambda: stored == ["OT"] and "A700" in cart.health()["pacs"])
        refusing.clear()
        until(lambda: "takes no segmentation" in cart.health()["pacs"] and len(stored) == 2)
        until(lambda: cart.health()["results_waiting"] == 1)
        assert stored == ["OT", "SR"]


def test_a_pile_of_a_kind_that_the_pacs_never_takes_costs_one_call(spool, monkeypatch):
    monkeypatch.setattr(forwarder, "time", SimpleNamespace(monotonic=lambda: 1.0))
    calls = []
    with archive([SR], (evt.EVT_REQUESTED, calls.append)) as pacs:
        spool.file("pacs", [tiny(SEG)] * 60, None)
        sender = Forwarder(spool, "pacs", StoreSCU(pacs, "CART", None, True))
        assert sender.advance() and not sender.advance()
        assert sender.refused == spool.backlog("pacs").unsent == 60 and len(calls) == 1


def test_an_object_that_the_pacs_aborts_on_is_kept_and_holds_nothing_up(start):
    stored, fatal = [], {"SEG"}

    def store(event):
        if event.dataset.Modality in fatal:
            event.assoc.abort()
        else:
            stored.append(event.dataset.Modality)
        return 0

    with archive(SOP_CLASSES, (evt.EVT_C_STORE, store)) as pacs:
        file_a_frame(cart := start(pacs=str(pacs)))
        until(lambda: stored == ["US", "SR", "OT"] and cart.health()["results_refused"] == 1)
        until(lambda: "breaking off at a segmentation" in cart.health()["pacs"])
        fatal.clear()
        delivered(cart, 4)
    assert stored == ["US", "SR", "OT", "SEG"]


@pytest.mark.parametrize("all_stall", [True, False], ids=["a kind", "one object"])
def test_nothing_waits_through_more_than_one_stall(spool, monkeypatch, all_stall):
    events, over, segs = [], threading.Event(), [tiny(SEG) for _ in range(4)]
    bad = {seg.SOPInstanceUID for seg in (segs if all_stall else segs[:1])}

    def send(link, dataset, send=Association.send_c_store):
        if dataset.SOPInstanceUID in bad:
            events.append("stall")
            spool.file("pacs", [tiny(SR)], None)  # One more comes at the worst time.
            link.dimse_timeout = 0.2  # Only now, so that a slow answer is not taken for a stall.
        return send(link, dataset)

    monkeypatch.setattr(Association, "send_c_store", send)

    def store(event):
        if event.dataset.SOPInstanceUID in bad:
            over.wait(120)
        else:
            events.append(SOP_CLASSES[event.dataset.SOPClassUID].name[:3])
        return 0

    with archive(SOP_CLASSES, (evt.EVT_C_STORE, store)) as pacs:
        spool.file("pacs", [*segs, tiny(SR)], None)
        forwarder = Forwarder(spool, "pacs", StoreSCU(pacs, "CART", None, True))
        while len(events) < 5 + (not all_stall):
            forwarder.advance()
        over.set()
    rest = ["stall", "rep"] if all_stall else ["seg"] * 3
    assert events[:6] == ["stall", "rep", "rep", *rest]


@pytest.mark.parametrize("commits", [False, True])
def test_others_overtake_an_unanswered_object_and_none_goes_twice(start, monkeypatch, commits):
    monkeypatch.setattr(forwarder, "PATIENCE", 0.1)
    monkeypatch.setattr(peers, "ANSWER_SECONDS", 120)
    came, over = [], threading.Event()

    def store(event):
        came.append(event.dataset)
        if len(came) == 1:
            over.wait(90)
        return 0

    file_a_frame(cart := start())
    file_a_frame(cart)
    cart.close()
    handlers = (evt.EVT_C_STORE, store), (evt.EVT_N_ACTION, lambda _: (0, None))
    with archive([*SOP_CLASSES, *[COMMITMENT] * commits], *handlers) as pacs:
        cart = start(pacs=str(pacs))
        until(lambda: cart.health()["sent"] == 7)
        over.set()
        delivered(cart, 8)
        cart.close()
    assert len(came) == len({one.SOPInstanceUID for one in came}) == 8


def test_a_response_is_not_lost_to_the_librarys_polling_thread():
    with (
        archive([SR], (evt.EVT_C_STORE, lambda _: 0)) as pacs,
        pacs.called("CART", [SR], None) as link,
    ):
        link.dimse_timeout, take = 5, link.dimse.get_msg

        def overtaken(block=False):  # As when that thread had only seemed to be paused.
            if block:
                until(lambda: link.dimse.peek_msg()[1])
                take(False)
            return take(block)

        link.dimse.get_msg = overtaken
        assert link.send_c_store(tiny(SR)).get("Status") == 0


def test_a_commitment_on_the_same_association_counts_and_a_strangers_does_not(start, monkeypatch):
    requests, answers = [], []

    def report(_):
        """While the cart lingers after its first request, however long that takes."""
        if answers:
            return
        link, asked = requests[0].assoc, requests[0].action_information
        forged = Dataset()
        forged.TransactionUID, forged.ReferencedSOPSequence = "2.25.1", asked.ReferencedSOPSequence
        asked.ReferencedSOPSequence = asked.ReferencedSOPSequence[:1]
        for one in (forged, asked):
            status = link.send_n_event_report(one, 1, COMMITMENT, f"{COMMITMENT}.1")[0]
            answers.append(status.Status)

    def action(event):
        keep_responses(event)
        requests.append(event)
        return 0, None

    monkeypatch.setattr(commitment, "time", SimpleNamespace(monotonic=time.monotonic, sleep=report))
    handlers = (evt.EVT_C_STORE, lambda _: 0), (evt.EVT_N_ACTION, action)
    with archive([*SOP_CLASSES, COMMITMENT], *handlers) as pacs:
        file_a_frame(cart := start())
        cart.close()
        cart = start(pacs=str(pacs))
        until(lambda: len(answers) >= 2)
        assert answers == [0x0211, 0] and cart.health()["committed"] == 1
        assert cart._spool.backlogs()
        cart.close()


def test_a_web_server_must_name_an_object_for_it_to_count_as_stored(spool):
    one, heard = tiny(SR), []
    named = {"00081155": {"vr": "UI", "Value": [one.SOPInstanceUID]}}
    failed = {"00081198": {"Value": [named | {"00081197": {"vr": "US", "Value": [0xA700]}}]}}
    answers = [
        (200, "<html>Please log in</html>"),
        (302, ""),
        (409, json.dumps(failed)),
        (200, json.dumps({"00081199": {"Value": [{"00081155": {"Value": ["2.25.1"]}}]}})),
        (202, json.dumps({"00081199": {"Value": [named]}})),
    ]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, text = answers[len(heard)]
            heard.append((self.path, self.headers["Authorization"]))
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(text.encode())

    Path("token").write_text("abc\n")
    spool.file("pacs", [one], None)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        pacs = WebPeer.parse(f"http://127.0.0.1:{server.server_port}/rs/studies/")
        for _ in answers:
            assert spool.backlogs()
            Forwarder(spool, "pacs", StowClient(pacs, None, "token")).advance()
        server.shutdown()
    assert not spool.backlogs() and heard == [("/rs/studies", "Bearer abc")] * 5


def test_a_urls_password_is_no_part_of_the_destination_or_of_an_error():
    settings = CartSettings(pacs="HTTPS://cart:secret@pacs.example/dicom-web/")
    assert settings.destination == "https://pacs.example:443/dicom-web"
    for url in ("https://cart:12/secret@pacs.example", "ftp://a:secret@b", "http://a/?key=secret"):
        with pytest.raises(InputError, match="DICOMweb URL") as caught:
            CartSettings(pacs=url)
        assert "secret" not in str(caught.value)
