import json
import logging
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from datetime import date
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from pydicom import Dataset, dcmread, uid
from pynetdicom import AE, _config, evt

from kanedge.cart.patients import Patient
from kanedge.cart.peers import keep_responses
from kanedge.cart.settings import CartSettings
from kanedge.cart.worklist import _query
from kanedge.errors import InputError, KanedgeError
from kanedge.io import queue
from kanedge.metrics.scale import Region, Scale
from tests import dcmtk
from tests.cart.carts import (
    BOX,
    RGB,
    boxed,
    delivered,
    examined,
    file_a_frame,
    holds_a_patient,
    reported,
    take_queued,
)
from tests.cart.schedule import scheduled
from tests.dcmtk import Pacs, storescu
from tests.samples import leaf_photo
from tests.scanner import (
    PATIENT,
    SECRETS,
    cut,
    image,
    jpeg_loop,
    mpeg_loop,
    region,
    source_of,
    written,
)
from tests.waiting import until


def test_only_what_a_person_saw_and_accepted_is_filed(start, pacs):
    cart = start(pacs=pacs.address)
    assert not dcmtk.tool("echoscu", "-aec", "KANEDGE", "127.0.0.1", cart.dicom_port).returncode
    assert storescu(cart.dicom_port, *(written(image(), name) for name in "ab")) == [0, 0]
    second, first = examined(cart, 2), examined(cart)
    assert cart.inbox.images(1) == [first]
    assert (first.patient_name, cart.inbox.review(first.id).outlined[0].origin) == (
        "Müller^Agnès",
        "finder",
    )
    assert Path("spool").stat().st_mode & 0o77 == 0 and holds_a_patient("spool")
    assert all(path.stat().st_mode & 0o77 == 0 for path in Path("spool").iterdir())
    review = cart.inbox.edit(first.id, 0, boxed((*BOX[:2], BOX[2] - 20, BOX[3])))
    with pytest.raises(InputError, match="changed since it was shown"):
        cart.inbox.accept(first.id, first.revision, "Okafor")
    cart.inbox.reject(second.id)
    assert not cart.health()["results_waiting"] and not pacs.received()

    cart.close()
    cart = start(pacs=pacs.address)
    for nobody in ("", " ^ ", ","):
        with pytest.raises(InputError, match="type your name"):
            cart.inbox.accept(first.id, review.image.revision, nobody)
    cart.inbox.accept(first.id, review.image.revision, "Okafor^Ngozi")
    with pytest.raises(InputError, match="already been filed"):
        cart.inbox.accept(first.id, review.image.revision, "Okafor")
    delivered(cart, 3)
    got = {result.Modality: result for result in pacs.received()}
    assert np.array_equal(got["SEG"].pixel_array, review.outlined[0].mask)
    assert got["SR"].VerificationFlag == "VERIFIED" and "by the operator" in str(got["SR"])
    assert not holds_a_patient("spool") and Path("spool/spool.db").stat().st_size < 100_000
    # A repeat of what was filed is dropped, but what was rejected may be sent again.
    assert storescu(cart.dicom_port, "a", "b") == [0, 0] and len(cart.inbox.images()) == 1


def test_auto_send_answers_every_image_and_leaks_nothing(start, mosquitto, caplog, recwarn):
    caplog.set_level(logging.DEBUG)
    seen = mosquitto.watch()
    with Pacs("pacs", "+xi") as pacs:  # An old one, which takes only implicit VR.
        cart = start(pacs=pacs.address, auto_send=True, mqtt_url=mosquitto.url, cart_id="c1")
        liver, loop = image(BodyPartExamined="LIVER"), jpeg_loop(5, ProtocolName="Breast")
        liver.SOPInstanceUID = "2.25.0099"  # Libraries quote what is invalid.
        files = written(liver, "a"), written(loop, "b")
        recwarn.clear()
        caplog.clear()
        assert storescu(cart.dicom_port, "-xy", *files) == [0, 0]
        delivered(cart, 5)
    assert not any(s in caplog.text + str([w.message for w in recwarn]) for s in SECRETS)
    (still,) = (result for result in pacs.received() if result.Modality == "US")
    reports = {source_of(r): r for r in pacs.received() if r.Modality == "SR"}
    assert "not a negative result" in str(reports[liver.SOPInstanceUID])
    assert "Proposed automatically" in str(reports[still.SOPInstanceUID])
    assert {report.VerificationFlag for report in reports.values()} == {"UNVERIFIED"}
    done = {"sent": 5, "pacs": "ok"}.items()
    until(lambda: any(done <= stats["values"].items() for stats in seen("kanedge/c1/stats")))
    assert seen("kanedge/c1/status")[0]["online"]
    assert not any(secret in json.dumps(seen("kanedge/c1/stats")) for secret in SECRETS)
    assert "filed unverified" in caplog.text and not holds_a_patient("spool")


def test_an_unfamiliar_pane_costs_only_its_own_finding(start, model, monkeypatch):
    screen, cart = np.hstack([RGB, leaf_photo((400, 320))[0]]), start()
    panes = [Region((x, 0, x + 400, 320), Scale((0.1, 0.1))) for x in (0, 400)]
    monkeypatch.setattr(model.backend, "logits", runs := Mock(wraps=model.backend.logits))
    found = cart.propose(screen, panes)
    assert runs.call_count == 2
    assert [lesion.box for lesion in found.lesions] == [BOX] and "unfamiliar" not in found.marks
    assert "unlike" in cart.propose(screen, panes[1:]).reason


def test_a_lesion_that_runs_off_its_scan_is_marked(start):
    cart, middle = start(), (BOX[0] + BOX[2]) // 2
    half, box = np.ascontiguousarray(RGB[:, :middle]), (*BOX[:2], middle, BOX[3])
    assert "cut off" in cart.examine(half, box).marks
    screen, pane = np.hstack([half, RGB]), Region((0, 0, middle, 320), Scale((0.1, 0.1)))
    assert "cut off" in cart.examine(screen, box, regions=[pane]).marks
    colour_box = [replace(pane, box=(0, 0, 400, 320)), pane]
    assert "cut off" not in cart.examine(RGB, BOX, regions=colour_box).marks


def test_an_unknown_word_gets_no_finding_until_the_clinic_says_that_it_means_breast(start):
    file = written(image(StudyDescription="RINTA"), "a")
    for words, count in (((), 0), (("rinta",), 1)):
        cart = start(breast_words=words, spool_dir=f"spool{count}")
        storescu(cart.dicom_port, file)
        assert examined(cart).lesions == count


def test_results_queued_under_another_spelling_of_the_pacs_are_sent(start, pacs):
    cart = start()
    file_a_frame(cart)
    cart._spool.readdress("", padded := pacs.address.replace("127.0.0.1", "127.000.000.001"))
    cart.close()
    delivered(start(pacs=padded), 4)


def test_a_held_result_can_be_rejected_and_other_anatomy_is_marked(start):
    cart = start(auto_send=True, hold_s=600)
    storescu(cart.dicom_port, written(image(BodyPartExamined="LIVER"), "a"))
    first = examined(cart)
    with pytest.raises(InputError, match="no outline"):
        cart.inbox.accept(first.id, first.revision, "Okafor")
    assert "other anatomy" in cart.inbox.edit(first.id, 0, boxed(BOX)).outlined[0].marks
    assert not cart.inbox.advance() and not cart.health()["results_waiting"]


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("dcmcrle", "-xr"),
        ("dcmcjpeg +e1", "-xs"),
        ("dcmcjpls", "-xt"),
        ("dcmconv +ti", "-xi"),
        ("dcmconv +tb", "-xb"),
    ],
)
def test_compressed_images_arrive_as_they_were(start, command, option):
    cart = start()
    dcmtk.tool(*command.split(), written(image(RGB, "RGB"), "a"), "b")
    assert storescu(cart.dicom_port, option, "b") == [0]
    assert np.array_equal(cart.inbox.scan(cart.inbox.images()[0].id).picture(), RGB)


def sent_raw(port, path, monkeypatch):
    """DCMTK will not send a broken file, so pynetdicom sends its bytes unread."""
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)
    scanner = AE()
    for syntax in (uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit):
        scanner.add_requested_context(uid.UltrasoundImageStorage, syntax)
        scanner.add_requested_context(uid.UltrasoundMultiFrameImageStorage, syntax)
    handlers = [(evt.EVT_CONN_OPEN, keep_responses)]
    link = scanner.associate("127.0.0.1", port, ae_title="KANEDGE", evt_handlers=handlers)
    status = link.send_c_store(path).Status
    link.release()
    return status


def test_each_bad_object_gets_its_status_and_the_service_goes_on(start, monkeypatch):
    cart = start(object_mb=0.3, spool_mb=0.35)
    files = {
        "large": (image(RGB, "RGB"), 0xA700),
        "huge": (image(Rows=9000, Columns=9000), 0xA700),
        "short": (image(PixelData=bytes(5000)), 0xC000),
        "ct": (image(Modality="CT"), 0xA900),
        "photo": (image(Modality="XC", SOPClassUID=uid.SecondaryCaptureImageStorage), 0xA900),
        "no study": (image(StudyInstanceUID=""), 0xA900),
        "good": (image(), 0),
        "same UID, other pixels": (image(RGB[::-1, :, 0], SOPInstanceUID="2.25.7"), 0),
        "no room": (image(), 0xA700),
    }
    files["good"][0].SOPInstanceUID = "2.25.7"
    for dataset, keep in ((image(), 70_000), (image(), 600), (jpeg_loop(3), 50_000)):
        assert sent_raw(cart.dicom_port, cut(written(dataset, "cut"), keep), monkeypatch) == 0xC000
    assert not storescu(cart.dicom_port, written(image(SOPClassUID=uid.CTImageStorage), "a"))
    paths = [written(dataset, name) for name, (dataset, _) in files.items()]
    assert storescu(cart.dicom_port, *paths) == [status for _, status in files.values()]
    assert len(cart.inbox.images()) == len(list(Path("spool").glob("*.dcm"))) == 2


def test_a_sender_that_vanishes_leaves_nothing_behind(start):
    cart, scanner, count = start(), AE(), iter(range(999))
    scanner.add_requested_context(uid.UltrasoundImageStorage, uid.ExplicitVRLittleEndian)

    def pull_the_plug(event):
        if next(count) == 3:
            until(lambda: list(Path("spool").glob("*.dcm")))
            event.assoc.dul.socket.socket.shutdown(socket.SHUT_RDWR)

    handlers = [(evt.EVT_PDU_SENT, pull_the_plug)]
    link = scanner.associate(
        "127.0.0.1", cart.dicom_port, ae_title="KANEDGE", evt_handlers=handlers
    )
    assert "Status" not in link.send_c_store(image(np.tile(RGB, (3, 3, 1)), "RGB"))
    until(lambda: not list(Path("spool").glob("*.dcm")))


def test_an_overlong_pdu_ends_only_its_own_connection(start):
    cart = start()
    with socket.create_connection(("127.0.0.1", cart.dicom_port), timeout=20) as connection:
        connection.sendall(b"\x01\x00" + (1 << 30).to_bytes(4, "big"))
        assert connection.recv(1) == b""
    assert storescu(cart.dicom_port, written(image(), "a")) == [0]


def test_a_full_disk_is_never_acknowledged(start, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    cart = start()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert storescu(cart.dicom_port, written(image(), "a")) == [0xA700]
    assert not holds_a_patient("spool") and storescu(cart.dicom_port, "a") == [0]


def test_an_edit_that_the_disk_will_not_take_names_the_cause_and_loses_nothing(start):
    cart = start()
    storescu(cart.dicom_port, written(image(), "a"))
    first = examined(cart)
    cart._spool._db.execute("PRAGMA query_only = 1")
    with pytest.raises(KanedgeError, match="the spool cannot be written"):
        cart.inbox.edit(first.id, 0, boxed(BOX))
    cart._spool._db.execute("PRAGMA query_only = 0")
    cart.inbox.accept(first.id, first.revision, "Sam")
    assert len(take_queued(cart)) == 3


def test_only_listed_senders_are_heard(start):
    with pytest.raises(InputError, match="--sender"):
        CartSettings(host="0.0.0.0")
    cart, file = start(senders=("US1@127.0.0.1", "US2@127.0.0.9")), written(image(), "a")
    calls = ("-aet", "US1"), ("-aet", "US2"), ("-aet", "US3"), ("-aet", "US1", "-aec", "OTHER")
    assert [storescu(cart.dicom_port, *call, file) for call in calls] == [[0], [], [], []]
    elsewhere = start(senders=("US1@127.0.0.8/30",), spool_dir="other")
    assert not storescu(elsewhere.dicom_port, "-aet", "US1", file)


def certificate(name):
    options = "-x509 -newkey rsa:2048 -nodes -days 1 -addext subjectAltName=IP:127.0.0.1"
    files = "-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"
    subprocess.run(["openssl", "req", *options.split(), *files], check=True, capture_output=True)
    return "+tls", f"{name}.key", f"{name}.pem", "+cf", "clinic.pem"


def test_tls_checks_both_ends(start):
    clinic, stranger, file = certificate("clinic"), certificate("stranger"), written(image(), "a")
    tls = {"tls_cert": "clinic.pem", "tls_key": "clinic.key", "tls_ca": "clinic.pem"}
    with Pacs("wrong", *stranger) as wrong, Pacs("pacs", *clinic) as pacs:
        cart = start(pacs=wrong.address, auto_send=True, breast_only=True, **tls)
        with socket.create_connection(("127.0.0.1", cart.dicom_port)):  # It never says hello.
            assert [storescu(cart.dicom_port, *o, file) for o in ((), stranger, clinic)] == [
                [],
                [],
                [0],
            ]
        until(lambda: "TLS failed" in cart.health()["pacs"])
        cart.close()
        cart = start(pacs=pacs.address, **tls)
        assert cart.health()["results_waiting"] == 3 and not cart._forwarder.advance()
        assert (cart.health()["results_elsewhere"], cart.health()["earlier_pacs"]) == (
            3,
            wrong.address,
        )
        cart.close()
        delivered(start(pacs=pacs.address, take_over=True, **tls), 3)
    assert len(pacs.received()) == 3 and not wrong.received()


def test_only_a_scan_known_to_be_of_a_breast_is_sent_unverified_as_a_finding(start):
    order = Dataset()
    order.RequestedProcedureDescription = "US THYROID"
    tags = [
        {"StudyDescription": "US THYROID", "ProtocolName": "Breast"},
        {"RequestAttributesSequence": [order]},
        {},
        {"StudyDescription": "US BREAST"},
    ]
    sent = [image(**each) for each in tags]
    files = [written(one, str(number)) for number, one in enumerate(sent)]
    for only, wanted in ((False, sent[3:]), (True, sent[2:])):
        cart = start(auto_send=True, breast_only=only, spool_dir=f"spool{only}")
        assert storescu(cart.dicom_port, *files) == [0] * 4
        until(lambda cart=cart: not cart.inbox.images())
        filed = take_queued(cart)
        found = {source_of(r) for r in filed if r.Modality == "SR" and reported(r, "area")}
        assert found == {one.SOPInstanceUID for one in wanted}
        assert len(filed) == len(sent) + 2 * len(wanted)


def test_an_operators_outline_on_an_unnamed_scan_waits_for_accept(start):
    cart = start(auto_send=True, hold_s=600)
    storescu(cart.dicom_port, written(image(), "a"))
    assert cart.inbox.seconds_held(first := examined(cart)) > 500
    assert cart.inbox.seconds_held(cart.inbox.edit(first.id, 0, boxed(BOX)).image) is None
    cart.close()
    cart = start(auto_send=True)
    assert not cart.inbox.advance() and cart.inbox.images()[0].lesions == 1


def test_an_image_that_comes_again_with_a_corrected_scale_is_measured_afresh(start):
    cart, source, areas = start(), image(), []

    def send(mm, *options):
        source.SequenceOfUltrasoundRegions = [region((0, 0, 400, 320), (mm, mm))]
        assert storescu(cart.dicom_port, *options, written(source, "a")) == [0]
        return cart.inbox.images()

    (first,) = send(0.3)
    assert [one.id for one in send(0.3, "-xi")] == [first.id]
    for mm, resent in ((0.2, False), (0.1, True), (0.2, True)):
        (only,) = send(mm)
        assert only.id != first.id and only.resent is resent
        cart.inbox.accept(only.id, examined(cart).revision, "Sam")
        areas += [reported(r, "area")[0][0] for r in take_queued(cart) if r.Modality == "SR"]
    assert areas[::2] == pytest.approx([4 * areas[1]] * 2, rel=1e-3)
    assert not send(0.2) and not list(Path("spool").glob("*.dcm"))


def test_an_mpeg_4_loop_is_taken_and_one_that_lacks_frames_is_refused(start):
    cart, frames = start(), [RGB[..., 0], RGB[..., 0], RGB[::-1, :, 0]]
    files = written(mpeg_loop(frames), "a"), written(mpeg_loop(frames, NumberOfFrames=4), "b")
    assert storescu(cart.dicom_port, "-xn", *files) == [0, 0xC000]
    cart.inbox.accept((loop := examined(cart)).id, loop.revision, "Sam")
    (still,) = (one for one in take_queued(cart) if one.Modality == "US")
    assert still.SourceImageSequence[0].ReferencedFrameNumber == 2
    assert np.abs(np.atleast_3d(still.pixel_array).astype(int) - frames[1][..., None]).mean() < 2.5


def test_a_worklist_is_asked_with_no_empty_character_set_and_for_every_description(start):
    assert "SpecificCharacterSet" not in _query()
    with scheduled(("US", date.today()), RequestedProcedureDescription="US THYROID") as worklist:
        (patient,) = start(worklist=worklist.address).worklist()
    assert patient.procedures == ("US THYROID", "Breast") and patient.anatomy(()) == "other"


def test_a_kill_while_a_stored_result_is_erased_does_not_repeat_it(start, pacs):
    cart = start()
    file_a_frame(cart)
    Path("spool", f"{cart._spool.unsent('', 1)[0].id}.stored").touch()
    cart.close()
    delivered(start(pacs=pacs.address), 3)
    assert sorted(result.Modality for result in pacs.received()) == ["OT", "SEG", "SR"]


def test_a_worklists_latin_1_name_is_read_though_declared_as_utf_8(start):
    with scheduled(("US", date.today()), declared="ISO_IR 192") as worklist:
        (patient,) = start(worklist=worklist.address).worklist()
    assert patient.name == "Müller^Agnès"


def test_a_live_frame_is_filed_in_the_worklists_study(start, pacs):
    with scheduled(
        ("US", date.today()), ("MR", date.today()), ("US", date(2020, 1, 1))
    ) as worklist:
        cart = start(pacs=pacs.address, worklist=worklist.address)
        (patient,) = cart.worklist()
    assert (patient.name, patient.scheduled) == ("Müller^Agnès", "09:30")
    assert patient.description == "Breast"
    with pytest.raises(InputError, match="does not answer"):
        cart.worklist()
    with pytest.raises(InputError, match="another frame"):
        cart.file_frame(Patient.typed("A", "1"), RGB[1:], cart.examine(RGB, BOX), "Sam")
    cart.file_frame(patient, RGB, cart.examine(RGB, BOX, origin="followed"), "Sam")
    delivered(cart, 4)
    for path in pacs.folder.iterdir():
        result = dcmread(path)
        assert all(result[k].value == PATIENT[k] for k in ("StudyInstanceUID", "AccessionNumber"))
        assert result.PatientName == patient.name and not dcmtk.errors(path)


def test_the_spool_is_one_carts_own(start):
    Path("documents").mkdir()
    Path("documents/thesis.dcm").touch()
    cart = start()
    faults = {
        "holds other files": {"spool_dir": "documents"},
        "another cart": {},
        "cannot listen": {"spool_dir": "other", "dicom_port": cart.dicom_port},
        "AE@HOST:PORT": {"pacs": "127.0.0.1:104"},
        "PEM": {"tls_cert": "documents/thesis.dcm"},
    }
    for message, settings in faults.items():
        with pytest.raises(InputError, match=message):
            start(**settings)


def test_an_image_that_another_page_rejects_while_it_is_read_is_no_disk_fault(start):
    cart = start()
    storescu(cart.dicom_port, written(image(), "a"))
    scan = cart.inbox.scan(id := examined(cart).id)
    cart.inbox.reject(id)
    with pytest.raises(InputError, match="no longer in the spool"):
        scan.picture()


def test_an_anatomy_that_is_corrected_to_the_clinics_own_word_is_examined_afresh(start):
    cart, source = start(breast_words=("rinta",)), image()
    for description, count in (("KAULA", 0), ("RINTA", 1)):
        source.StudyDescription = description
        assert storescu(cart.dicom_port, written(source, "a")) == [0]
        assert examined(cart).lesions == count and len(cart.inbox.images()) == 1


def test_a_change_that_is_being_written_is_not_reported_as_a_full_spool(start, monkeypatch):
    cart, write, usage = start(), queue._write_changes, Mock(return_value=(0, 0, 0.0))
    file_a_frame(cart)
    with ThreadPoolExecutor(1) as page:
        asked = []

        def slowly(*arguments):
            asked.append(page.submit(cart.health))
            wait(asked, 0.2)
            return write(*arguments)

        # As when health had read these just before the change began.
        monkeypatch.setattr(cart._spool, "usage", usage)
        monkeypatch.setattr(cart._spool, "backlogs", list)
        monkeypatch.setattr(queue, "_write_changes", slowly)
        take_queued(cart)
        assert asked[0].result()["spool"] == "ok"


@pytest.mark.parametrize("encoding", ["ISO_IR 100", "ISO_IR 192"])
def test_a_worklist_that_names_no_character_set_is_read_as_utf_8_or_latin_1(start, encoding):
    today = "US", date.today()
    with scheduled(today, encoding=encoding, declared=" " * 10, task="Écho sein") as worklist:
        (patient,) = start(worklist=worklist.address).worklist()
    assert (patient.name, patient.description) == ("Müller^Agnès", "Écho sein")
