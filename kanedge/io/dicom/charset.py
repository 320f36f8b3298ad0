"""Text that is not in the character set that its sender declared."""

import re

from pydicom import Dataset
from pydicom.dataelem import RawDataElement, convert_raw_data_element

_COPIED = (
    "PatientName PatientID IssuerOfPatientID ReferringPhysicianName AccessionNumber StudyID"
    " StudyDescription RequestedProcedureDescription"
)
_STRAY = re.compile("[\udc80-\udcff]")


def fix_charset(fresh: Dataset) -> None:
    """Latin-1 that is declared as UTF-8 becomes UTF-8. Once a value is read, its bytes are gone."""
    if fresh.get("SpecificCharacterSet") != "ISO_IR 192":
        return
    for keyword in _COPIED.split():
        raw = fresh.get_item(keyword)
        if isinstance(raw, RawDataElement) and raw.value:
            text = raw.value.decode(errors="surrogateescape")
            value = _STRAY.sub(lambda stray: chr(ord(stray[0]) - 0xDC00), text).encode()
            if value != raw.value:
                fresh[keyword] = convert_raw_data_element(
                    raw._replace(value=value), encoding="UTF8"
                )
