"""Text that is not in the character set that its sender declared."""

import re

from pydicom import Dataset
from pydicom.dataelem import RawDataElement, convert_raw_data_element

UTF_8 = "ISO_IR 192"
_COPIED = (
    "PatientName PatientID IssuerOfPatientID ReferringPhysicianName AccessionNumber StudyID"
    " StudyDescription RequestedProcedureDescription ScheduledProcedureStepDescription"
)
_STRAY = re.compile("[\udc80-\udcff]")


def fix_charset(fresh: Dataset, undeclared: str = "") -> None:
    """Text that is declared as UTF-8 is read as that, and any other byte in it as Latin-1.

    `undeclared` stands in for a missing declaration. Once a value is read, its bytes are gone.
    """
    if (fresh.get("SpecificCharacterSet") or undeclared) != UTF_8:
        return
    for keyword in _COPIED.split():
        raw = fresh.get_item(keyword)
        if isinstance(raw, RawDataElement) and raw.value and not raw.value.isascii():
            text = raw.value.decode(errors="surrogateescape")
            value = _STRAY.sub(lambda stray: chr(ord(stray[0]) - 0xDC00), text).encode()
            fresh[keyword] = convert_raw_data_element(raw._replace(value=value), encoding="UTF8")
