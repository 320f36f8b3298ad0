"""Asking the Modality Worklist for today's patients."""

import ssl
from datetime import date

from pydicom import Dataset
from pynetdicom import _config
from pynetdicom.sop_class import ModalityWorklistInformationFind  # type: ignore[attr-defined]

from kanedge.cart.identity import new_uid
from kanedge.cart.patients import ORDER_KEYWORDS, Patient
from kanedge.cart.peers import Peer
from kanedge.errors import InputError
from kanedge.io.dicom.charset import UTF_8, fix_charset
from kanedge.io.dicom.redaction import redacting_phi
from kanedge.io.dicom.tags import descriptions, remarks

MOST_STEPS = 1000
_REASON = "ReasonForTheRequestedProcedure"
_PENDING = (0xFF00, 0xFF01)
_config.LOG_RESPONSE_IDENTIFIERS = False  # That would read each value before it is fixed.


def _query() -> Dataset:
    query, step = Dataset(), Dataset()
    for keyword in (*ORDER_KEYWORDS.values(), "StudyInstanceUID", _REASON):
        setattr(query, keyword, "")
    step.Modality, step.ScheduledProcedureStepStartDate = "US", f"{date.today():%Y%m%d}"
    step.ScheduledProcedureStepStartTime = step.ScheduledProcedureStepID = ""
    step.ScheduledProcedureStepDescription = ""
    step.ScheduledProtocolCodeSequence, query.RequestedProcedureCodeSequence = [], []
    query.ScheduledProcedureStepSequence = [step]
    return query


def _scheduled(answer: Dataset) -> Patient:
    fix_charset(answer, undeclared=UTF_8)  # Some worklists name their character set only if asked.
    step = (answer.get("ScheduledProcedureStepSequence") or [Dataset()])[0]
    fix_charset(step, undeclared=answer.get("SpecificCharacterSet") or UTF_8)
    time = str(step.get("ScheduledProcedureStepStartTime") or "").replace(":", "")
    order = {name: str(answer.get(key) or "") for name, key in ORDER_KEYWORDS.items()}
    # It names the organ, and some worklists give it only for the step.
    order["description"] = order["description"] or str(
        step.get("ScheduledProcedureStepDescription") or ""
    )
    return Patient(
        **order,  # type: ignore[arg-type]
        scheduled=f"{time[:2]}:{time[2:4] or '00'}" if time else "",
        step_id=str(step.get("ScheduledProcedureStepID") or ""),
        procedures=tuple(descriptions(answer)),
        remarks=tuple(remarks(answer)),
        ordered=True,
        study_uid=str(answer.get("StudyInstanceUID") or new_uid()),
    )


def worklist(peer: Peer, our_title: str, tls: ssl.SSLContext | None) -> list[Patient]:
    """Today's ultrasound steps, the earliest first."""
    service, found = ModalityWorklistInformationFind, []
    with (
        redacting_phi("the worklist cannot be read"),
        peer.called(our_title, [service], tls) as link,
    ):
        for status, answer in link.send_c_find(_query(), service):
            if status.get("Status") in _PENDING and answer is not None:
                found.append(_scheduled(answer))
            elif status.get("Status") != 0:
                raise InputError(f"{peer} did not finish its answer")
            if len(found) > MOST_STEPS:
                link.abort()
                raise InputError(f"{peer} has over {MOST_STEPS} steps today. Type the patient in.")
    return sorted(found, key=lambda patient: (patient.scheduled, patient.name))
