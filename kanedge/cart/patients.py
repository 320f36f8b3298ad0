"""Whom a live frame is filed for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from difflib import SequenceMatcher
from operator import attrgetter

from pydicom import Dataset

from kanedge.cart.identity import new_uid
from kanedge.cart.validation import checked_birth_date, checked_id, checked_name
from kanedge.errors import InputError
from kanedge.io.dicom.charset import UTF_8
from kanedge.io.dicom.organs import Anatomy, named_anatomy

_ALIKE = 0.8  # of two spellings of one name
ORDER_KEYWORDS = {
    "name": "PatientName",
    "id": "PatientID",
    "issuer": "IssuerOfPatientID",
    "birth_date": "PatientBirthDate",
    "sex": "PatientSex",
    "accession": "AccessionNumber",
    "referrer": "ReferringPhysicianName",
    "description": "RequestedProcedureDescription",
    "procedure_id": "RequestedProcedureID",
}


@dataclass(frozen=True, repr=False)
class Patient:
    """One visit. All frames that are filed with one of these are in one study."""

    name: str
    id: str
    birth_date: str = ""
    sex: str = ""
    accession: str = ""
    description: str = ""
    scheduled: str = ""
    """HH:MM."""
    issuer: str = ""
    referrer: str = ""
    procedure_id: str = ""
    step_id: str = ""
    procedures: tuple[str, ...] = ()
    """Every description of the order and its step."""
    remarks: tuple[str, ...] = ()
    ordered: bool = False
    """From the worklist, and not typed."""
    study_uid: str = field(default_factory=new_uid)
    started: datetime = field(default_factory=datetime.now)

    @classmethod
    def typed(
        cls, name: str, id: str, birth_date: str = "", sex: str = "", accession: str = ""
    ) -> "Patient":
        name, id = checked_name(name, "the name"), checked_id(id, "the ID")
        if not name.strip("^= ") or not id:
            raise InputError("a patient needs a name and an ID")
        if (sex := sex.strip().upper()) not in ("", "F", "M", "O"):
            raise InputError("the sex is F, M, O or left empty")
        accession = checked_id(accession, "the accession number", 16)
        return cls(name, id, checked_birth_date(birth_date), sex, accession)

    def anatomy(self, breast_words: Sequence[str]) -> Anatomy:
        return named_anatomy((self.description, *self.procedures), breast_words, self.remarks)

    def is_corrected_by(self, other: "Patient", edited: bool) -> bool:
        """Whether `other` is the same visit, perhaps with one typo put right.

        Twins have like names, namesakes one name, and emergencies one stand-in ID. So a difference
        is a typo only if it is the only one, and was made by editing this patient's own form.
        """
        if self.ordered or other.ordered:
            order = attrgetter("ordered", "id", "name", "study_uid", "step_id")
            return order(self) == order(other)
        births = {self.birth_date, other.birth_date} - {""}
        differences = (self.name != other.name) + (self.id != other.id) + (len(births) > 1)
        likeness = SequenceMatcher(None, self.name.casefold(), other.name.casefold()).ratio()
        return differences <= (1 if edited else 0) and likeness >= _ALIKE

    def attributes(self) -> Dataset:
        """The Patient and General Study modules, and the order."""
        study = Dataset()
        for name in ("name", "id", "issuer", "birth_date", "sex", "accession", "referrer"):
            setattr(study, ORDER_KEYWORDS[name], getattr(self, name))
        study.SpecificCharacterSet = UTF_8
        study.StudyInstanceUID, study.StudyID = self.study_uid, self.procedure_id
        study.StudyDate, study.StudyTime = f"{self.started:%Y%m%d}", f"{self.started:%H%M%S}"
        study.StudyDescription = self.description
        if self.procedure_id and self.step_id:
            order = Dataset()
            order.RequestedProcedureID = self.procedure_id
            order.ScheduledProcedureStepID = self.step_id
            study.RequestAttributesSequence = [order]
        return study
