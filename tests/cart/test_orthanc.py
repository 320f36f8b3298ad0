"""The cart against a real PACS."""

from datetime import date
from pathlib import Path

import pytest

from kanedge.cart import commitment
from kanedge.errors import InputError
from tests import orthanc
from tests.cart.carts import BOX, RGB, examined, file_a_frame, holds_a_patient
from tests.cart.schedule import write_steps
from tests.dcmtk import storescu
from tests.orthanc import Orthanc
from tests.ports import free_port
from tests.samples import need
from tests.scanner import PATIENT, image, source_of, written
from tests.waiting import until

STUDY = PATIENT["PatientID"], PATIENT["StudyInstanceUID"]


@pytest.fixture
def port():
    """The cart's."""
    need(orthanc.INSTALLED, "Orthanc and its DICOMweb plug-in")
    with orthanc.loopback_only():
        yield free_port()


@pytest.fixture
def pacs(port):
    with Orthanc("orthanc", port) as server:
        yield server


def modalities(objects):
    return sorted(one.Modality for one in objects)


def test_a_worklists_frame_and_a_scanners_image_are_committed_in_their_studies(pacs, port, start):
    write_steps(pacs.worklists, ("US", date.today()), ("MR", date.today()))
    peers = {"pacs": pacs.address, "worklist": pacs.address}
    # The PACS is no listed sender, and must be heard all the same.
    cart = start(dicom_port=port, senders=("US1@127.0.0.1",), **peers)
    (patient,) = cart.worklist()
    assert patient.name == "Müller^Agnès" and patient.anatomy(()) == "breast"
    cart.file_frame(patient, RGB, cart.examine(RGB, BOX), "Sono, Sam", "R")

    other = image(PatientID="OTHER", StudyInstanceUID="2.25.5", SeriesInstanceUID="2.25.6")
    assert pacs.ask("POST /instances", written(other, "a").read_bytes()).status == 200
    assert not storescu(port, "-aet", "PACS", "a") and storescu(port, "-aet", "US1", "a") == [0]
    waiting = examined(cart)
    cart.inbox.accept(waiting.id, waiting.revision, "Sono, Sam")

    until(lambda: cart.health()["committed"] == 7)
    studies = pacs.studies()
    assert studies.keys() == {STUDY, ("OTHER", "2.25.5")}
    for objects in studies.values():
        by_kind = {one.Modality: one for one in objects}
        assert modalities(objects) == ["OT", "SEG", "SR", "US"]
        assert source_of(by_kind["SR"]) == by_kind["US"].SOPInstanceUID
    assert {one.AccessionNumber for one in studies[STUDY]} == {PATIENT["AccessionNumber"]}
    until(lambda: cart.health()["commitment"] == "ok")
    assert not holds_a_patient("spool")


def test_a_result_is_kept_until_it_is_committed_and_sent_again_if_it_was_lost(
    pacs, port, start, monkeypatch
):
    monkeypatch.setattr(commitment, "FIRST_WAIT", 0.5)
    unheard = start(pacs=pacs.address)  # Orthanc reports to a port where nothing listens.
    file_a_frame(unheard)
    until(lambda: unheard.health()["sent"] == 4)
    until(lambda: "no report yet" in unheard.health()["commitment"])
    health = unheard.health()
    assert "listens only on 127.0.0.1 (--host)" in health["commitment"]
    assert (health["sent"], health["results_uncommitted"], health["committed"]) == (4, 4, 0)
    unheard.close()

    (before,) = pacs.studies().values()
    for instance in pacs.ask("GET /instances").json[:2]:
        assert pacs.ask(f"DELETE /instances/{instance}").status == 200
    monkeypatch.setattr(commitment, "FIRST_WAIT", 600)  # A late report must not be asked for twice.
    cart = start(pacs=pacs.address, dicom_port=port)
    until(lambda: cart.health()["committed"] == 4)
    (after,) = pacs.studies().values()
    assert {one.SOPInstanceUID for one in after} == {one.SOPInstanceUID for one in before}
    assert cart.health()["sent"] == 2 and not cart._spool.backlogs()


def test_without_commitment_a_stored_result_is_erased(pacs, start):
    unheard = start(pacs=pacs.address)
    file_a_frame(unheard)
    until(lambda: unheard.health()["results_uncommitted"] == 4)
    unheard.close()
    cart = start(pacs=pacs.address, commitment=False)
    until(lambda: not cart._spool.backlogs())
    assert [len(objects) for objects in pacs.studies().values()] == [4]


def test_stow_rs_files_in_the_study_once_the_password_is_right(pacs, start, caplog):
    Path("password").write_text("wrong")
    cart = start(pacs=pacs.url, pacs_password_file="password", auto_send=True)
    source = image(BodyPartExamined="BREAST")
    assert storescu(cart.dicom_port, written(source, "a")) == [0]
    until(lambda: "401" in cart.health()["pacs"])
    assert cart.health()["results_waiting"] == 3 and not pacs.studies()
    Path("password").write_bytes(f"\ufeff{orthanc.PASSWORD}\r\n".encode())
    until(lambda: cart.health()["sent"] == 3)
    studies = pacs.studies()
    assert studies.keys() == {STUDY} and modalities(studies[STUDY]) == ["OT", "SEG", "SR"]
    assert {source_of(one) for one in studies[STUDY] if one.Modality == "SR"} == {
        source.SOPInstanceUID
    }
    assert not holds_a_patient("spool") and "wrong" not in caplog.text + cart.describe()
    with pytest.raises(InputError, match="cannot be read"):
        start(pacs=pacs.url, pacs_password_file="missing", spool_dir="other")
