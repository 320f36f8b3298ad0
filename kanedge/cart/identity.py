"""Whose an object is, and what made it."""

from copy import deepcopy
from typing import Any

from pydicom import Dataset
from pydicom.uid import UID, generate_uid

import kanedge

_REQUIRED = (
    "PatientName PatientID PatientBirthDate PatientSex StudyInstanceUID StudyDate StudyTime StudyID"
    " AccessionNumber ReferringPhysicianName"
)
_OPTIONAL = (
    "SpecificCharacterSet IssuerOfPatientID IssuerOfPatientIDQualifiersSequence PatientAge"
    " OtherPatientIDsSequence IssuerOfAccessionNumberSequence StudyDescription"
    " PatientIdentityRemoved DeidentificationMethod DeidentificationMethodCodeSequence"
)
STUDY_KEYWORDS = (*_REQUIRED.split(), "IssuerOfPatientID")
"""What a PACS matches a result to its patient and study on."""


def new_uid() -> UID:
    """From a random UUID, so that it tells nothing of a patient, a time or a machine."""
    return generate_uid(prefix=None)


def copy_attributes(source: Dataset, target: Dataset, keywords: str) -> None:
    for keyword in keywords.split():
        if keyword in source:
            target[keyword] = deepcopy(source[keyword])


def join_study(source: Dataset, target: Dataset) -> None:
    """Copies the patient and study as they are, even where invalid: a PACS matches on them."""
    for keyword in _REQUIRED.split():
        setattr(target, keyword, None)
    target.pop("SpecificCharacterSet", None)
    copy_attributes(source, target, f"{_REQUIRED} {_OPTIONAL}")


def new_series(number: int, description: str) -> dict[str, Any]:
    """The arguments that all of highdicom's objects take."""
    return {
        "series_instance_uid": new_uid(),
        "series_number": number,
        "series_description": description,
        "sop_instance_uid": new_uid(),
        "instance_number": 1,
        "manufacturer": "kanedge",
        "manufacturer_model_name": "kanedge cart",
        "software_versions": kanedge.__version__,
        "device_serial_number": "none",
    }
